"""Pictures of quality control and of classified kin."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from kinxr.fitting.classes import CLASSES
from kinxr.kinship.classification import Classification, Result, quality_of
from kinxr.messages import KinxrError, some
from kinxr.report.figures import COLOURS, axes_or_new

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_CLASS_COLOURS = dict(zip(CLASSES, (COLOURS[n] for n in (3, 1, 2, 0, 4)), strict=True))
_VECTOR_POINTS = 1500


def plot_fit(
    result: Result, *, population: str | None = None, axes: "Axes | None" = None
) -> "Axes":
    """Draw the HS/U of all pairs against theory, on a log scale, and return the axes.

    ``population`` is by default the largest.
    """
    quality = quality_of(result)
    fits = quality.fit.set_index("population")
    name = str(fits["samples"].idxmax()) if population is None else population
    if name not in fits.index:
        raise KinxrError(f"There is no population {name!r}; there are {some(fits.index, 10)}.")
    bins, fit = quality.histogram[quality.histogram["population"] == name], fits.loc[name].to_dict()
    edges = np.append(bins["bin_lower"], bins["bin_upper"].iloc[-1])
    middles, axes = (edges[1:] + edges[:-1]) / 2, axes_or_new(axes)
    if (bins["all_pairs"] > bins["kept_pairs"]).any():
        axes.stairs(
            bins["all_pairs"], edges, fill=True, color="#F0B9A0", label="With a sample set aside"
        )
    axes.stairs(bins["kept_pairs"], edges, fill=True, color="#9DBFD9", label="Observed")
    axes.plot(
        middles, bins["expected_in_theory"], color="black", lw=1.2, label="Unrelated, in theory"
    )
    if fit["spread_used"] == "observed":
        label = "Unrelated, at the observed spread"
        axes.plot(middles, bins["expected_as_fitted"], color=COLOURS[1], lw=1.2, label=label)
    if np.isfinite(fit["threshold"]):
        label = f"Threshold, {fit['threshold']:g}"
        axes.axvline(fit["threshold"], color="0.3", linestyle="--", linewidth=1, label=label)
    axes.set(ylim=(0.5, 5 * max(bins["all_pairs"].max(), 2)), yscale="log")
    axes.set(xlabel="Λ for HS/U", ylabel="Pairs")
    axes.yaxis.set_major_formatter("{x:,.0f}")
    axes.minorticks_off()
    if len(fits) > 1:
        axes.set_title(name, parse_math=False)
    axes.legend(frameon=False, fontsize=8, loc="upper right")
    return axes


def plot_classes(
    result: Classification, x: str = "HS/HAN", y: str = "FS/HS", *, axes: "Axes | None" = None
) -> "Axes":
    """Draw the kin by two ratios, over faint simulated pairs, and return the axes.

    Only the classes that the ratios name are drawn. Hollow points are not resolved.
    """
    if not isinstance(result, Classification):
        raise KinxrError("Only the result of classify has classes to draw.")
    ratios = [text.upper().replace("_", "/").split("/") for text in (x, y)]
    if any(len(sides) != 2 or not set(sides) <= {*CLASSES, "U"} for sides in ratios):
        raise KinxrError(f"Give two ratios such as PO/FS, between {', '.join(CLASSES)} and U.")

    def points(table: pd.DataFrame) -> tuple[pd.Series, pd.Series]:
        table = table.assign(U_U=0.0)
        across, up = (table[f"{above}_U"] - table[f"{below}_U"] for above, below in ratios)
        return across, up

    axes, simulated, pairs = axes_or_new(axes), result.simulated, result.pairs
    for name, colour in _CLASS_COLOURS.items():
        if name not in {*ratios[0], *ratios[1]}:
            continue
        own = pairs[pairs["likeliest"] == name]
        drawn = points(simulated[simulated["truth"] == name])
        axes.scatter(*drawn, s=5, color=colour, alpha=0.2, linewidths=0, rasterized=True)
        style: dict[str, Any] = {"s": 20, "rasterized": len(own) > _VECTOR_POINTS, "zorder": 3}
        label = f"{name} ({len(own):,})"
        resolved, unsure = points(own[own["resolved"]]), points(own[~own["resolved"]])
        axes.scatter(
            *resolved, color=colour, edgecolors="0.15", linewidths=0.5, label=label, **style
        )
        axes.scatter(*unsure, facecolors="none", edgecolors=colour, linewidths=1.1, **style)
    for line, sides in zip((axes.axvline, axes.axhline), ratios, strict=True):
        stage = result.classes[result.classes["stage"] == "/".join(sides)]
        for threshold in set(stage["stage_threshold"]):
            line(threshold, color="0.4", linestyle="--", linewidth=0.8)
    axes.set(xlabel=f"Λ for {'/'.join(ratios[0])}", ylabel=f"Λ for {'/'.join(ratios[1])}")
    axes.scatter([], [], s=20, facecolors="none", edgecolors="0.4", label="Not resolved")
    axes.scatter([], [], s=5, color="0.7", linewidths=0, label="Simulated")
    axes.legend(frameon=False, fontsize=8, title="Likeliest class", title_fontsize=8)
    return axes


def plot_samples(result: Result, *, axes: "Axes | None" = None) -> "Axes":
    """Draw each sample's heterozygosity against its genotypes' likelihood, and return the axes."""
    axes = _by_reason(quality_of(result).samples, "heterozygosity", "loglik", axes)
    axes.set(xlabel="Heterozygosity", ylabel="Log likelihood of its genotypes, per locus")
    return axes


def plot_loci(result: Result, *, axes: "Axes | None" = None) -> "Axes":
    """Draw each locus's observed against its expected heterozygosity, and return the axes."""
    axes = _by_reason(quality_of(result).loci, "expected_heterozygosity", "heterozygosity", axes)
    axes.axline((0.25, 0.25), slope=1, color="0.3", linewidth=0.8)
    axes.set(xlabel="Expected heterozygosity", ylabel="Observed heterozygosity")
    return axes


def _by_reason(table: pd.DataFrame, x: str, y: str, axes: "Axes | None") -> "Axes":
    axes, colours = axes_or_new(axes), iter(COLOURS * 2)
    for reason, own in table.dropna(subset=[x, y]).groupby("reason"):
        shown = own.iloc[:: len(own) // 20_000 + 1]
        axes.plot(
            shown[x], shown[y], "o", markersize=3.5 if reason else 2.5, markeredgewidth=0,
            color=next(colours) if reason else "0.65", rasterized=len(own) > _VECTOR_POINTS,
            label=f"{reason or 'kept'!s} ({len(own):,})",
        )  # fmt: skip
    axes.legend(frameon=False, fontsize=8)
    return axes
