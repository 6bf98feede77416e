"""Lining up the loci and alleles of cohorts that hold different samples."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import xarray as xr

from kinxr.cohorts.alleles import BASES, on_strand_of
from kinxr.cohorts.cohort import contig_names
from kinxr.cohorts.contigs import bare_names
from kinxr.cohorts.special_alleles import block_lengths
from kinxr.execution.reader import read_small, read_text
from kinxr.labels import count_alleles, match_alleles, pad_alleles
from kinxr.messages import KinxrError, counted, some
from kinxr.schema import MAX_ALLELES

# The ways of naming two alleles: by bases, by numbers, as a table of counts does, and by letters.
_NOTATIONS = re.compile(r"([ACGTNX/]+)|([\d./]+)|(ref/alt)|([\w/]+)", re.IGNORECASE)


@dataclass(frozen=True)
class Alignment:
    """The joined loci, and where each input has them."""

    records: np.ndarray
    """Each locus's first record, among those of all the inputs end to end."""
    rows: list[np.ndarray]
    """For each input, its record of each locus, or -1."""
    alleles: np.ndarray | None
    slots: list[np.ndarray]
    """For each input, the joined slot of each of its (loci, alleles), or -1."""
    in_block: list[np.ndarray]
    """For each input, the loci that it covers only with a gVCF's reference block."""


def align(cohorts: Sequence[xr.Dataset], shared_only: bool = False) -> Alignment:
    """Join loci by id or else by place, and alleles by label on one strand."""
    labelled = ["variant_allele" in cohort for cohort in cohorts]
    if any(labelled) and not all(labelled):
        raise KinxrError("Cohorts are joined by allele label, and one has no variant_allele.")
    labels = [read_text(cohort, "variant_allele") for cohort in cohorts if all(labelled)]
    sites = [_sites(cohort).assign(input=number) for number, cohort in enumerate(cohorts)]
    every = pd.concat(sites).rename_axis("row").reset_index()
    variants = every[every["block"] == 0] if (every["block"] == 0).any() else every
    _check_places(variants)
    locus = pd.factorize(_aliased(variants, labels))[0]
    first = variants[~pd.Index(locus).duplicated()]
    rows = np.full((len(cohorts), len(first)), -1)
    rows[variants["input"], locus] = variants["row"]
    covering = np.array([_covering_blocks(own, first) for own in sites])
    in_block = (rows < 0) & (covering >= 0)
    rows = np.where(in_block, covering, rows)
    if shared_only:
        shared = np.flatnonzero((rows >= 0).all(axis=0))
        first, rows, in_block = first.iloc[shared], rows[:, shared], in_block[:, shared]
    if not labels or not len(first):
        return Alignment(first.index.to_numpy(), list(rows), None, [], list(in_block))
    own = [
        np.where(((at >= 0) & ~blocked)[:, None], table[at], "")
        for table, at, blocked in zip(labels, rows, in_block, strict=True)
    ]
    own = _with_one_reference(own, first)
    ids, alleles = first["id"].to_numpy(object), own[0]
    for number in range(1, len(own)):
        own[number], in_doubt = on_strand_of(own[number], alleles, ids, "The inputs")
        own[number][in_doubt], rows[number, in_doubt] = "", -1
        alleles = _union(alleles, own[number], ids)
    slots = [match_alleles(table, alleles) for table in own]
    for table, blocked in zip(slots, in_block, strict=True):
        table[blocked] = np.where(np.arange(table.shape[1]), -1, 0)
    kept = (rows >= 0).all(axis=0) if shared_only else slice(None)  # strands may have cost some
    return Alignment(
        first.index.to_numpy()[kept], list(rows[:, kept]), alleles[kept],
        [table[kept] for table in slots], list(in_block[:, kept]),
    )  # fmt: skip


def _sites(cohort: xr.Dataset) -> pd.DataFrame:
    contigs, placed = contig_names(cohort), "variant_position" in cohort
    return pd.DataFrame(
        {
            "id": pd.Series(read_text(cohort, "variant_id"), dtype=object),
            "contig": pd.Series("" if contigs is None else bare_names(contigs), dtype=object),
            "position": read_small(cohort["variant_position"]).astype(np.int64) if placed else 0,
            "block": block_lengths(cohort),
        }
    ).fillna({"contig": ""})


def _check_places(variants: pd.DataFrame) -> None:
    """Callers number their records afresh in each run, and genome builds move them."""
    placed = variants[variants["position"] > 0]
    locus = pd.factorize(placed["id"])[0]
    first = placed.iloc[np.flatnonzero(~pd.Index(locus).duplicated())[locus]]
    here, there = (own[["contig", "position"]].to_numpy() for own in (placed, first))
    moved = here[:, 1] != there[:, 1]
    # Other names of one chromosome, such as 23 and X, are no move.
    for row in np.flatnonzero(~moved & (here[:, 0] != there[:, 0])):
        moved[row] = all(own.isdecimal() and int(own) for own in (here[row, 0], there[row, 0]))
    if moved.any():
        places = [":".join(map(str, own[moved.argmax()])).lstrip(":") for own in (there, here)]
        raise KinxrError(
            f"The inputs put {some(pd.unique(placed['id'][moved]), 3)} at different places (the "
            f"first at {' and '.join(places)}), so one id may name two variants. Genotype every "
            "sample at one list of sites, on one build of the genome."
        )


