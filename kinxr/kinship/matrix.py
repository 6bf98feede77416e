"""The lazy matrix of Λ."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import dask.array as da
import numpy as np
import xarray as xr

from kinxr.execution.lazy import node
from kinxr.execution.small import read_text
from kinxr.kinship.join import Join
from kinxr.kinship.panel import Panel
from kinxr.kinship.scope import Group, Scope
from kinxr.kinship.scoring import pair_bytes, tile_scores
from kinxr.kinship.tile_scores import PRECISE, count_shared_loci
from kinxr.kinship.tiles import Tile, tile_edge
from kinxr.models.opening import as_model
from kinxr.models.ratios import parse_ratio
from kinxr.results import provenance

_DIMS = ("samples_0", "samples_1")


def log_lr(
    cohort: xr.Dataset,
    test: str,
    model: xr.Dataset,
    *,
    between: Sequence[Group] | None = None,
    within: Group | None = None,
    against: xr.Dataset | None = None,
    linked: bool = False,
) -> xr.DataArray:
    """The lazy (samples_0, samples_1) matrix of Λ, labelled by sample id.

    The lazy coordinate ``n_loci`` counts the loci that each pair shares. Λ is NaN for a pair that
    shares none, or whose members are of different populations.

    Parameters
    ----------
    cohort
        The calls, likelihoods or posteriors.
    test
        Two hypotheses, such as ``"HS/U"`` or ``"FS+HS/U"``.
    model
        From ``model`` or ``open_model``.
    between
        The rows and the columns. Each is a condition such as ``"stage=adult"``, a mask, a list of
        sample ids, or a cohort.
    within
        One such group, for both rows and columns.
    against
        Another cohort, for the columns. It is aligned by locus and allele label.
    linked
        Use the exact likelihood along the model's map, on the loci that pruning for linkage
        disequilibrium leaves. The coordinate ``loci_pruned`` counts the others.
    """
    model = as_model(model)
    ratio = parse_ratio(test, model)
    scope = Scope.of(cohort, between, within, against)
    join = Join.of(scope.cohort, model, linked)
    n_pairs = len(scope.first) * len(scope.second)
    edge = tile_edge(
        join, n_pairs, 24 + pair_bytes(join, len(ratio.terms)), 512 if linked else 2048
    )
    rows, columns = (da.from_array(side, chunks=edge) for side in (scope.first, scope.second))
    panel = join.checked_panel([ratio])
    shared = (panel, None, node(join.population), None)

    def lazy(function: Callable[..., np.ndarray], dtype: type) -> da.Array:
        meta: np.ndarray = np.empty((0, 0), dtype)
        return da.blockwise(
            function, "ij", rows, "i", columns, "j", *shared, align_arrays=False, meta=meta
        )

    ids = read_text(scope.cohort, "sample_id")
    coords: dict[str, Any] = {
        "samples_0": ids[scope.first],
        "samples_1": ids[scope.second],
        "n_loci": (_DIMS, lazy(_count_block, np.int32)),
    }
    if linked:
        coords["loci_pruned"] = ((), da.from_delayed(panel.n_pruned, (), int))
    attrs = provenance(model, test=str(ratio), **join.attrs)
    return xr.DataArray(lazy(_score_block, np.float64), coords, _DIMS, ratio.column, attrs)


def _by_population(
    rows: np.ndarray, columns: np.ndarray, population: np.ndarray
) -> Iterator[tuple[Any, Tile]]:
    for number in np.intersect1d(population[rows], population[columns]):
        if number >= 0:
            own_rows, own_columns = population[rows] == number, population[columns] == number
            whole = own_rows.all() and own_columns.all()
            place = ... if whole else np.ix_(own_rows, own_columns)
            yield place, Tile(number, rows[own_rows], columns[own_columns])


def _score_block(
    rows: np.ndarray, columns: np.ndarray, panel: Panel, population: np.ndarray
) -> np.ndarray:
    block = np.full((len(rows), len(columns)), np.nan)
    for place, tile in _by_population(rows, columns, population):
        values = block[place]
        for first, strip in tile_scores(panel, tile, PRECISE).strips():
            values[first : first + strip.shape[1]] = strip.T
        block[place] = values
    return block


def _count_block(
    rows: np.ndarray, columns: np.ndarray, panel: Panel, population: np.ndarray
) -> np.ndarray:
    block = np.zeros((len(rows), len(columns)), dtype=np.int32)
    for place, tile in _by_population(rows, columns, population):
        block[place] = count_shared_loci(panel, tile)
    return block
