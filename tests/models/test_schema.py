"""A model holds what its schema declares, and nothing is decided by its descriptions."""

import pytest

import kinxr
from kinxr.models.schema import OPTIONAL, REQUIRED, FrequencySource, as_model, settings_of


@pytest.mark.parametrize("simulate", [kinxr.simulate_cohort, kinxr.simulate_sequencing])
def test_every_variable_is_declared_and_named(simulate):
    model = simulate(30, 20).kin.model()
    assert set(REQUIRED) <= set(model) <= {*REQUIRED, *OPTIONAL}
    assert all("long_name" in variable.attrs for variable in model.values())


def test_descriptions_decide_nothing():
    cohort = kinxr.simulate_cohort(60, 300, kin={"PO": 3}).compute()
    model = cohort.kin.model().compute()
    reworded = model.assign_attrs(frequencies="given", error="?", map="?")
    assert settings_of(reworded) == settings_of(model)
    assert cohort.kin.pairs("PO/U", reworded).fnr == cohort.kin.pairs("PO/U", model).fnr


def test_a_model_of_format_1_gains_its_settings():
    model = kinxr.simulate_sequencing(30, 20).kin.model()
    del model.attrs["frequency_source"]
    assert settings_of(as_model(model)).frequency_source is FrequencySource.ESTIMATED


def test_a_damaged_model_is_refused_with_the_cause():
    model = kinxr.simulate_cohort(30, 20).kin.model()
    with pytest.raises(kinxr.KinxrError, match="kappa should lie along relationships"):
        kinxr.error_rates(model.assign(kappa=model["kappa"][0]), "PO/U")
    with pytest.raises(kinxr.KinxrError, match="lost its attributes"):
        kinxr.error_rates(model.drop_attrs(), "PO/U")
