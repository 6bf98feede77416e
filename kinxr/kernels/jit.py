"""The one place where compilation options are chosen.

There is no fast math. It lets the compiler reorder sums, and it does so differently in the process
that compiles a kernel and in those that load it.
"""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numba.extending
import numpy as np

Function = TypeVar("Function", bound=Callable[..., Any])

intrinsic: Any = (
    numba.extending.intrinsic
)  # its annotations count the typing context as an argument


def jit(function: Function, **extra: Any) -> Function:
    """Compile on first use, release the GIL, and keep the machine code on disk."""
    options: dict[str, Any] = {"nogil": True, "error_model": "numpy", **extra}
    try:
        return cast(Function, numba.njit(cache=True, **options)(function))
    except RuntimeError:  # numba found no writable cache directory
        return cast(Function, numba.njit(**options)(function))


def read_only(array: np.ndarray) -> np.ndarray:
    """numba compiles again for read-only arrays, which workers receive; this makes it once."""
    view = array.view()
    view.flags.writeable = False
    return view
