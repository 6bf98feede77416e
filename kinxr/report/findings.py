"""The findings, in plain words."""

import math
from collections.abc import Iterator

from kinxr.kinship.classification import Classification, Result, quality_of
from kinxr.kinship.labelling import OUT_OF_REACH, UNRESOLVED
from kinxr.kinship.quality import QualityControl
from kinxr.messages import counted, some, worded
from kinxr.models.schema import FrequencySource, settings_of

MEANINGS = {
    "MZ": "duplicate or identical-twin",
    "PO": "parent-offspring",
    "FS": "full-sib",
    "HS": "half-sib or other second-degree",
    "GP": "grandparent-grandchild",
    "AN": "aunt-niece or uncle-nephew",
    "HAN": "third-degree or more distant",
    UNRESOLVED: "unresolved",
}
_PLURALS = {"MZ": "duplicates", "PO": "parents", "FS": "full sibs", "HS": "half sibs"}
_NOTABLE_SHIFT, _MOST_POPULATIONS, _FEW_COUNTED = 0.3, 8, 20


def findings(result: Result) -> list[str]:
    """What ``qc`` or ``classify`` found, in sentences."""
    quality = quality_of(result)
    lines = [quality.attrs["structure"]] if "structure" in quality.attrs else []
    if isinstance(result, Classification):
        lines += [*_kin(result), *_rates(result)]
    lines += [*_set_aside(quality), *_weighting(quality), *_fit(quality), *_errors(quality)]
    return [worded(line) for line in lines]


def _listed(items: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(items[:-1]), items[-1]]))


def _kin(result: Classification) -> Iterator[str]:
    fit, pairs = result.qc.fit, result.pairs
    counts = pairs["relationship"].value_counts()
    found = [
        counted(counts[name], f"{text} pair") for name, text in MEANINGS.items() if name in counts
    ]
    within = f", within {len(fit)} populations," if len(fit) > 1 else ""
    yield (
        f"Comparing {counted(fit['comparisons'].sum(), 'pair')} of "
        f"{counted(fit['samples'].sum(), 'sample')}{within} found {_listed(found or ['no kin'])}."
    )
    if unsure := int((~pairs["resolved"] & (pairs["relationship"] != UNRESOLVED)).sum()):
        yield f"For {counted(unsure, 'labelled pair')}, another relationship is plausible."
    groups = result.full_sibs.drop_duplicates("group")
    if broken := int((~groups["consistent"]).sum()):
        yield (
            f"In {broken:,} of {counted(len(groups), 'full-sib group')}, not every two members are "
            "listed as full sibs, so a pair was missed or mislabelled."
        )
    if len(aside := result.set_aside_pairs):
        yield f"Not counted: {counted(len(aside), 'close pair')} with a member that was set aside."
    yield f"A subset of {counted(len(result.unrelated), 'sample')} holds no two listed kin."


def _rates(result: Classification) -> Iterator[str]:
    classes, n_loci = result.classes, result.qc.model.sizes["variants"]
    for name, plural in _PLURALS.items():
        own = classes[classes["relationship"] == name]
        fnr = (own["fnr"] * own["comparisons"]).sum() / max(own["comparisons"].sum(), 1)
        if fnr > 0.5:
            yield (
                f"These {counted(n_loci, 'locus', 'loci')} cannot resolve {plural} in "
                f"{counted(len(result.qc.samples), 'sample')}: {percent(fnr)} of true pairs "
                "would be missed"
                + (", so none is named." if fnr > OUT_OF_REACH and name == "HS" else ".")
            )
        elif name != "MZ":
            third = own["false_from_third_degree"].sum()
            yield (
                f"Of true {plural}, {percent(fnr, own['fnr_se'].max())} are expected to be missed "
                f"or given another label. Expected false pairs: "
                f"{_amount(own['expected_false'].sum())}"
                + (f", of which third-degree kin make {_amount(third)}." if third >= 0.01 else ".")
            )
    yield f"The rates allow for linkage ({result.attrs['linkage']})."


def _amount(number: float) -> str:
    return (
        "under 0.01" if number < 0.00995 else f"{number:.2g}" if number < 10 else f"{number:,.0f}"
    )