def _aliased(variants: pd.DataFrame, labels: list[np.ndarray]) -> pd.Series:
    """Ids, made one where inputs have different ones for the same bases at the same place."""
    ids = variants["id"]
    named = variants[~ids.duplicated() & (variants["position"] > 0) & (variants["contig"] != "")]
    named = named[named.duplicated(["contig", "position"], keep=False)]
    if not labels or named["input"].nunique() < 2:
        return ids
    holders = variants[ids.isin(named["id"])].groupby("id")["input"].agg(set).to_dict()
    seen: dict[tuple[object, ...], str] = {}
    aliases = {}
    for name, contig, position, number, row in named[
        ["id", "contig", "position", "input", "row"]
    ].itertuples(index=False):
        alleles = frozenset(labels[number][row]) - {"", "."}
        if all(map(BASES.fullmatch, alleles)):
            earlier = seen.setdefault((contig, position, alleles), name)
            if holders[earlier].isdisjoint(holders[name]):
                holders[earlier] |= holders[name]
                aliases[name] = earlier
    return ids.map(lambda name: aliases.get(name, name))


def _covering_blocks(sites: pd.DataFrame, loci: pd.DataFrame) -> np.ndarray:
    """The reference block among some sites that covers each locus, or -1."""
    found, places = np.full(len(loci), -1), loci["position"].to_numpy()
    on_contig = loci.groupby("contig").indices if sites["block"].any() else {}
    for contig, blocks in sites[sites["block"] > 0].sort_values("position").groupby("contig"):
        own = on_contig.get(contig, [])
        starts = blocks["position"].to_numpy()
        before = np.searchsorted(starts, places[own], side="right") - 1
        covers = (before >= 0) & (places[own] < (starts + blocks["block"].to_numpy())[before])
        found[own] = np.where(covers, blocks.index[before], -1)
    return found


def _with_one_reference(own: list[np.ndarray], loci: pd.DataFrame) -> list[np.ndarray]:
    """Unnamed records at one place may spell more or fewer bases of the reference: A>C, AT>A."""
    references = np.column_stack([table[:, 0] for table in own])
    longest = references.max(axis=1)  # a sequence sorts after any start of itself
    differ = ((references != "") & (references != longest[:, None])).any(axis=1)
    ids, places = loci["id"].to_numpy(), loci["position"].to_numpy()
    for locus in np.flatnonzero(differ):
        whole = longest[locus]
        if ids[locus].endswith(f":{places[locus]}") and BASES.fullmatch(whole):
            for row in (table[locus] for table in own):
                if row[0] and whole.startswith(row[0]):
                    rest = whole[len(row[0]) :]
                    row[:] = [label + rest if BASES.fullmatch(label) else label for label in row]
    return own


def _union(alleles: np.ndarray, labels: np.ndarray, ids: np.ndarray) -> np.ndarray:
    new = (match_alleles(labels, alleles) < 0) & (labels != "") & (labels != ".")
    if not new.any():
        return alleles
    counts = count_alleles(alleles)
    rows = [row[:n].tolist() for row, n in zip(alleles, counts, strict=True)]
    for locus in np.flatnonzero(new.any(axis=1)):
        _check_notation(alleles[locus], labels[locus], ids[locus])
        rows[locus] = [*filter(None, rows[locus]), *labels[locus, new[locus]]]
    alleles = pad_alleles(rows)
    if alleles.shape[1] > MAX_ALLELES:
        wide = ids[count_alleles(alleles) > MAX_ALLELES]
        raise KinxrError(
            f"Together the inputs have over {MAX_ALLELES} alleles at "
            f"{counted(len(wide), 'locus', 'loci')}: {some(wide)}."
        )
    return alleles


def _check_notation(first: np.ndarray, second: np.ndarray, locus: str) -> None:
    """Refuse a SNP whose two alleles have other kinds of name in two inputs, as A/B and C/T."""
    pairs = ["/".join(label for label in own if label not in ("", ".")) for own in (first, second)]
    found = [_NOTATIONS.fullmatch(pair) for pair in pairs if pair.count("/") == 1]
    if len({match.lastindex for match in found if match}) > 1:
        raise KinxrError(
            f"The inputs name their alleles in different ways ({locus} has {pairs[0]} in one and "
            f"{pairs[1]} in another), so they cannot be lined up. Write them with the same labels."
        )
