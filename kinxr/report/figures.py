"""Making and saving figures, without pyplot's global state."""

import os
from typing import TYPE_CHECKING, Any

import numpy as np

from kinxr.io.files import Source
from kinxr.io.publishing import open_draft, publishing
from kinxr.messages import KinxrError

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

# Okabe and Ito's colours, which readers with any common colour blindness can tell apart.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#999999")
VECTOR_POINTS = 1500
"""More points than this are drawn as pixels, which keeps a file small."""
_FORMATS, _LONGEST_NAME = ("png", "svg", "pdf"), 24


def new_figure(
    columns: int = 1, size: tuple[float, float] = (5.5, 4.0), rows: int = 1, **grid: Any
) -> tuple["Figure", np.ndarray]:
    """A figure, and its axes of this size, row by row."""
    from matplotlib.figure import Figure  # slow to import

    figure = Figure(figsize=(size[0] * columns, size[1] * rows), layout="constrained")
    axes = figure.subplots(rows, columns, squeeze=False, **grid).ravel()
    for own in axes:
        own.spines[["top", "right"]].set_visible(False)
    return figure, axes


def axes_or_new(axes: "Axes | None") -> "Axes":
    return new_figure()[1][0] if axes is None else axes


def check_picture_output(target: Source, overwrite: bool) -> None:
    """Refuse a picture that cannot be written, before the work that would fill it."""
    _format(target)
    with publishing() as outputs:
        outputs.claim(target, overwrite)


def _format(target: Source) -> str:
    suffix = os.fspath(target).rpartition(".")[2].casefold()
    if suffix not in _FORMATS:
        raise KinxrError(f"Name the picture {target} with .png, .svg or .pdf at the end.")
    return suffix


def save_figure(figure: "Figure", target: Source, overwrite: bool = False) -> None:
    with publishing() as outputs, open_draft(outputs.draft(target, overwrite)) as stream:
        figure.savefig(stream, format=_format(target), dpi=150)


def literal(name: object) -> str:
    """Text that Matplotlib neither reads as a formula nor, for a leading _, leaves off a legend."""
    text = str(name).replace("$", r"\$")
    return f" {text}" if text.startswith("_") else text


def shortened(name: str) -> str:
    """A name on one line, which leaves room for the picture. Its two ends tell it from others."""
    text, half = " ".join(name.split()), _LONGEST_NAME // 2
    return text if len(text) <= _LONGEST_NAME else f"{text[:half]}…{text[1 - half :]}"
