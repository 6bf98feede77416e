"""What each locus contributes to the Λ of some pairs."""

from collections.abc import Sequence

import dask.array as da
import numpy as np
import xarray as xr

from kinxr.execution.lazy import node
from kinxr.execution.small import read_text
from kinxr.io.pair_lists import PairList
from kinxr.kernels.genotypes import table_starts
from kinxr.kinship.join import BLOCK_LOCI, Join
from kinxr.kinship.listed import population_of_pairs
from kinxr.kinship.panel import STATE_ALLELES, Panel
from kinxr.kinship.scope import Scope, find_pairs
from kinxr.kinship.uncertain import log_ratios_by_locus
from kinxr.models.opening import as_model
from kinxr.models.ratios import parse_ratios
from kinxr.results import provenance

_CHUNK_PAIRS = 512
_FLAGS = ("shared", "mismatch", "incompatible")


def contributions(
    cohort: xr.Dataset,
    tests: str | Sequence[str],
    model: xr.Dataset,
    pair_list: PairList,
    *,
    against: xr.Dataset | None = None,
) -> xr.Dataset:
    """Each locus's part in the Λ of each listed pair, as lazy (pairs, variants) arrays.

    There is a variable for each test, which sums over ``variants`` to the pair's Λ. The flag
    ``shared`` marks the loci called in both, ``mismatch`` those where their genotypes differ, and
    ``incompatible`` those where they have no allele in common. The arguments are those of
    ``pairs``, whose result may serve as the list.
    """
    model = as_model(model)
    ratios = parse_ratios(tests, model)
    for ratio in ratios:
        ratio.require_sum_over_loci()
    scope = Scope.of(cohort, against=against)
    join = Join.of(scope.cohort, model)
    listed = find_pairs(scope, pair_list)
    rows = np.column_stack([listed, population_of_pairs(join, listed)])
    n_fields = len(ratios) + len(_FLAGS)
    fields = da.blockwise(
        _fields_of_block, "fpv",
        da.from_array(rows, chunks=(_CHUNK_PAIRS, -1)), "pc",
        da.arange(len(join.loci), chunks=BLOCK_LOCI), "v",
        join.checked_panel(ratios), None,
        node(n_fields), None,
        new_axes={"f": n_fields},
        concatenate=True,
        meta=np.empty((0, 0, 0)),
    )  # fmt: skip
    dims = ("pairs", "variants")
    variables = {ratio.column: (dims, fields[number]) for number, ratio in enumerate(ratios)}
    variables |= {name: (dims, fields[at] > 0) for at, name in enumerate(_FLAGS, len(ratios))}
    coords = {
        **scope.members(listed),
        "variants": read_text(join.cohort, "variant_id")[join.loci],
    }
    return xr.Dataset(variables, coords, provenance(model, **join.attrs))


def _fields_of_block(rows: np.ndarray, loci: np.ndarray, panel: Panel, n_fields: int) -> np.ndarray:
    fields = np.zeros((n_fields, len(rows), len(loci)))
    fields[: -len(_FLAGS), rows[:, 2] < 0] = np.nan
    block = slice(loci[0], loci[-1] + 1)
    n_states = panel.n_states(block)
    for population in np.unique(rows[rows[:, 2] >= 0, 2]):
        own = rows[:, 2] == population
        samples, columns = np.unique(rows[own, :2].T, return_inverse=True)
        left, right = panel.states(population, block, samples).T[columns]
        terms = [ratio.terms[0] for ratio in panel.ratios]
        shared = (left > 0) & (right > 0)
        in_common = STATE_ALLELES[left][..., None] == STATE_ALLELES[right][..., None, :]
        if panel.weigher:
            called = panel.called(population, block, samples).T[columns].all(axis=0)
            parts = log_ratios_by_locus(panel, population, block, samples, columns, terms) * called
        else:
            cells = table_starts(n_states) + left * n_states + right
            called, parts = shared, panel.tables(population, block, terms)[:, cells]
        fields[:, own] = [
            *parts,
            called,
            shared & (left != right),
            shared & ~in_common.any(axis=(2, 3)),
        ]
    return fields
