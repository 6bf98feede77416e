"""Lazy calls whose arguments are type-checked, and whose keys follow from their content."""

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Generic, Self, TypeAlias, TypeVar, cast, overload

import dask
import dask.array as da
import numpy as np
from dask.delayed import Delayed
from dask.task_spec import DataNode

from kinxr.execution.tokens import token

T = TypeVar("T")
T_co = TypeVar("T_co", covariant=True)
A = TypeVar("A")
B = TypeVar("B")
C = TypeVar("C")
D = TypeVar("D")
E = TypeVar("E")
F = TypeVar("F")


class Lazy(Delayed, Generic[T_co]):
    """The type of a ``Delayed`` whose value is known to be a ``T``. It is only for annotations."""

    if TYPE_CHECKING:

        def compute(self, **options: Any) -> T_co: ...
        def persist(self, **options: Any) -> Self: ...
        def __getitem__(self, index: Any) -> Any: ...


Given: TypeAlias = Lazy[T] | T
Array: TypeAlias = np.ndarray | da.Array


@overload
def node(value: Array) -> Lazy[np.ndarray]: ...
@overload
def node(value: Given[T]) -> Lazy[T]: ...
def node(value: Any) -> Lazy[Any]:
    """Anything as one node of a graph, which Dask neither searches nor copies for each task."""
    if isinstance(value, da.Array):
        value = value.rechunk(-1, method="tasks").to_delayed(optimize_graph=False).item()
    elif not isinstance(value, Delayed):
        key = f"{type(value).__name__.strip('_')}-{token(value)}"
        value = Delayed(key, {key: DataNode(key, value)})
    return cast(Lazy[Any], value)


# fmt: off
@overload
def call(function: Callable[[A], T], a: Given[A], /) -> Lazy[T]: ...
@overload
def call(function: Callable[[A, B], T], a: Given[A], b: Given[B], /) -> Lazy[T]: ...
@overload
def call(
    function: Callable[[A, B, C], T], a: Given[A], b: Given[B], c: Given[C], /
) -> Lazy[T]: ...
@overload
def call(
    function: Callable[[A, B, C, D], T], a: Given[A], b: Given[B], c: Given[C], d: Given[D], /
) -> Lazy[T]: ...
@overload
def call(
    function: Callable[[A, B, C, D, E], T],
    a: Given[A], b: Given[B], c: Given[C], d: Given[D], e: Given[E], /,
) -> Lazy[T]: ...
@overload
def call(
    function: Callable[[A, B, C, D, E, F], T],
    a: Given[A], b: Given[B], c: Given[C], d: Given[D], e: Given[E], f: Given[F], /,
) -> Lazy[T]: ...
# fmt: on
def call(function: Callable[..., T], /, *arguments: Any) -> Lazy[T]:
    """A pure function's result, lazily. Several lazy values in one argument need ``gather``."""
    return named_call(task_name(function), function, *arguments)


def task_argument(value: object) -> object:
    """A value as tasks take it. A number is too small to be worth a node."""
    return value if isinstance(value, int | float | None) else node(value)


def named_call(name: str, function: Callable[..., T], *arguments: object) -> Lazy[T]:
    nodes = list(map(task_argument, arguments))
    key = f"{name}-{token(function, nodes)}"
    return cast(Lazy[T], dask.delayed(function)(*nodes, dask_key_name=key))


def task_name(function: Callable[..., object]) -> str:
    """What a dashboard shows, such as ``scan.scan_tile``."""
    parts = [function.__module__.rpartition(".")[2], *function.__qualname__.split(".")]
    return ".".join(part.strip("_") for part in parts[-2:])


def gather(values: Sequence[Lazy[T]]) -> Lazy[list[T]]:
    """Several values as one. Given a list of arrays and delayed values, Dask would reorder it."""
    return named_call("gather", _listed, *values)


def gather_named(values: Mapping[str, Array]) -> Lazy[dict[str, np.ndarray]]:
    return named_call("gather", _named, list(values), *values.values())


def together(first: Lazy[A], second: B) -> Lazy[tuple[A, B]]:
    """Two values as the one that a set of tasks shares."""
    return named_call("gather", _paired, first, second)


def after(earlier: Lazy[object], value: Lazy[T]) -> Lazy[T]:
    """A value that waits for other work, so that what uses it does not share memory with that."""
    return named_call("wait", _first, value, earlier)


def _listed(*values: T) -> list[T]:
    return list(values)


def _paired(first: A, second: B) -> tuple[A, B]:
    return first, second


def _named(names: list[str], *values: np.ndarray) -> dict[str, np.ndarray]:
    return dict(zip(names, values, strict=True))


def _first(value: T, _: object) -> T:
    return value
