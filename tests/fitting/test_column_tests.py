"""Associations of sample columns with ancestry and quality."""

import numpy as np
import pandas as pd
import pytest

from kinxr.fitting.column_tests import as_groups, column_tests
from tests.twins.columns import association


def run(columns, measures, seed=0):
    columns = pd.DataFrame(columns)
    return column_tests(columns, pd.DataFrame(measures), np.ones(len(columns), bool), seed)


def test_it_equals_the_textbook_tests():
    rng = np.random.default_rng(0)
    plate = rng.choice(list("abcde"), 300).astype(object)
    measures = {
        "shifted": rng.normal(size=300) + 1.5 * (plate == "c"),
        "noise": rng.normal(size=300),
        "event": rng.random(300) < np.where(plate == "d", 0.3, 0.01),
    }
    found = run({"plate": plate}, measures).set_index("measure")
    for name, values in measures.items():
        p, share = association(plate, values)
        assert found.loc[name, "p"] == pytest.approx(p, rel=1e-9)
        assert found.loc[name, "p_corrected"] == pytest.approx(min(3 * p, 1), rel=1e-9)
        assert found.loc[name, "variance_explained"] == round(share, 2)
    assert found[found["associated"]]["most_different"].to_dict() == {"shifted": "c", "event": "d"}


def test_chance_seldom_raises_an_alarm_even_with_ties_outliers_and_small_groups():
    rng, tables = np.random.default_rng(1), []
    for seed in range(150):
        columns = {
            "nest": rng.integers(0, 25, 150).astype(str),
            "year": rng.integers(2000, 2004, 150),
            "weight": rng.normal(size=150),
            # The ties of a measure must not be broken in the order of the file.
            "plate": np.repeat(list("abc"), 50),
        }
        measures = {
            "skewed": rng.lognormal(0, 3, 150),
            "nearly_complete": np.where(rng.random(150) < 0.03, 0.5, 1),
            "event": rng.random(150) < 0.02,
        }
        tables.append(run(columns, measures, seed))
    assert sum(own["associated"].any() for own in tables) <= 3
    assert (pd.concat(tables)["p"] < 0.05).mean() < 0.06


def test_names_and_serial_numbers_are_not_tested():
    order = np.arange(200)
    columns = {
        "sample": [f"s{n}" for n in order],
        "tag": order + 1000,
        "couple": (order // 2).astype(str),
        "comment": np.where(order < 5, "lost", np.where(order > 194, "found", order.astype(str))),
        "species": "seal",
        "blank": np.nan,
        "day": pd.to_datetime("2020-01-01") + pd.to_timedelta(order, "D"),
    }
    found = run(columns, {"pc1": order / 10, "constant": np.ones(200)})
    assert found[["column", "measure", "groups"]].to_numpy().tolist() == [["day", "pc1", 8]]


def test_groups_are_in_order_and_leave_out_blanks():
    assert list(as_groups(pd.Series([10.0, 9, np.nan, 10])).categories) == ["9", "10"]
    assert as_groups(pd.Series(["b", "", "a", "b "])).codes.tolist() == [1, -1, 0, 1]
    ranges = as_groups(pd.Series([*np.arange(80) + 1e6, np.nan]))
    assert ranges.codes.tolist() == [*np.repeat(range(8), 10), -1]
    assert ranges[0] == "1000000 to 1000009"
