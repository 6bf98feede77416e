"""Finding the Dask cluster, if there is one."""

import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING, Any

import dask

from kinxr.messages import KinxrError

if TYPE_CHECKING:
    from distributed import Client


def active_client() -> "Client | None":
    """The client that ``dask.compute`` would use."""
    if "distributed" not in sys.modules:  # it is slow to import
        return None
    from distributed import Client, get_client

    scheduler = dask.config.get("scheduler", None)
    if scheduler not in (None, "distributed", "dask.distributed"):
        return scheduler if isinstance(scheduler, Client) else None
    try:
        return get_client()
    except ValueError:
        return None


def workers() -> list[dict[str, Any]]:
    client = active_client()
    return list(client.scheduler_info(n_workers=-1)["workers"].values()) if client else []


@contextmanager
def connected(address: str) -> Iterator[None]:
    """Use the cluster at an address inside the block."""
    from distributed import Client

    try:
        # A default client that fails to connect stays Dask's scheduler, and hangs all later work.
        Client(address, set_as_default=False).close()
    except (OSError, ValueError) as error:
        raise KinxrError(f"No Dask scheduler answered at {address}: {error}") from error
    with Client(address):
        yield


@contextmanager
def waiting_for_cluster() -> Iterator[None]:
    """If this is itself a worker's task, give up its thread, which the awaited tasks may need."""
    from distributed import get_worker, worker_client

    with ExitStack() as stack:
        try:
            get_worker()
        except ValueError:
            pass
        else:
            stack.enter_context(worker_client())
        yield
