"""A folder of tables, with the report and the settings."""

import json
import math
import os
from collections.abc import Sequence

from kinxr.io.files import Source, takes_storage_options
from kinxr.io.publishing import open_draft, publishing
from kinxr.io.results import write_text
from kinxr.io.saving import as_json
from kinxr.messages import KinxrError
from kinxr.report.page import render
from kinxr.workflow.classification import Result, quality_of

_QC_TABLES = ("loci", "samples", "set_aside", "duplicates", "frequencies", "fit", "histogram")
_KIN_TABLES = ("pairs", "classes", "full_sibs", "strata", "unrelated", "set_aside_pairs")
QC_FILES = (*(f"{name}.csv" for name in _QC_TABLES), "settings.json", "report.html")
KIN_FILES = (*(f"{name}.csv" for name in _KIN_TABLES), *QC_FILES)


def check_folder(folder: Source, names: Sequence[str], overwrite: bool) -> None:
    """Claim a folder for these files, or refuse it, before any work is done."""
    with publishing() as outputs:
        present = outputs.claim(folder, overwrite, "folder").names()
        for name in (name for name in names if name in present):
            outputs.claim(inside(folder, name), overwrite, "store" if ".vcz" in name else "file")
    if "pairs.csv" not in names and "classes.csv" in present:
        raise KinxrError(f"{folder} holds classified kin, which a new report would not match.")


def inside(folder: Source, name: str) -> str:
    return f"{os.fspath(folder).rstrip('/')}/{name}"


@takes_storage_options
def write_results(result: Result, folder: Source, *, overwrite: bool = False) -> None:
    """Write the tables of ``qc`` or ``classify``, the settings and the report to a folder."""
    quality = quality_of(result)
    tables = {name: getattr(quality, name) for name in _QC_TABLES}
    if result is not quality:
        tables |= {name: getattr(result, name) for name in _KIN_TABLES}
    known = {k: v for k, v in result.attrs.items() if not (isinstance(v, float) and math.isnan(v))}
    with publishing() as outputs:
        check_folder(folder, QC_FILES if result is quality else KIN_FILES, overwrite)
        draft = outputs.draft(folder, overwrite, "folder")
        for name, table in tables.items():
            with open_draft(draft / f"{name}.csv", "wt", encoding="utf-8", newline="") as stream:
                write_text(table, stream)
        (draft / "settings.json").write(json.dumps(as_json(known), indent=2).encode() + b"\n")
        (draft / "report.html").write(render(result).encode(errors="backslashreplace"))
