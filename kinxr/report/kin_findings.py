"""The kin that were found, and how far the list can be trusted."""

import math
from collections.abc import Iterator

from kinxr.kinship.classification import Classification
from kinxr.kinship.labelling import OUT_OF_REACH, UNRESOLVED
from kinxr.messages import counted, worded
from kinxr.models.settings import SURE
from kinxr.report.amounts import estimate, expected, listed, percent

MEANINGS = {
    "MZ": "duplicate or identical-twin",
    "PO": "parent-offspring",
    "FS": "full-sib",
    "HS": "half-sib or other second-degree",
    "GP": "grandparent-grandchild",
    "AN": "aunt-niece or uncle-nephew",
    "HAN": "third-degree",
    UNRESOLVED: "unresolved",
}
_PLURALS = {
    "MZ": "duplicates", "PO": "parents", "FS": "full sibs", "HS": "half sibs",
    "HAN": "third-degree kin",
}  # fmt: skip


def kin_findings(result: Classification) -> dict[str, list[str]]:
    rates = [line for name in _PLURALS for line in _rates(result, name)]
    return {"Kin": list(_kin(result)), "Errors of the list": [*rates, *_conditions(result)]}


def _kin(result: Classification) -> Iterator[str]:
    fit, pairs = result.qc.fit, result.pairs
    counts = pairs["relationship"].value_counts()
    found = [
        counted(counts[name], f"{text} pair") for name, text in MEANINGS.items() if name in counts
    ]
    within = f", within {len(fit)} populations," if len(fit) > 1 else ""
    if "between" in result.attrs:
        within = f", between {' and '.join(result.attrs['between'])}{within or ','}"
    compared = result.classes.drop_duplicates("population")["compared"].sum()
    yield (
        f"Comparing {counted(compared, 'pair')} of "
        f"{counted(fit['samples'].sum(), 'sample')}{within} found {listed(found or ['no kin'])}."
    )
    if unsure := int((~pairs["resolved"] & (pairs["relationship"] != UNRESOLVED)).sum()):
        yield f"The label of {counted(unsure, 'pair')} has a probability under {SURE:.0%}."
    yield from _sides(result)
    copies, merged = pairs[pairs["relationship"] == "MZ"], result.qc.duplicates["sample"]
    if apart := int((~copies["sample_0"].isin(merged) | ~copies["sample_1"].isin(merged)).sum()):
        yield (
            f"Both samples are kept in {counted(apart, 'duplicate pair')}, which the genotypes do "
            "not put beyond doubt."
        )
    if len(sizes := result.full_sibs.drop_duplicates("group")["size"]) and sizes.max() > 2:
        yield f"Full sibs form {counted(len(sizes), 'group')}, of up to {sizes.max():,} members."
    if len(aside := result.set_aside_pairs):
        yield f"Not listed: {counted(len(aside), 'close pair')} with a member that was set aside."
    yield f"A subset of {counted(len(result.unrelated), 'sample')} has no two that seem related."


def _sides(result: Classification) -> Iterator[str]:
    attrs, pairs = result.attrs, result.pairs
    if "maternal_share" not in attrs or not (is_half := pairs["relationship"] == "HS").any():
        return
    sources = ["mitochondrial haplotypes"] if "mtdna" in attrs else []
    if "sex_chromosome" in attrs:
        loci = counted(attrs["sex_chromosome_loci"], "locus", "loci")
        sources.append(f"{loci} on the {attrs['sex_chromosome']}")
    chances = pairs.loc[is_half, "p_maternal"]
    yield (
        f"By {listed(sources)}, about {chances.sum():,.0f} of the half-sib pairs have a mother in "
        f"common and {(1 - chances).sum():,.0f} a father. The side of "
        f"{((chances >= SURE) | (chances <= 1 - SURE)).sum():,} has a probability of {SURE:.0%} "
        "or more."
    )


def _rates(result: Classification, name: str) -> Iterator[str]:
    rows, plural = result.classes[result.classes["relationship"] == name], _PLURALS[name]
    lead, known = plural.capitalize(), rows.dropna(subset="fnr")
    if known.empty:
        if "birth_year" in result.attrs and name != "MZ":
            yield f"{lead}: the birth years allow none."
        return
    weights = known["comparisons"] / known["comparisons"].sum()
    fnr, found = float(known["fnr"] @ weights), int(rows["found"].sum())
    missed = percent(fnr, math.hypot(*known["fnr_se"] * weights))
    if fnr > OUT_OF_REACH and not found and not rows["least_probability"].any():
        loci = counted(result.qc.model.sizes["variants"], "locus", "loci")
        yield (
            f"These {loci} cannot resolve {plural} in "
            f"{counted(result.qc.fit['samples'].sum(), 'sample')}: {missed} of true pairs would "
            "be missed, and none is named."
        )
    elif name != "MZ" and not found:
        yield f"{lead}: none listed. Of true pairs, {missed} would be missed or mislabelled."
    elif name != "MZ":
        false, distant = rows["expected_false"].sum(), rows["false_from_third_degree"].sum()
        source = ", mostly more distant kin" if false >= 1 and distant > false / 2 else ""
        true = estimate(rows["estimated"].sum(), math.hypot(*known["estimated_se"]))
        yield (
            f"{lead}: {found:,} listed, with {expected(false)} expected to be false{source}. "
            f"Of true pairs, {missed} are missed or mislabelled, and their number is estimated "
            f"at {true}."
        )
    if name == "PO" and fnr > 1 - SURE:
        yield worded(
            "Pairs alone have too little power for parents here. `kinxr parents` weighs an "
            "offspring with both its parents at once, and will assign more."
        )


def _conditions(result: Classification) -> Iterator[str]:
    if (share := result.attrs.get("max_false_share")) is not None:
        yield f"Each class's list is cut to an expected false share of at most {100 * share:g}%."
    yield f"The rates allow for linkage ({result.attrs['linkage']})."
