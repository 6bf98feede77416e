"""Who a sample is. In PLINK's world that is a family and an individual id (FID and IID) together.

A cohort's ``sample_id`` is the IID where that tells the families' members apart, and otherwise
``FID_IID``, as plink2 and regenie write it. The IID then stays in ``sample_name``.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar
from unicodedata import normalize

import numpy as np
import xarray as xr

from kinxr.execution.reader import read_text
from kinxr.labels import make_unique
from kinxr.messages import KinxrError, notice, some
from kinxr.schema import text_variable

Key = TypeVar("Key")

FAMILY = "sample_family_id"
_NO_FAMILY = ("", "0")


def individual_ids(cohort: xr.Dataset) -> np.ndarray:
    """Each sample's name in the file that it came from."""
    return read_text(cohort, "sample_name" if "sample_name" in cohort else "sample_id")


def family_ids(cohort: xr.Dataset) -> np.ndarray:
    """Each sample's FID, or an empty string."""
    if FAMILY in cohort:
        return read_text(cohort, FAMILY)
    return np.full(cohort.sizes["samples"], "", dtype=object)


def are_families(families: np.ndarray, names: np.ndarray) -> bool:
    """Whether FIDs say anything. Where there are no families, PLINK writes 0 or the IID."""
    return not all(f in _NO_FAMILY or f == name for f, name in zip(families, names, strict=True))


def joined_ids(families: np.ndarray, names: np.ndarray) -> np.ndarray:
    """``FID_IID``, or the name alone where there is no FID."""
    return np.where(families == "", names, families + "_" + names)


def spans_families(families: np.ndarray, names: np.ndarray) -> bool:
    """Whether any IID is used in two families."""
    known = families != ""
    return len(set(zip(families[known], names[known], strict=True))) > len(set(names[known]))


def named_alike(cohorts: Sequence[xr.Dataset]) -> list[xr.Dataset]:
    """Cohorts in which one id means one sample: ``FID_IID`` in all, if any needs or has that."""
    if not any(FAMILY in cohort for cohort in cohorts):
        return list(cohorts)
    labels = [(family_ids(cohort), individual_ids(cohort)) for cohort in cohorts]
    ids = [read_text(cohort, "sample_id") for cohort in cohorts]
    stated = [own for own in labels if are_families(*own)]
    needed = bool(stated) and spans_families(*map(np.concatenate, zip(*stated, strict=True)))
    # A VCF or BGEN file that plink2 wrote has only the joined names.
    bare = {name for own, (fids, _) in zip(ids, labels, strict=True) for name in own[fids == ""]}
    if not needed and not any(bare.intersection(joined_ids(f, n)[f != ""]) for f, n in labels):
        return list(cohorts)
    renamed = []
    for cohort, own, label in zip(cohorts, ids, labels, strict=True):
        joined = make_unique(joined_ids(*label))
        if FAMILY in cohort and (joined != own).any():
            notice("Samples are named FID_IID, as their IIDs alone do not identify them.")
            names = {"sample_id": joined, "sample_name": label[1]}
            cohort = cohort.assign({n: text_variable("samples", v) for n, v in names.items()})
        renamed.append(cohort)
    return renamed


def _composed(name: str) -> str:
    """A name with its accents composed, as a table's are when read and a VCF's may not be."""
    return normalize("NFC", name)


class SampleNames:
    """Every name by which a table may mean a cohort's samples, compared after ``spell``."""

    def __init__(self, cohort: xr.Dataset, spell: Callable[[str], str] = _composed) -> None:
        self.ids, self._spell = read_text(cohort, "sample_id"), spell
        names, self._families = individual_ids(cohort), family_ids(cohort)
        self._has_families = are_families(self._families, names)
        self.needs_families = spans_families(self._families, names)
        # Later spellings prevail, so an id always means its own sample.
        self._by_name: dict[str, list[int]] = {}
        self._by_pair: dict[tuple[str, str], list[int]] = {}
        if FAMILY in cohort:
            self._by_name |= _indexed(map(spell, joined_ids(self._families, names)))
        for own in [names, self.ids] if "sample_name" in cohort else [self.ids]:
            self._by_name |= _indexed(map(spell, own))
            if FAMILY in cohort:
                pairs = zip(map(spell, self._families), map(spell, own), strict=True)
                self._by_pair |= _indexed(pairs)

    def __contains__(self, name: str) -> bool:
        return self._spell(name) in self._by_name

    def has_pair(self, family: str, name: str) -> bool:
        """Whether a FID and an IID together name a sample."""
        return (
            self._spell(family),
            self._spell(name),
        ) in self._by_pair or f"{family}_{name}" in self

    def find(self, names: np.ndarray, families: np.ndarray | None = None) -> list[list[int]]:
        """The samples that each name means: none, one, or several namesakes of one family."""
        if families is None:
            return [self._named(name) for name in names]
        strict = self._has_families and are_families(families, names)
        return [
            self._by_pair.get((self._spell(family), self._spell(name)))
            or self._by_name.get(self._spell(f"{family}_{name}"))
            or ([] if strict else self._named(name))
            for family, name in zip(families, names, strict=True)
        ]

    def _named(self, name: str) -> list[int]:
        samples = self._by_name.get(self._spell(name), [])
        if len(samples) > 1 and len(set(self._families[samples])) > 1:
            raise KinxrError(
                f"{name} names a sample in each of several families. Give FID and IID, or an id "
                f"such as {some(self.ids[samples], 3)}."
            )
        return samples


def _indexed(keys: Iterable[Key]) -> dict[Key, list[int]]:
    found = defaultdict(list)
    for position, key in enumerate(keys):
        found[key].append(position)
    return found
