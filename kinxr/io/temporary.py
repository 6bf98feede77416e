"""Temporary folders of genotypes, which do not outlive a process that is told to stop."""

import os
import shutil
import signal
import tempfile
import threading
import weakref
from types import FrameType

_folders: "weakref.WeakSet[TemporaryFolder]" = weakref.WeakSet()


class TemporaryFolder(tempfile.TemporaryDirectory[str]):
    """Python removes its own at exit, but a scheduler's SIGTERM skips that."""

    def __init__(self) -> None:
        if threading.current_thread() is threading.main_thread():
            for number in stop_signals():
                signal.signal(number, _remove_and_stop)
        super().__init__(prefix="kinxr-", ignore_cleanup_errors=True)
        self.pid = os.getpid()
        _folders.add(self)


def stop_signals() -> list[signal.Signals]:
    """The signals that ask a process to stop, less those that the program ignores or handles."""
    known = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]
    return [number for number in known if signal.getsignal(number) is signal.SIG_DFL]


def _remove_and_stop(number: int, frame: FrameType | None) -> None:
    for folder in list(_folders):
        if folder.pid == os.getpid():  # a forked child leaves its parent's
            shutil.rmtree(folder.name, ignore_errors=True)
    signal.signal(number, signal.SIG_DFL)
    signal.raise_signal(number)