def percent(rate: float, se: float = 0.0) -> str:
    """A simulated rate. Where no draw was a hit, its 95% bound."""
    if rate < se:
        return f"under {300 * se:.2g}%"
    return "over 99%" if rate > 0.99 else f"{100 * rate:.2g}%"


def _set_aside(quality: QualityControl) -> Iterator[str]:
    table = quality.set_aside
    for kind, plural, kept in (
        ("sample", "samples", quality.samples),
        ("locus", "loci", quality.loci),
    ):
        reasons = table.loc[table["kind"] == kind, "reason"].str.replace(
            r"(?s)^(duplicate|not in the model)\b.*", r"\1", regex=True
        )
        total = len(reasons) + int((kept["reason"] == "").sum())
        causes = "; ".join(f"{reason}, {n:,}" for reason, n in reasons.value_counts().items())
        share = f"{len(reasons):,} of {counted(total, kind, plural)} set aside ({causes})."
        yield share if len(reasons) else f"All {counted(total, kind, plural)} passed the checks."
    by_sex = (quality.loci["reason"] == "associated with sex").groupby(quality.loci["contig"]).all()
    if whole := [name for name in by_sex.index[by_sex] if name]:
        yield f"The recorded sexes show that chromosome {some(whole)} is a sex chromosome."
    if n_sets := quality.duplicates["set"].nunique():
        yield f"Found {counted(n_sets, 'set')} of duplicates, each kept as one sample."
    if frequent := quality.attrs.get("frequent_samples"):
        usual = quality.samples["heterozygosity"].mean()
        kind = "unusually heterozygous " if frequent["heterozygosity"] > 1.05 * usual else ""
        yield (
            f"Before filtering, {frequent['pairs']:,} of the {frequent['of_pairs']:,} pairs with "
            f"{frequent['with']} involve {counted(frequent['samples'], kind + 'sample')} that each "
            f"appear five times or more (heterozygosity {frequent['heterozygosity']:.2f}, against "
            f"{usual:.2f} overall). They are set aside, and make none of the kin."
        )


def _weighting(quality: QualityControl) -> Iterator[str]:
    if settings_of(quality.model).frequency_source != FrequencySource.WEIGHTED:
        return
    text = "Members of large families count for less in the allele frequencies."
    fewest = float(quality.model["allele_count"].sum("alleles").mean("variants").min()) / 2
    if fewest < _FEW_COUNTED:
        text += (
            f" These rest on the equal of only {fewest:.0f} samples, so kin may be missed or "
            "mislabelled more often than stated. Give --frequencies from others if you can."
        )
    yield text


def _fit(quality: QualityControl) -> Iterator[str]:
    fits = quality.fit.nlargest(_MOST_POPULATIONS, "samples").sort_index()
    for _, fit in fits.iterrows():
        where = f"In population {fit['population']}, the" if len(quality.fit) > 1 else "The"
        yield f"{where} spread of Λ is {fit['observed_sd']:.1f} against {fit['theory_sd']:.1f}."


def _errors(quality: QualityControl) -> Iterator[str]:
    attrs = quality.attrs
    if (lacking := quality.loci["lacks_heterozygotes"]).mean() > 0.5:
        yield (
            f"{lacking.sum():,} of {counted(len(lacking), 'locus', 'loci')} lack heterozygotes, as "
            "in inbred or pooled populations. If there are several, name them with --population."
        )
    if n_null := int(quality.loci["null_modelled"].sum()):
        yield f"A null allele is modelled at {counted(n_null, 'locus', 'loci')}."
    if math.isnan(rate := attrs["estimated_error_rate"]):
        yield "There are too few duplicates and parents to estimate the genotyping error rate."
        return
    sources = [
        counted(attrs["estimated_error_n_duplicates"], "duplicate pair"),
        counted(attrs["estimated_error_n_parent_offspring"], "parent-offspring pair"),
    ]
    sources = [text for text in sources if not text.startswith("0 ")]
    revised = attrs["error"] != attrs["assumed_error"]
    yield (
        f"The genotyping error rate is about {rate:.2g} (standard error "
        f"{attrs['estimated_error_se']:.1g}), from {_listed(sources)}. "
        + (
            f"It replaces {attrs['assumed_error']}."
            if revised
            else f"The model has {attrs['error']}."
        )
    )
