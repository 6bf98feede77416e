"""Computing lazy results with a progress bar, on as many threads as the budget has room for."""

from typing import TYPE_CHECKING, Any, TypeVar, overload

import dask

from kinxr.execution.budget import local_threads, single_threaded_blas
from kinxr.execution.cluster import active_client, waiting_for_cluster
from kinxr.execution.progress import graph_progress, share_bar

if TYPE_CHECKING:
    import xarray as xr

    from kinxr.execution.lazy import Lazy

A = TypeVar("A")
B = TypeVar("B")
Collection = TypeVar("Collection")
Labelled = TypeVar("Labelled", "xr.Dataset", "xr.DataArray")


@overload
def compute(description: str, a: "Lazy[A]", /) -> tuple[A]: ...
@overload
def compute(description: str, a: "Lazy[A]", b: "Lazy[B]", /) -> tuple[A, B]: ...
@overload
def compute(description: str, a: Labelled, /) -> tuple[Labelled]: ...
@overload
def compute(description: str, /, *lazy: object) -> tuple[Any, ...]: ...
def compute(description: str, /, *lazy: object) -> tuple[Any, ...]:
    """``dask.compute``, for values of one kind: Dask reorders a mixture of kinds."""
    if (client := active_client()) is None:
        with graph_progress(description), single_threaded_blas():
            return dask.compute(*lazy, num_workers=local_threads())
    from distributed import Future, as_completed

    results = client.compute(list(lazy))
    futures = {own for own in results if isinstance(own, Future)}  # the rest were not lazy
    with share_bar(description, len(futures)) as bar, waiting_for_cluster():
        for future in as_completed(futures, loop=client.loop):
            if future.status == "error":
                future.result()
            bar.update()
        return tuple(client.gather(results))


def persist(description: str, lazy: Collection) -> Collection:
    """``dask.persist``. On a cluster it returns at once."""
    if active_client():
        return dask.persist(lazy)[0]
    with graph_progress(description):
        return dask.persist(lazy, num_workers=local_threads())[0]
