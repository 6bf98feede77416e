"""Reading a folder of results back, as it was before it was written."""

import json
from dataclasses import fields
from typing import Any

from kinxr.io.files import Source, StorageOptions, exists, open_bytes, takes_storage_options
from kinxr.io.store import read_store
from kinxr.kinship.classification import Classification, Result
from kinxr.kinship.quality import QualityControl
from kinxr.messages import KinxrError
from kinxr.models.schema import as_model
from kinxr.report.exact_tables import read_table
from kinxr.report.folder import CONTENTS, MODEL, inside


@takes_storage_options
def open_results(folder: Source, *, storage_options: StorageOptions = None) -> Result:
    """The result of ``qc`` or ``classify``, from the folder that ``write_results`` or ``-o`` made.

    A table that has been changed since is refused, as the others would no longer agree with it.
    """
    if not exists(inside(folder, CONTENTS)):
        raise KinxrError(
            f"{folder} has no {CONTENTS}, so it is not a folder of results or was written by an "
            "earlier version. Its tables can still be read with pandas."
        )
    with open_bytes(inside(folder, CONTENTS)) as stream:
        contents = json.load(stream)
    parts: dict[str, Any] = {
        name: read_table(inside(folder, f"{name}.csv"), **own)
        for name, own in contents["tables"].items()
    }
    parts["model"] = as_model(read_store(inside(folder, MODEL)).load())
    parts["attrs"] = contents["qc_attrs"]
    quality = QualityControl(**{own.name: parts[own.name] for own in fields(QualityControl)})
    if "pairs" not in parts:
        return quality
    parts |= {"qc": quality, "attrs": contents["attrs"]}
    return Classification(**{own.name: parts[own.name] for own in fields(Classification)})
