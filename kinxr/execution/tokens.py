"""Naming values by their content, for Dask's keys and for the checkpoint."""

import dataclasses
import hashlib
import pickle
import uuid
from collections import Counter
from types import FunctionType, SimpleNamespace
from typing import Any

import numpy as np
from dask.tokenize import tokenize

from kinxr.execution.cluster import active_client

_SLAB_BYTES = 2**24
_times_copied: Counter[str] = Counter()


class _Describer(pickle.Pickler):
    """Writes what a value holds, and nothing of how it lies in memory or what it has cached."""

    def __init__(self, digest: "hashlib._Hash") -> None:
        super().__init__(SimpleNamespace(write=digest.update), protocol=5)
        self.fast = True  # no memo, so equal parts read alike whether or not they are one object
        self._arrays: dict[int, tuple[np.ndarray, str]] = {}

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, type | FunctionType):
            is_importable = value.__module__ != "__main__" and "<" not in value.__qualname__
            return NotImplemented if is_importable else (str, (tokenize(value),))
        if isinstance(value, np.ndarray):
            if id(value) not in self._arrays:
                self._arrays[id(value)] = value, _array_token(value)
            return str, (self._arrays[id(value)][1],)
        if hasattr(type(value), "__dask_tokenize__"):
            return tuple, (type(value), value.__dask_tokenize__())
        if dataclasses.is_dataclass(value):
            fields = (getattr(value, field.name) for field in dataclasses.fields(value))
            return tuple, (type(value), *fields)
        return NotImplemented


def _array_token(array: np.ndarray) -> str:
    digest = hashlib.sha256(f"{array.dtype}{array.shape}".encode())
    for slab in np.array_split(np.atleast_1d(array), array.nbytes // _SLAB_BYTES + 1):
        if array.dtype.hasobject:
            _Describer(digest).dump(slab.ravel().tolist())
        else:
            digest.update(np.ascontiguousarray(slab).ravel().view(np.uint8).data)
    return digest.hexdigest()


def token(*values: object) -> str:
    """The same for equal values, in any process. What cannot be described equals nothing.

    Dask's ``tokenize`` pickles a plain object whole and then loads it, up to three times. Ours hold
    large tables and graphs, which have quicker names.
    """
    digest = hashlib.sha256()
    try:
        _Describer(digest).dump(values)
    except (pickle.PicklingError, TypeError, ValueError, AttributeError, RecursionError):
        return uuid.uuid4().hex
    return digest.hexdigest()[:32]


def temporary_token(content: str) -> str:
    """That of a temporary copy. A cluster may still know an earlier one, which is now deleted."""
    _times_copied[content] += 1
    return token(content, _times_copied[content] if active_client() else 1)
