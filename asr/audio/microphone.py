"""The system's default microphone."""

import os
import queue
from collections.abc import Generator, Iterator
from contextlib import contextmanager

import miniaudio
import numpy as np

from asr.audio.containers import Block
from asr.errors import AsrError

_RATE = 48_000  # what most devices run at. We resample it, since the library's own filter is a coarse one.
_BLOCK_MILLISECONDS = 50
_DEAD_SECONDS = 5.0
_SYSTEMS = [each for each in miniaudio.Backend if each.name not in ("NULL", "CUSTOM")]  # the first records silence


@contextmanager
def microphone() -> Iterator[Iterator[Block]]:
    """It records from now on, however late the blocks are read."""
    chunks = queue.Queue[bytes]()

    def receive() -> Generator[None, bytes, None]:
        while True:
            chunks.put(bytes((yield)))

    def blocks() -> Iterator[Block]:
        try:
            while True:
                yield Block(np.frombuffer(chunks.get(timeout=_DEAD_SECONDS), np.float32)[:, None], _RATE)
        except queue.Empty:
            raise AsrError("the microphone has stopped; it may be unplugged") from None

    next(receiver := receive())
    try:
        with _quietly():
            device = miniaudio.CaptureDevice(
                miniaudio.SampleFormat.FLOAT32, 1, _RATE, _BLOCK_MILLISECONDS, backends=_SYSTEMS
            )
        device.start(receiver)
    except miniaudio.MiniaudioError as error:
        raise AsrError("no microphone can be opened; connect one, or name a file, or - for standard input") from error
    with device:
        yield blocks()


@contextmanager
def _quietly() -> Iterator[None]:
    """ALSA writes many lines to standard error for each device that it tries."""
    with open(os.devnull, "wb") as nowhere, os.fdopen(os.dup(2), "wb") as kept:
        os.dup2(nowhere.fileno(), 2)
        try:
            yield
        finally:
            os.dup2(kept.fileno(), 2)
