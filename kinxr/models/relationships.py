"""The built-in relationships, a user's own, and where a model keeps them."""

import functools
import re
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike

from kinxr.checks import choose
from kinxr.execution.lazy import Array
from kinxr.execution.reader import read_small, read_text
from kinxr.labels import as_text, positions
from kinxr.messages import KinxrError, counted, some
from kinxr.models.pedigree import Pedigree, SharingChain

Relationship: TypeAlias = Pedigree | Sequence[float] | np.ndarray | xr.DataArray | pd.DataFrame
"""A pedigree, three kappas, or three for each locus."""

NAME = r"[A-Za-z]\w*"
_SIBS = {"x": ("m", "f"), "y": ("m", "f")}
_HALF_SIBS = {"x": ("m", None), "y": ("m", None)}
_CHILDREN = {"a": ("x", None), "b": ("y", None)}
_OTHER_SIBS = {"v": ("n", "g"), "w": ("n", "g")}

BUILT_IN = {
    "MZ": Pedigree(_SIBS, ("x", "x")),
    "PO": Pedigree(_SIBS, ("m", "x")),
    "FS": Pedigree(_SIBS, ("x", "y")),
    "HS": Pedigree(_HALF_SIBS, ("x", "y")),
    "GP": Pedigree(_SIBS | _CHILDREN, ("m", "a")),
    "AN": Pedigree(_SIBS | _CHILDREN, ("x", "b")),
    "DFC": Pedigree(_SIBS | _OTHER_SIBS | {"a": ("x", "v"), "b": ("y", "w")}, ("a", "b")),
    "FC": Pedigree(_SIBS | _CHILDREN, ("a", "b")),
    "HAN": Pedigree(_HALF_SIBS | _CHILDREN, ("x", "b")),
    "HFC": Pedigree(_HALF_SIBS | _CHILDREN, ("a", "b")),
    "U": Pedigree(_SIBS, ("m", "f")),
}


def relationship_variables(
    own: Mapping[str, Relationship], all_loci: np.ndarray, kept: np.ndarray
) -> xr.Dataset:
    """The variables of a model that hold relationships, for the kept ones of a cohort's loci."""
    _check_names(list(own))
    kappas, pedigrees, by_locus = [], [], {}
    for name, relationship in {**BUILT_IN, **own}.items():
        pedigrees.append(relationship.to_json() if isinstance(relationship, Pedigree) else "")
        if isinstance(relationship, Pedigree):
            kappas.append(np.array(relationship.kappa))
        elif np.ndim(relationship) == 2:
            by_locus[name] = _by_locus(name, relationship, all_loci, kept)
            kappas.append(np.full(3, np.nan))
        else:
            kappas.append(checked_kappa(name, relationship))
    variables = xr.Dataset(
        {
            "kappa": (("relationships", "shared_copies"), np.array(kappas)),
            "pedigree": ("relationships", as_text(pedigrees)),
        },
        coords={"relationships": as_text([*BUILT_IN, *own]), "shared_copies": [0, 1, 2]},
    )
    if not by_locus:
        return variables
    dims = ("locus_relationships", "variants", "shared_copies")
    return variables.assign(locus_kappa=(dims, np.stack(list(by_locus.values())))).assign_coords(
        locus_relationships=as_text(list(by_locus))
    )


def _check_names(names: list[str]) -> None:
    taken = set(BUILT_IN)
    for name in names:
        if not re.fullmatch(NAME, name):
            raise KinxrError(
                f"Name a relationship with a letter, then letters or digits: {name!r}."
            )
        if name.upper() in taken:
            raise KinxrError(f"There is already a relationship named {name}. Choose another name.")
        taken.add(name.upper())


def checked_kappa(name: str, kappa: ArrayLike) -> np.ndarray:
    """Kappas along the last axis, scaled to sum to exactly 1."""
    try:
        values = np.asarray(kappa, dtype=float)
    except (TypeError, ValueError):
        values = np.empty(0)
    if values.shape[-1:] != (3,):
        raise KinxrError(f"{name} needs three kappas: the chances of sharing 0, 1 and 2 copies.")
    sums = values.sum(axis=-1, keepdims=True)
    valid = (values >= 0).all(axis=-1) & (np.abs(sums[..., 0] - 1) <= 2e-3)
    if not valid.all():
        shown = values.reshape(-1, 3)[np.argmin(valid)].tolist()
        raise KinxrError(f"The kappas of {name} must be chances that sum to 1, not {shown}.")
    return values / sums


def _by_locus(name: str, kappa: Any, all_loci: np.ndarray, kept: np.ndarray) -> Array:
    if isinstance(kappa, xr.DataArray) and "variants" in kappa.dims:
        kappa = kappa.transpose("variants", ...)
    labels: pd.Index | np.ndarray | None = kappa.index if isinstance(kappa, pd.DataFrame) else None
    for coordinate in ("variants", "variant_id"):
        if isinstance(kappa, xr.DataArray) and coordinate in kappa.coords:
            labels = read_small(kappa[coordinate])
    if labels is None or isinstance(labels, pd.RangeIndex):
        if len(kappa) != len(all_loci):
            raise KinxrError(f"{name} has kappas for {len(kappa):,} loci, not {len(all_loci):,}.")
        rows = kept
    else:
        rows = positions(all_loci[kept], as_text(labels))
        if (rows < 0).any():
            lacking = all_loci[kept][rows < 0]
            raise KinxrError(
                f"{name} lacks kappas at {counted(len(lacking), 'locus', 'loci')}: {some(lacking)}."
            )
    values = kappa.data if isinstance(kappa, xr.DataArray) else kappa
    if hasattr(values, "dask") and values.shape[1] == 3:
        check = functools.partial(checked_kappa, name)
        return values[rows].rechunk(("auto", 3)).map_blocks(check, meta=np.empty((0, 0)))
    return checked_kappa(name, np.asarray(values)[rows])


def find_relationship(model: xr.Dataset, name: str) -> str:
    """The model's spelling of a relationship's name."""
    return choose("relationship", name, read_text(model, "relationships").tolist())


def kappa_by_locus(model: xr.Dataset, name: str) -> Array:
    """A relationship's (variants, 3) kappas, which may be lazy."""
    if "locus_kappa" in model and name in read_text(model, "locus_relationships"):
        return model["locus_kappa"].sel(locus_relationships=name).data
    kappa = read_small(model["kappa"].sel(relationships=name))
    return np.broadcast_to(kappa, (model.sizes["variants"], 3))


def sharing_chain(model: xr.Dataset, name: str) -> SharingChain | None:
    """How a relationship behaves along a chromosome, which kappas alone do not say."""
    text = read_text(model, "pedigree")[read_text(model, "relationships") == name][0]
    return _chain_of(text) if text else None


def required_chain(model: xr.Dataset, name: str) -> SharingChain:
    if (chain := sharing_chain(model, name)) is None:
        raise KinxrError(
            f"Kappas do not say how {name} behaves along a chromosome, so it has no linked "
            "likelihood. Define it by a pedigree."
        )
    return chain


@functools.cache
def _chain_of(text: str) -> SharingChain:
    return Pedigree.from_json(text).chain
