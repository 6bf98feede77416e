import numpy as np
import pytest

import kinxr


@pytest.fixture(scope="session")
def store(tmp_path_factory):
    """A cohort in many chunks, with a trait."""
    path = tmp_path_factory.mktemp("scale") / "cohort.vcz"
    cohort = kinxr.simulate_cohort(240, 600, missing=0.02).compute()
    cohort["height"] = ("samples", np.random.default_rng(0).normal(size=240))
    cohort.to_zarr(path, consolidated=False, encoding={"call_genotype": {"chunks": (100, 120, 2)}})
    return path


@pytest.fixture(params=["pairs", "power", "assoc"])
def command(request, store):
    """The words of a command that runs as many small tasks."""
    options = {
        "pairs": ["--test", "HS/U", "--threshold", -10],
        "power": ["--test", "HS/U", "--method", "importance", "--draws", 40_000, "--fpr", 1e-6],
        "assoc": ["--trait", "height"],
    }
    return [request.param, store, *options[request.param]]
