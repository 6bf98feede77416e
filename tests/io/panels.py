"""Genotypes with a known answer, and writers for each format that share no code with kinxr."""

from dataclasses import dataclass

import numpy as np
import pytest

import kinxr

KINDS = ("sizes", "bases", "numbered")


@dataclass
class Panel:
    samples: list
    groups: list
    loci: list
    calls: list
    """For each sample and locus, two labels or None."""

    def expected(self):
        return [[call and sorted(call) for call in row] for row in self.calls]

    def rows(self, missing="0"):
        """Each sample's name, group and calls."""
        filled = [[call or (missing, missing) for call in row] for row in self.calls]
        return list(zip(self.samples, self.groups, filled, strict=True))


def random_panel(seed=0, n_samples=24, n_loci=6, kind="sizes", missing=0.08):
    rng = np.random.default_rng(seed)
    pools = {
        "sizes": lambda: rng.integers(100, 300) + 2 * np.arange(rng.integers(2, 9)),
        "bases": lambda: rng.choice(list("ACGT"), 2, replace=False),
        "numbered": lambda: np.arange(1, rng.integers(3, 6)),
    }
    drawn = np.array([rng.choice(pools[kind](), (n_samples, 2)) for _ in range(n_loci)]).astype(str)
    gone = rng.random((n_samples, n_loci)) < missing
    gone[0] = False
    calls = [
        [None if gone[s, v] else tuple(drawn[v, s].tolist()) for v in range(n_loci)]
        for s in range(n_samples)
    ]
    groups = [str(1 + 2 * sample // n_samples) for sample in range(n_samples)]
    samples = [f"{7 * sample:04}" for sample in range(n_samples)]
    return Panel(samples, groups, [f"Loc{locus}x" for locus in range(n_loci)], calls)


def labelled(cohort):
    """A cohort's calls as sorted labels for each sample and locus, or None where missing."""
    alleles, calls = cohort["variant_allele"].to_numpy(), cohort["call_genotype"].to_numpy()
    return [
        [
            sorted(alleles[locus, a] for a in call if a >= 0) or None
            for locus, call in enumerate(sample)
        ]
        for sample in calls.transpose(1, 0, 2)
    ]


def ids(cohort, name="sample_id"):
    return cohort[name].to_numpy().tolist()


def flat(calls):
    return [allele for call in calls for allele in call]


def two_column(panel, marks=("", ""), missing="0"):
    header = ["id", "pop", *(locus + mark for locus in panel.loci for mark in marks)]
    return [header, *([name, group, *flat(calls)] for name, group, calls in panel.rows(missing))]


def one_column(panel, mark="/", missing="0"):
    rows = ([name, group, *map(mark.join, calls)] for name, group, calls in panel.rows(missing))
    return [["id", "pop", *panel.loci], *rows]


def long_calls(panel):
    rows = (
        [locus, name, group, *call]
        for name, group, calls in panel.rows("NA")
        for locus, call in zip(panel.loci, calls, strict=True)
        if "NA" not in call or locus == panel.loci[0]
    )
    return [["locus", "sample", "pop", "allele1", "allele2"], *rows]


def long_copies(panel):
    rows = (
        [name, locus, str(copy), allele]
        for name, _, calls in panel.rows("NA")
        for locus, call in zip(panel.loci, calls, strict=True)
        for copy, allele in enumerate(call, 1)
    )
    return [["Indiv", "Locus", "gene_copy", "Allele"], *rows]


def genalex(panel):
    header, *rows = two_column(panel)
    header[3::2] = [""] * len(panel.loci)
    sizes = [panel.groups.count(group) for group in sorted(set(panel.groups))]
    counts = [len(panel.loci), len(panel.samples), len(sizes), *sizes]
    return [list(map(str, counts)), ["A title", "", "", *sorted(set(panel.groups))], header, *rows]


def structure_two_rows(panel, missing="-9"):
    rows = (
        [name, group, *(call[copy] for call in calls)]
        for name, group, calls in panel.rows(missing)
        for copy in (0, 1)
    )
    return [panel.loci, *rows]


def structure_one_row(panel, missing="-9"):
    return [panel.loci, *two_column(panel, missing=missing)[1:]]


def genepop(panel, digits=3):
    lines, last = ["A title", *panel.loci], None
    for name, group, calls in panel.rows():
        lines += ["Pop"] * (group != last)
        lines.append(f"{name}, " + " ".join(a.zfill(digits) + b.zfill(digits) for a, b in calls))
        last = group
    return [[line] for line in lines]


def _sites(panel):
    """Each locus's two bases and its calls."""
    for number in range(len(panel.loci)):
        calls = [row[number] for row in panel.calls]
        seen = sorted({allele for call in calls if call for allele in call})
        yield number, [*seen, *(base for base in "ACGT" if base not in seen)][:2], calls


def dart(panel, n_rows=1):
    table = [
        ["*"] * 4 + panel.groups,
        ["AlleleID", "SNP", "CallRate", "RepAvg", *panel.samples],
    ]
    for number, (ref, alt), calls in _sites(panel):
        snp = f"7:{ref}>{alt}"
        other = [f"{number}|F|0-{snp}-{snp}", snp, "0.9", "1"]
        if n_rows == 1:
            scores = {(ref, ref): "0", (alt, alt): "1", None: "-"}
            table.append(other + [scores.get(call, "2") for call in calls])
            continue
        for start, base in (([f"{number}|F|0--{snp}", "", "0.9", "1"], ref), (other, alt)):
            table.append(start + [str(int(base in call)) if call else "-" for call in calls])
    return table


def vcf(panel, contigs=("1",)):
    lines = [
        ["##fileformat=VCFv4.2"],
        *([f"##contig=<ID={name}>"] for name in contigs),
        ['##FORMAT=<ID=GT,Number=1,Type=String,Description="Genotype">'],
        ["#CHROM", "POS", "ID", "REF", "ALT", "QUAL", "FILTER", "INFO", "FORMAT", *panel.samples],
    ]
    for number, alleles, calls in _sites(panel):
        texts = ["/".join(str(alleles.index(a)) for a in call) if call else "./." for call in calls]
        site = ["1", str(10 * number + 10), panel.loci[number], *alleles]
        lines.append([*site, ".", ".", ".", "GT", *texts])
    return lines


def write_plink(panel, prefix):
    """A fileset, bit by bit as PLINK's documentation describes it."""
    data, bim = bytearray(b"\x6c\x1b\x01"), []
    for number, (a2, a1), calls in _sites(panel):
        bim.append(["1", panel.loci[number], "0", str(10 * number + 10), a1, a2])
        codes = [{(a1, a1): 0, None: 1, (a2, a2): 3}.get(call, 2) for call in calls]
        for start in range(0, len(codes), 4):
            data.append(sum(code << 2 * n for n, code in enumerate(codes[start : start + 4])))
    fam = [[group, name, "0", "0", "1", "-9"] for name, group, _ in panel.rows()]
    prefix.with_suffix(".bim").write_text(as_text(bim, "\t"))
    prefix.with_suffix(".fam").write_text(as_text(fam, " "))
    prefix.with_suffix(".bed").write_bytes(data)
    return prefix.with_suffix(".bed")


def as_text(rows, separator=","):
    return "".join(separator.join(row) + "\n" for row in rows)


def refusal(source, **options):
    """The message with which a source is refused."""
    with pytest.raises(kinxr.KinxrError) as raised:
        kinxr.open_dataset(source, **options)
    return str(raised.value)
