import itertools

import numpy as np
import pandas as pd
import pytest

import kinxr
from kinxr.models.relationships import BUILT_IN
from tests.builders import model_of
from tests.twins import inheritance
from tests.twins.kinship import KAPPAS


def test_built_in_kappas_follow_from_their_pedigrees():
    assert {name: pedigree.kappa for name, pedigree in BUILT_IN.items()} == KAPPAS


def test_kappas_equal_ckmrsim(data):
    expected = pd.read_csv(data / "kin/error_models/kappas.csv", index_col=0)
    ours = model_of([[0.5, 0.5]])["kappa"].to_pandas()
    np.testing.assert_array_equal(ours, expected.loc[ours.index])


@pytest.mark.parametrize("name", inheritance.PEDIGREES)
def test_the_chain_gives_the_sharing_of_every_inheritance_pattern(name):
    gaps = [7.0, 31.0]
    chain, expected = BUILT_IN[name].chain, inheritance.sharing_along(name, gaps)
    for path in itertools.product(range(3), repeat=3):
        weights = chain.start * (chain.copies == path[0])
        for gap, copies in zip(gaps, path[1:], strict=True):
            step = sum(mode * np.exp(-2 * k * gap / 100) for k, mode in enumerate(chain.modes))
            weights = weights @ step * (chain.copies == copies)
        assert weights.sum() == pytest.approx(expected[path], abs=1e-12)


def test_second_cousins_from_a_file(tmp_path):
    rows = "x,m,f y,m,f c,x,0 d,y,NA a,c, b,d,0".replace(" ", "\n")
    (tmp_path / "family.csv").write_text(f"ID,Father,Mother\n{rows}\n")
    assert kinxr.Pedigree.read(tmp_path / "family.csv", ("a", "b")).kappa == (0.9375, 0.0625, 0)


@pytest.mark.parametrize(
    ("parents", "pair", "message"),
    [
        ({"x": ("m", "f"), "y": ("m", "f"), "z": ("x", "y")}, "zm", "z is inbred"),
        ({"x": ("y", None), "y": ("x", None)}, "xy", "their own ancestor"),
        ({"x": ("m", "f")}, "xq", "q is one of the pair"),
        ({"x": ("m",)}, "xm", "two parents"),
    ],
)
def test_bad_pedigrees_are_named(parents, pair, message):
    with pytest.raises(kinxr.KinxrError, match=message):
        kinxr.Pedigree(parents, pair)


@pytest.mark.parametrize(
    ("relationships", "message"),
    [
        ({"X": (0.5, 0.6, 0)}, "sum to 1"),
        ({"X": (1.5, -0.5, 0)}, "sum to 1"),
        ({"X": (0.5, 0.5)}, "three kappas"),
        ({"hs": (0.5, 0.5, 0)}, "already a relationship"),
        ({"A/B": (0.5, 0.5, 0)}, "letters or digits"),
        ({"X": np.tile([0.5, 0.5, 0], (3, 1))}, "3 loci, not 2"),
    ],
)
def test_bad_kappas_are_named(relationships, message):
    with pytest.raises(kinxr.KinxrError, match=message):
        model_of([[0.5, 0.5]] * 2, relationships=relationships)
