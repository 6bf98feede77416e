"""The report: one HTML file that needs nothing else."""

import base64
import functools
import io
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib.resources import files
from typing import Any

import numpy as np
import pandas as pd

from kinxr.io.files import Source, StorageOptions, takes_storage_options
from kinxr.io.publishing import publishing
from kinxr.kinship.classification import Classification, Result, quality_of
from kinxr.report.figures import new_figure
from kinxr.report.findings import MEANINGS, findings
from kinxr.report.kin_plots import plot_classes, plot_fit, plot_loci, plot_samples

_MOST_ROWS, _MOST_FITS = 1000, 8
_KIN_COLUMNS = (
    "sample_0", "sample_1", "relationship", "runner_up", "margin", "n_loci", "PO_FS", "FS_HS",
    "HS_HAN", "HS_U", "p_HS", "p_GP", "p_AN", "parent", "population", "note",
)  # fmt: skip
_HEADINGS = {
    "n_loci": "shared loci", "fnr": "FNR", "fnr_se": "± SE", "fpr": "FPR", "sample_0": "sample",
    "sample_1": "partner", "PO_FS": "PO/FS", "FS_HS": "FS/HS", "HS_HAN": "HS/HAN", "HS_U": "HS/U",
    "p_HS": "P(HS)", "p_GP": "P(GP)", "p_AN": "P(AN)", "raw_sd": "SD before filters",
    "raw_theory_sd": "theory before filters", "raw_unrelated_sd": "SD before filters, less kin",
    "theory_sd": "theory SD", "observed_sd": "observed SD",
}  # fmt: skip


@dataclass(frozen=True)
class _Table:
    headings: list[str]
    is_number: list[bool]
    rows: list[tuple[str, ...]]
    n_hidden: int


@takes_storage_options
def write_report(
    result: Result, path: Source, *, overwrite: bool = False, storage_options: StorageOptions = None
) -> None:
    """Write the result of ``qc`` or ``classify`` as one self-contained HTML file."""
    page = render(result).encode(errors="backslashreplace")
    with publishing() as outputs:
        outputs.draft(path, overwrite).write(page)


def render(result: Result) -> str:
    import jinja2

    quality = quality_of(result)
    kin = result if isinstance(result, Classification) else None
    is_split = len(quality.fit) > 1
    populations = quality.fit.nlargest(_MOST_FITS, "samples").sort_index()["population"]

    def table(frame: pd.DataFrame, columns: Sequence[str] | None = None) -> _Table:
        wanted = [
            c for c in columns or frame.columns if c in frame and (is_split or c != "population")
        ]
        return _table(frame[wanted])

    pictures: dict[str, Any] = {
        "fits": [
            _picture(functools.partial(plot_fit, result, population=p), not is_split)
            for p in populations
        ],
        "samples": _picture(functools.partial(plot_samples, result)),
        "loci": _picture(functools.partial(plot_loci, result)),
    }
    if kin:
        pictures["first"] = _picture(functools.partial(plot_classes, kin, "FS/HS", "PO/FS"))
        pictures["second"] = _picture(functools.partial(plot_classes, kin, "HS/HAN", "FS/HS"))
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True
    )
    template = environment.from_string((files(__package__) / "report.html").read_text("utf-8"))
    settings = {
        name: _cell(value)
        for name, value in {**result.attrs.get("options", {}), **result.attrs}.items()
        if not isinstance(value, dict) and name != "structure" and not name.startswith("estimated")
    }
    return template.render(
        quality=quality, kin=kin, findings=findings(result), pictures=pictures, table=table,
        meanings=MEANINGS, kin_columns=_KIN_COLUMNS, settings=settings,
    )  # fmt: skip


def _table(frame: pd.DataFrame) -> _Table:
    shown = frame.head(_MOST_ROWS)
    return _Table(
        [_HEADINGS.get(name) or name.replace("_", " ") for name in shown.columns],
        [dtype.kind in "iuf" for dtype in shown.dtypes],
        list(
            zip(
                *(map(_formatter(name), shown[name].tolist()) for name in shown.columns),
                strict=True,
            )
        ),
        len(frame) - len(shown),
    )


def _formatter(column: str) -> Callable[[Any], str]:
    if column in ("p_HS", "p_GP", "p_AN", "threshold", "stage_threshold"):
        return lambda value: "" if pd.isna(value) else f"{value:.2f}"
    return _cell


def _cell(value: object) -> str:
    if isinstance(value, bool | np.bool_):
        return "yes" if value else "no"
    if isinstance(value, float):
        return "" if np.isnan(value) else f"{value:,.1f}" if abs(value) >= 1 else f"{value:.2g}"
    if isinstance(value, list | tuple):
        return ", ".join(map(str, value))
    return f"{value:,}" if isinstance(value, int) else str(value)


def _picture(draw: Callable[..., object], wide: bool = False) -> str:
    """A plot as the address of an image, within which no script can run."""
    import matplotlib

    figure, (axes,) = new_figure(size=(10 if wide else 5.2, 3.9))
    image = io.BytesIO()
    # The browser draws the text, so it may have characters that matplotlib's font lacks.
    with (
        matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "kinxr"}),
        warnings.catch_warnings(),
    ):
        warnings.filterwarnings("ignore", "Glyph .* missing")
        draw(axes=axes)
        figure.savefig(
            image,
            format="svg",
            dpi=150,
            metadata=dict.fromkeys(["Date", "Creator", "Type", "Format"]),
        )
    return f"data:image/svg+xml;base64,{base64.b64encode(image.getvalue()).decode()}"
