"""One writer at a time for each output. A second is refused, and a dead one holds nothing."""

import json
import os
import socket
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import Any

import filelock
import psutil

from kinxr.io.places import Place
from kinxr.messages import KinxrError

_SUFFIX = ".kinxr-lock"
_LEASE_SECONDS = 120
_RENEWAL_SECONDS = 20
_leases_held: set[str] = set()


def locked(target: Place) -> AbstractContextManager[Callable[[], bool]]:
    """A context that holds an output's lock, and gives a function that says if it still does."""
    return (_file_lock if target.is_local else _lease)(target, target.beside(_SUFFIX))


def _taken(target: Place, advice: str = "") -> KinxrError:
    return KinxrError(
        f"{target} is locked: another kinxr run is writing it. Wait for that to end.{advice}"
    )


@contextmanager
def _file_lock(target: Place, place: Place) -> Iterator[Callable[[], bool]]:
    """The operating system frees this when its process ends, however it ends."""
    lock = filelock.FileLock(place.path, timeout=0, thread_local=False)
    try:
        lock.acquire()
    except filelock.Timeout:
        raise _taken(target) from None
    try:
        yield lambda: True
    finally:
        try:
            # Removed while it is held, or it might already be the next writer's.
            with suppress(OSError):
                place.remove()
        finally:
            lock.release()


@contextmanager
def _lease(target: Place, place: Place) -> Iterator[Callable[[], bool]]:
    """An object store has no locks, so a writer keeps renewing an object that names it."""
    own = {"id": uuid.uuid4().hex, "machine": _machine(), "pid": os.getpid()}
    own["started"] = psutil.Process().create_time()
    finished = threading.Event()

    def content() -> bytes:
        return json.dumps(own | {"renewed": time.time()}).encode()

    def is_held() -> bool:
        return _holder(place).get("id") == own["id"]

    def renew() -> None:
        while not finished.wait(_RENEWAL_SECONDS):
            with suppress(Exception):  # whatever the service raised, the next try may pass
                if is_held():
                    place.write(content())

    if holder := _holder(place):
        if _is_alive(holder):
            raise _taken(target, f" If it was killed, its lock lapses within {_LEASE_SECONDS} s.")
        place.remove_files(["."])
    renewer = threading.Thread(target=renew, daemon=True)
    renewer.start()
    _leases_held.add(str(own["id"]))
    try:
        _create(place, content())
        if not is_held():
            raise _taken(target)
        yield is_held
    finally:
        _leases_held.remove(str(own["id"]))
        finished.set()
        renewer.join()
        with suppress(OSError):
            if is_held():
                place.remove_files(["."])


def _create(place: Place, content: bytes) -> None:
    """Write an object unless there is one, which S3 and its like decide in one step."""
    try:
        place.filesystem.pipe_file(place.path, content, mode="create")
    except OSError:
        if place.read() is None:  # the service takes no conditions
            place.write(content)


def _holder(place: Place) -> dict[str, Any]:
    content = place.read()
    try:
        return {} if content is None else dict(json.loads(content))
    except ValueError:
        return {"renewed": 0}


def _is_alive(holder: dict[str, Any]) -> bool:
    if time.time() - holder["renewed"] > _LEASE_SECONDS:
        return False
    if holder["machine"] != _machine():
        return True
    if holder["pid"] == os.getpid():
        return holder["id"] in _leases_held
    try:
        process = psutil.Process(holder["pid"])
        is_same = abs(process.create_time() - holder["started"]) < 2
        return is_same and process.status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False


def _machine() -> str:
    """Where a process id means one process. Containers may share a host name, but not this."""
    return f"{socket.gethostname()} {Path('/proc/self/ns/pid').resolve().name}"
