"""False-positive and false-negative rates, at thresholds or for targets."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import dask
import dask.array as da
import numpy as np
import xarray as xr
from dask.delayed import Delayed
from dask.tokenize import tokenize
from numpy.typing import ArrayLike

from kinxr.blocks.run import opaque
from kinxr.labels import as_text
from kinxr.messages import KinxrError, suggestion
from kinxr.models.build import as_model
from kinxr.models.errors import Error
from kinxr.models.ratios import Hypothesis, Ratio, parse_hypothesis, parse_ratios, terms_of
from kinxr.models.relationships import find_relationship
from kinxr.provenance import provenance
from kinxr.rates.chromosomes import lazy_pool
from kinxr.rates.estimates import Question, Rate
from kinxr.rates.linked import pool_rates
from kinxr.rates.monte_carlo import DRAWS, Simulation, lazy_rates
from kinxr.rates.scenario import describe_calls, lazy_scenarios, linkage_for
from kinxr.rates.tails import NOISE_FREE
from kinxr.rates.targets import Targets
from kinxr.rates.thresholds import best_engine
from kinxr.schema import read_text

METHODS = ("auto", *NOISE_FREE, "importance", "vanilla")

_FIELDS: dict[str, tuple[type, Callable[[Rate], Any]]] = {
    "{}": (float, lambda rate: np.exp(rate.log)),
    "{}_se": (float, lambda rate: np.exp(rate.log) * rate.relative_se),
    "log_{}": (float, lambda rate: rate.log),
    "log_{}_se": (float, lambda rate: rate.relative_se),
    "{}_ess": (float, lambda rate: rate.effective_draws),
    "{}_method": (object, lambda rate: rate.method),
    "{}_status": (object, lambda rate: rate.status),
}


def error_rates(
    model: xr.Dataset,
    tests: str | Sequence[str],
    *,
    thresholds: ArrayLike | None = None,
    fpr: ArrayLike | None = None,
    fnr: ArrayLike | None = None,
    comparisons: ArrayLike | None = None,
    truth: str | Sequence[str] | None = None,
    method: str = "auto",
    proposal: str | None = None,
    draws: int = DRAWS,
    seed: int = 0,
    linked: bool | None = None,
    missing: bool = True,
    true_error: Error | None = None,
) -> xr.Dataset:
    """The lazy error rates of a test: FPR = P(Λ > threshold | truth), FNR = P(Λ ≤ threshold | kin).

    The result has ``threshold``, and for each of ``fpr`` and ``fnr``: the rate, its standard error
    (``fpr_se``), its natural log (``log_fpr``, ``log_fpr_se``), the effective number of draws
    (``fpr_ess``), ``fpr_method`` and ``fpr_status``. A status of ``upper bound`` means that no draw
    was a hit, and that the rate shown is a 95% bound; ``withheld`` means that the weights cannot
    support an estimate. Lists of tests or truths, and a model's populations, add dimensions.

    Parameters
    ----------
    model
        From ``model`` or ``open_model``.
    tests
        A test such as ``"HS/U"``, or several.
    thresholds, fpr, fnr, comparisons
        Give one: the thresholds, or the rates or numbers of comparisons to find them for. For
        comparisons, the threshold allows 0.01 expected false pairs and is never below 0. The
        default is the number of comparisons in the model's cohort.
    truth
        The true relationship of the pairs that should fail. By default, the test's denominator.
    method
        ``"auto"`` takes the most accurate of ``"exact"``, ``"convolution"`` and
        ``"saddlepoint"``, which have no noise, or ``"importance"`` for a test of mixtures.
        ``"vanilla"`` counts hits among plain draws.
    proposal
        A relationship to draw from for the FPR, in place of a tilt to each threshold.
    draws, seed
        The number of simulated pairs for each rate, and the seed that fixes them.
    linked
        By default, the rates of the ordinary Λ when loci are inherited together along the model's
        map. True gives those of the linked Λ, as ``pairs(linked=True)`` computes it, from ``draws``
        simulated copies of each chromosome. False takes the loci to be independent.
    missing
        Whether pairs lack calls, and have the depth, that those of the model's cohort do.
    true_error
        The genotyping error that really occurs, if it is not the one that the model assumes.
    """
    model = as_model(model)
    ratios = parse_ratios(tests, model)
    truths = parse_truths(truth, model)
    if all(option is None for option in (thresholds, fpr, fnr, comparisons)):
        comparisons = model.attrs.get("comparisons")
    targets = Targets.of(thresholds=thresholds, fpr=fpr, fnr=fnr, comparisons=comparisons)
    source = None if proposal is None else find_relationship(model, proposal)
    method = _checked_method(method, source, ratios)
    check_draws(draws, seed)
    questions = [
        (Question(ratio, true, True), Question(ratio, ratio.numerator, False))
        for ratio in ratios
        for true in truths or [ratio.denominator]
    ]
    drawn = {name for pair in questions for question in pair for name in question.truth.names}
    linkage = linkage_for(model, drawn, ratios, linked)
    if any(map(linkage.changes, ratios)) and (method in NOISE_FREE or source):
        raise KinxrError(
            "The linked Λ is not a sum over loci. Its methods are importance, with no proposal, "
            "and vanilla."
        )
    names = {*drawn, *itertools.chain(*terms_of(ratios)), source or "U"}
    simulation = Simulation("vanilla" if method == "vanilla" else "importance", draws, seed, source)
    scenarios = lazy_scenarios(model, names, linkage, true_error, missing)
    identity = tokenize(model.attrs, dict(model.sizes), linkage, missing, repr(true_error))
    answers = [
        (_lazy_linked_answers if linkage.changes(pair[0].ratio) else _lazy_answers)(
            scenario, pair, targets, method, simulation, f"{identity}{number}"
        )
        for pair in questions
        for number, scenario in enumerate(scenarios)
    ]
    result = _assemble(model, dask.delayed(list)(answers), ratios, truths, targets)
    simulated = method in ("importance", "vanilla") or any(
        ratio.is_mixture or linkage.changes(ratio) for ratio in ratios
    )
    result.attrs = provenance(
        model,
        method=method,
        linkage=linkage.description,
        linked=int(bool(linked)),
        missing_calls=describe_calls(model, missing),
        true_error=None if true_error is None else repr(true_error)[:200],
        **({"draws": draws, "seed": seed, "proposal": source} if simulated else {}),
    )
    single = {"test": isinstance(tests, str), "truth": truth is None or isinstance(truth, str)}
    result = result.squeeze([dim for dim in single if single[dim]])
    if truth is None:
        denominators = as_text([str(ratio.denominator) for ratio in ratios])
        result.coords["truth"] = denominators[0] if single["test"] else ("test", denominators)
    return result if "populations" in model.dims else result.squeeze("populations", drop=True)


def parse_truths(truth: str | Sequence[str] | None, model: xr.Dataset) -> list[Hypothesis]:
    texts = [truth] if isinstance(truth, str) else truth or []
    return list(dict.fromkeys(parse_hypothesis(text, model) for text in texts))


def check_draws(draws: int, seed: int) -> None:
    for name, value, least in (("number of draws", draws, 2), ("seed", seed, 0)):
        if not isinstance(value, int | np.integer) or value < least:
            raise KinxrError(
                f"The {name} must be a whole number of at least {least}, not {value!r}."
            )


def _checked_method(method: str, source: str | None, ratios: list[Ratio]) -> str:
    method = method.casefold()
    if method not in METHODS:
        hint = suggestion(method, METHODS)
        raise KinxrError(f"There is no method {method!r}; there are {', '.join(METHODS)}.{hint}")
    if source is not None and method not in ("auto", "importance"):
        raise KinxrError(f"A proposal is for importance sampling, not for the {method} method.")
    if method in NOISE_FREE and (mixtures := [ratio for ratio in ratios if ratio.is_mixture]):
        raise KinxrError(f"{mixtures[0]} is not a sum over loci, so it needs a simulation method.")
    return method if source is None else "importance"


def _lazy_answers(
    scenario: Delayed,
    questions: tuple[Question, Question],
    targets: Targets,
    method: str,
    simulation: Simulation,
    identity: str,
) -> list[Any]:
    """The thresholds, the FPRs and the FNRs of one test, truth and population."""
    tilted = replace(simulation, method="importance", source=None)
    engines = [
        dask.delayed(best_engine)(
            scenario, opaque(question), method if method in NOISE_FREE else "auto", opaque(tilted)
        )
        for question in questions
    ]
    found = opaque(targets.values.tolist())
    if (side := targets.side) is not None:
        found = dask.delayed(Targets.solve)(opaque(targets), engines[side], opaque(questions[side]))
    answers = [found]
    for question, engine in zip(questions, engines, strict=True):
        if method in ("importance", "vanilla") or question.ratio.is_mixture:
            own = simulation if question.above else replace(simulation, source=None)
            name = tokenize(identity, questions, question.above, targets, own)
            answers.append(lazy_rates(scenario, question, own, found, len(targets.values), name))
        else:
            answers.append(dask.delayed(_at_each)(engine, found))
    return answers


def _lazy_linked_answers(
    scenario: Delayed,
    questions: tuple[Question, Question],
    targets: Targets,
    method: str,
    simulation: Simulation,
    identity: str,
) -> list[Any]:
    """As ``_lazy_answers``, for the linked Λ."""
    names = [*questions[0].truth.names, *itertools.chain(*questions[0].ratio.terms)]
    name = tokenize(identity, questions, simulation)
    pool = lazy_pool(scenario, names, simulation.draws, [simulation.seed], name)
    tilted = replace(simulation, method="importance")
    found = _lazy_answers(pool, questions, targets, "auto", tilted, identity)[0]
    rates = dask.delayed(pool_rates)
    return [found, *(rates(pool, opaque(own), opaque(simulation), found) for own in questions)]


def _at_each(engine: Callable[[float], Rate], thresholds: list[float]) -> list[Rate]:
    return [engine(threshold) for threshold in thresholds]


def _assemble(
    model: xr.Dataset,
    answers: Delayed,
    ratios: list[Ratio],
    truths: list[Hypothesis],
    targets: Targets,
) -> xr.Dataset:
    coords = {
        "test": as_text([str(ratio) for ratio in ratios]),
        "truth": as_text([str(truth) for truth in truths] or [""]),
        "populations": read_text(model, "populations") if "populations" in model.dims else [""],
        targets.dimension: targets.values,
    }
    shape = tuple(map(len, coords.values()))
    columns = dask.delayed(_columns)(answers, shape)
    dtypes = {
        name.format(rate): dtype for name, (dtype, _) in _FIELDS.items() for rate in ("fpr", "fnr")
    }
    names = ["fpr", "fpr_se", "fnr", "fnr_se", *list(dtypes)[4:]]
    if targets.side is not None:
        names.insert(0, "threshold")
    return xr.Dataset(
        {
            name: (tuple(coords), da.from_delayed(columns[name], shape, dtypes.get(name, float)))
            for name in names
        },
        coords,
    )


def _columns(answers: list[list[Any]], shape: tuple[int, ...]) -> dict[str, np.ndarray]:
    columns = {"threshold": np.reshape([answer[0] for answer in answers], shape).astype(float)}
    for side, rate in enumerate(("fpr", "fnr"), 1):
        for name, (dtype, field) in _FIELDS.items():
            values = [list(map(field, answer[side])) for answer in answers]
            columns[name.format(rate)] = np.array(values, dtype).reshape(shape)
    return columns
