"""Whether a sample column, such as the plate or the year, goes with ancestry or quality."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from kinxr.cohorts.columns import group_labels
from kinxr.models.settings import LEVEL

_NAMES_OF_SAMPLES = ("sample", "samples", "sample_name", "sample_paternal_id", "sample_maternal_id")
# The rank test's χ² distribution needs five in a group. Smaller ones are names, pairs or nests.
_SMALLEST_GROUP, _RANGES = 5, 8
_TYPES = {
    "column": object, "measure": object, "samples": int, "groups": int, "most_different": object,
    "variance_explained": float, "p": float,
}  # fmt: skip


def as_groups(column: pd.Series) -> pd.Categorical:
    """A column's groups, in order. Numbers and dates that seldom repeat are cut into ranges."""
    known = column.dropna()
    is_ordered = column.dtype.kind in "iufM"
    if is_ordered and known.nunique() > max(len(known) / _SMALLEST_GROUP, _RANGES):
        ranks = column.rank(method="min").to_numpy() - 1
        parts = pd.Series(ranks * _RANGES // len(known), column.index)
        ends = column.groupby(parts).agg(["min", "max"])
        names = [_range(*own) for own in ends.itertuples(index=False)]
        if len(set(names)) < len(names):
            names = [f"{low} to {high}" for low, high in ends.itertuples(index=False)]
        return pd.Categorical(parts.map(dict(zip(ends.index, names, strict=True))), names)
    codes, values = pd.factorize(column, sort=is_ordered)
    labels = group_labels(np.asarray(values, object))
    order = pd.unique(labels) if is_ordered else np.unique(labels)
    kinds = pd.Index(order[order != ""], dtype=object)
    return pd.Categorical.from_codes(
        np.append(kinds.get_indexer(pd.Index(labels)), -1)[codes], kinds
    )


def _range(low: Any, high: Any) -> str:
    if isinstance(low, pd.Timestamp):
        return f"{low:%Y-%m-%d} to {high:%Y-%m-%d}"
    return " to ".join(f"{end:.3g}" if abs(end) < 100 else f"{end:.0f}" for end in (low, high))


def _is_serial(column: pd.Series) -> bool:
    """Whether it is whole numbers that never repeat, as the numbers of tags or tubes are."""
    known = column.dropna()
    return column.dtype.kind in "iuf" and known.is_unique and bool((known % 1 == 0).all())


def column_tests(
    columns: pd.DataFrame, measures: pd.DataFrame, tested: np.ndarray, seed: int
) -> pd.DataFrame:
    """A row for each column and measure, the strongest association first.

    ``tested`` masks samples that are unrelated, since a family has both its measures and its
    columns in common. A measure is NaN where it is unknown, and one of booleans is a rare event.
    """
    rng, ranked = np.random.default_rng(seed), {}
    for name, measure in measures.items():
        # With ties in a random order, the ranks of a measure that is mostly one value are as
        # well behaved as any.
        members = rng.permutation(np.flatnonzero(tested & measure.notna().to_numpy()))
        members = members[np.argsort(measure.to_numpy()[members], kind="stable")]
        ranked[name] = members, measure.to_numpy()[members]
    rows = [
        (name, measure, *found)
        for name, groups in _testable(columns)
        for measure, (members, values) in ranked.items()
        if (found := _test(groups[members], values))
    ]
    table = pd.DataFrame(rows, columns=list(_TYPES)).astype(_TYPES)
    table["p_corrected"] = (table["p"] * len(table)).clip(upper=1)
    table["associated"] = table["p_corrected"] < LEVEL
    return table.sort_values(
        ["associated", "variance_explained"], ascending=False, kind="stable", ignore_index=True
    )


def _testable(columns: pd.DataFrame) -> Iterator[tuple[str, pd.Categorical]]:
    for name, column in columns.items():
        if name not in _NAMES_OF_SAMPLES and not _is_serial(column):
            yield str(name), as_groups(column)


def _test(groups: pd.Categorical, values: np.ndarray) -> tuple[int, int, str, float, float] | None:
    """Of values in rising order. None if most are in small groups, or nothing varies."""
    sizes = np.bincount(groups.codes[groups.codes >= 0], minlength=len(groups.categories))
    is_large = sizes >= _SMALLEST_GROUP
    if is_large.sum() < 2 or sizes[is_large].sum() < sizes.sum() / 2:
        return None
    used = np.append(is_large, False)[groups.codes]
    group, values = (np.cumsum(is_large) - 1)[groups.codes[used]], values[used]
    if values[0] == values[-1]:
        return None
    sizes = sizes[is_large]
    p = _by_events(group, sizes, values) if values.dtype == bool else _by_ranks(group, sizes)
    gaps = values - values.mean()
    by_group = np.bincount(group, gaps) ** 2 / sizes
    # Groups explain some by chance, which is taken off.
    left = (gaps @ gaps - by_group.sum()) / (len(gaps) - len(sizes)) / gaps.var(ddof=1)
    odd = groups.categories[is_large][int(by_group.argmax())]
    return len(values), len(sizes), odd, round(max(1 - left, 0), 2), p


def _by_ranks(group: np.ndarray, sizes: np.ndarray) -> float:
    """Kruskal and Wallis's test, of samples in rising order."""
    n = len(group)
    terms = np.bincount(group, np.arange(n) - (n - 1) / 2) ** 2 / sizes * 12 / (n * (n + 1))
    return float(chdtrc(len(sizes) - 1, terms.sum()))


def _by_events(group: np.ndarray, sizes: np.ndarray, values: np.ndarray) -> float:
    """Fisher's exact test of each group for an excess, corrected for the number of groups."""
    from scipy.stats import hypergeom  # slow to load

    events = np.bincount(group[values], minlength=len(sizes))
    p = hypergeom.sf(events - 1, len(values), events.sum(), sizes)
    return float(min(np.min(p) * len(sizes), 1))
