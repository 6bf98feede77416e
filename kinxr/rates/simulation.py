"""Simulated Λ, as lazy arrays."""

import itertools
from collections.abc import Sequence

import dask
import dask.array as da
import numpy as np
import xarray as xr

from kinxr.blocks.run import opaque
from kinxr.labels import as_text
from kinxr.models.build import as_model
from kinxr.models.errors import Error
from kinxr.models.ratios import parse_ratios, terms_of
from kinxr.provenance import provenance
from kinxr.rates.chromosomes import lazy_pool
from kinxr.rates.error_rates import check_draws, parse_truths
from kinxr.rates.monte_carlo import DRAWS
from kinxr.rates.sampling import BLOCK_DRAWS, Sampler, block_sizes
from kinxr.rates.scenario import lazy_scenarios, linkage_for

_CHUNK_BLOCKS = 4


def simulate_log_lr(
    model: xr.Dataset,
    tests: str | Sequence[str],
    truth: str | Sequence[str] | None = None,
    *,
    draws: int = DRAWS,
    seed: int = 0,
    linked: bool | None = None,
    missing: bool = True,
    true_error: Error | None = None,
) -> xr.Dataset:
    """The lazy Λ of simulated pairs: a (truth, draws) variable for each test.

    Every test is scored on the same pairs. ``truth`` lists their relationships, and is by default
    the two hypotheses of the first test. The other arguments are those of ``error_rates``.
    """
    model = as_model(model)
    ratios = parse_ratios(tests, model)
    truths = parse_truths(truth, model) or list(
        dict.fromkeys([ratios[0].numerator, ratios[0].denominator])
    )
    check_draws(draws, seed)
    drawn = sorted({name for hypothesis in truths for name in hypothesis.names})
    linkage = linkage_for(model, drawn, ratios, linked)
    names = {*drawn, *itertools.chain(*terms_of(ratios))}
    scenarios = lazy_scenarios(model, names, linkage, true_error, missing)
    if any(map(linkage.changes, ratios)):
        scenarios = [
            lazy_pool(own, names, min(draws, DRAWS) * len(names), [seed]) for own in scenarios
        ]
    places = da.arange(draws, chunks=_CHUNK_BLOCKS * BLOCK_DRAWS)
    values = da.stack(
        [
            da.blockwise(
                _draw_chunk, "td", places, "d",
                dask.delayed(Sampler)(scenario, opaque(ratios), opaque(true)), None,
                opaque([seed, population, *str(true).encode()]), None,
                new_axes={"t": len(ratios)}, meta=np.empty((0, 0)),
            )
            for population, scenario in enumerate(scenarios)
            for true in truths
        ]
    ).reshape(-1, len(truths), len(ratios), draws)  # fmt: skip
    dims = ("populations", "truth", "draws")
    result = xr.Dataset(
        {
            ratio.column: (dims, values[:, :, at], {"test": str(ratio)})
            for at, ratio in enumerate(ratios)
        },
        {"truth": as_text([str(true) for true in truths])},
        provenance(model, linkage=linkage.description, linked=int(bool(linked)), seed=seed),
    )
    if "populations" in model.dims:
        return result.assign_coords(populations=model["populations"])
    return result.squeeze("populations")


def _draw_chunk(places: np.ndarray, sampler: Sampler, key: list[int]) -> np.ndarray:
    blocks = enumerate(block_sizes(len(places)), places[0] // BLOCK_DRAWS)
    return np.hstack(
        [sampler.draw(sampler.plain(), size, [block, *key])[0] for block, size in blocks]
    )
