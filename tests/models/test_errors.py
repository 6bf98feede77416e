import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import kinxr
from tests.builders import cohort_of, model_of, random_calls


class FartherIsLikelier(kinxr.Microhaplotype):
    """CKMRsim's weights, under which the rest of the model can be checked against its matrices."""

    def allele_errors(self, alleles, frequencies):
        rate, _, dropout = super().allele_errors(alleles, frequencies)
        weights = [
            [sum(x != y for x, y in zip(a, b, strict=True)) for b in alleles] for a in alleles
        ]
        return rate, np.array(weights), dropout


REFERENCE_MODELS = {
    "tgie": kinxr.TGIE(0.02),
    "microhap1": FartherIsLikelier(0.01, 0.02),
    "microhap1_per_snp": FartherIsLikelier(0.01, 0.02, per_snp_rate=True),
    "microsat1": kinxr.Microsatellite(0.01, 0.8, 0.02, 0.25),
    "pure_het_miscall": kinxr.HetMiscall(0.03, 0.001),
}


@pytest.mark.parametrize("name", REFERENCE_MODELS)
def test_matrices_equal_ckmrsim(name, data):
    folder = data / "kin/error_models"
    alleles = pd.read_csv(folder / "alleles.csv", dtype={"allele": str}).query("matrix == @name")
    ours = REFERENCE_MODELS[name].matrix(dict(zip(alleles.allele, alleles.frequency, strict=True)))
    expected = pd.read_csv(folder / f"{name}.csv", index_col=0)
    np.testing.assert_allclose(ours.loc[expected.index, expected.columns], expected, atol=1e-15)


def test_a_nearer_haplotype_is_the_likelier_miscall():
    row = (
        kinxr.Microhaplotype()
        .matrix({"AAA": 0.4, "AAC": 0.1, "ACC": 0.2, "CCC": 0.3})
        .loc["AAA/AAA"]
    )
    assert row["AAA/AAC"] > row["AAA/ACC"] > row["AAA/CCC"] > 0


@given(
    st.sampled_from(
        [
            kinxr.TGIE(0.1),
            kinxr.HetMiscall(0.2),
            *(kinxr.Microsatellite(miscall_decay=decay) for decay in (0, 0.5, 1)),
        ]
    ),
    st.dictionaries(st.integers(90, 400).map(str), st.floats(1e-6, 1), min_size=1, max_size=6),
)
def test_rows_are_distributions_for_any_locus(error, frequencies):
    matrix = error.matrix(frequencies).to_numpy()
    assert (matrix >= 0).all()
    np.testing.assert_allclose(matrix.sum(axis=1), 1, atol=1e-12)


def test_own_matrix_function_and_mapping_match_the_model_they_copy():
    cohort = cohort_of(random_calls(1, most_alleles=3))
    rule = kinxr.HetMiscall(0.1)

    def function(alleles, frequencies):
        return rule.matrix(dict(zip(alleles, frequencies, strict=True))).iloc[::-1]

    by_locus = {"v0": function, "*": rule}
    expected = cohort.kin.model(error=rule)["pair_probability"]
    for error in (function, by_locus):
        np.testing.assert_allclose(cohort.kin.model(error=error)["pair_probability"], expected)


@pytest.mark.parametrize("labelled", [False, True])
def test_a_fixed_matrix_is_used_as_given(labelled):
    values = np.array([[0.9, 0.1, 0.0], [0.2, 0.7, 0.1], [0.0, 0.3, 0.7]])
    labels = ["a0/a0", "a1/a0", "a1/a1"]
    error = pd.DataFrame(values, labels, labels).iloc[[2, 0, 1], [1, 2, 0]] if labelled else values
    model = model_of([[0.3, 0.7], [0.5, 0.5]], error=error)
    np.testing.assert_array_equal(model.kin.locus_tables("v1")["error_matrix"], values)


def test_an_allele_without_frequency_changes_nothing_for_the_others():
    error = kinxr.HetMiscall(0.1, 0.01)
    with_it = model_of([[0.3, 0.0, 0.7]], error=error).kin.locus_tables("v0")
    kept = ["a0/a0", "a0/a2", "a2/a2"]
    np.testing.assert_allclose(
        with_it["error_matrix"].sel(true=kept, observed=kept), error.matrix({"x": 0.3, "y": 0.7})
    )


@pytest.mark.parametrize(
    ("error", "message"),
    [
        (-0.1, "from 0 to 0.5"),
        (float("nan"), "from 0 to 0.5"),
        ("0.005", "must be a number"),
        (np.full((3, 3), 0.5), "sum to 1"),
        (np.eye(6), "does not fit v0"),
        (kinxr.Microsatellite(), "labelled by length"),
        ({"v0": 0.1}, "No error is given for v1"),
        ({"v9": 0.1, "*": 0.1}, "do not exist: v9"),
    ],
)
def test_bad_errors_are_named(error, message):
    with pytest.raises(kinxr.KinxrError, match=message):
        model_of([[0.3, 0.7], [0.5, 0.5]], error=error)


def test_an_error_model_of_your_own_is_recorded_by_its_settings():
    class Uniform(kinxr.ErrorModel):
        def __init__(self, rate):
            self.rate = rate

        def matrices(self, alleles, frequencies):
            return np.tile(np.eye(3) * (1 - self.rate) + self.rate / 3, (len(alleles), 1, 1))

    model = kinxr.simulate_cohort(30, 5).kin.model(error=Uniform(0.01))
    assert model.attrs["error"] == "Uniform(rate=0.01)"
