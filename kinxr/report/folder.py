"""A folder of tables, with the report and the settings."""

import json
import math
import os
from collections.abc import Sequence

from kinxr.io.files import (
    Source,
    check_folder_name,
    check_output,
    locate,
    open_output,
    takes_storage_options,
    writing,
)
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
    """Refuse, before any work is done, a folder in which these files cannot be written."""
    filesystem, path = locate(folder)
    if filesystem.isfile(path):
        raise KinxrError(f"{folder} is a file, and the results need a folder.")
    check_folder_name(folder, "a folder of tables and a report")
    for name in names:
        if filesystem.exists(f"{path}/{name}"):
            check_output(inside(folder, name), overwrite)
    if "pairs.csv" not in names and filesystem.exists(f"{path}/classes.csv"):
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
    check_folder(folder, QC_FILES if result is quality else KIN_FILES, overwrite)
    known = {k: v for k, v in result.attrs.items() if not (isinstance(v, float) and math.isnan(v))}
    texts = {
        "settings.json": json.dumps(as_json(known), indent=2) + "\n",
        "report.html": render(result),
    }
    filesystem, path = locate(folder)
    filesystem.makedirs(path, exist_ok=True)
    for name in (*(f"{name}.csv" for name in tables), *texts):
        with (
            writing(inside(folder, name), overwrite) as partial,
            open_output(partial, "wt", encoding="utf-8", newline="") as stream,
        ):
            if name in texts:
                stream.write(texts[name])
            else:
                write_text(tables[name.removesuffix(".csv")], stream)
