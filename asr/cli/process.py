"""Settings for the whole process, which a command may make and a library may not."""

import atexit
import ctypes
import gc
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8


class Terminated(KeyboardInterrupt):
    """SIGTERM, as `docker stop` and job schedulers send it. Whatever saves work after Ctrl-C does so for this too."""


@contextmanager
def interrupted_by_sigterm() -> Iterator[None]:
    def interrupt(*_: object) -> None:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)  # `timeout` sends two, and the second must not stop the saving
        raise Terminated

    previous = signal.signal(signal.SIGTERM, interrupt)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, previous)


def tune_process() -> None:
    atexit.register(_skip_last_collection)
    # By default glibc hands each large tensor back to the system, and the next one faults every page in again.
    if sys.platform == "linux":
        with suppress(OSError, AttributeError):
            libc = ctypes.CDLL(None)
            libc.mallopt(_M_MMAP_THRESHOLD, 32 << 20)
            libc.mallopt(_M_TRIM_THRESHOLD, 512 << 20)
            libc.mallopt(_M_ARENA_MAX, 1)  # so that what one thread frees, another can use


def _skip_last_collection() -> None:
    """Collecting torch's objects, only to exit, takes half a second. But Triton prints each of its own that is left."""
    if "triton" in sys.modules:
        gc.unfreeze()
    else:
        gc.freeze()


@contextmanager
def without_collecting() -> Iterator[None]:
    """Importing torch leaves little garbage, and would set off hundreds of collections."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
