"""Reads a pipe as it fills, and never leaves its writer waiting: a recorder that is kept waiting drops audio."""

import os
import queue
import threading
from collections.abc import Iterator
from typing import IO

import numpy as np

from asr.audio import SAMPLE_RATE, Samples
from asr.audio.containers import Block, stream_blocks
from asr.audio.recording import Recording, mixed_down
from asr.errors import AsrError

_CHUNK_BYTES = 4096
_MAX_QUEUED_BYTES = 256 << 20  # past this the writer must wait after all


class Pipe:
    def __init__(self, file: IO[bytes]) -> None:
        self._chunks, self._buffer = queue.Queue[bytes](_MAX_QUEUED_BYTES // _CHUNK_BYTES), b""
        self._has_ended = False
        threading.Thread(target=self._drain, args=[file.fileno()], daemon=True).start()

    def read(self, size: int = _CHUNK_BYTES) -> bytes:
        """Up to `size` bytes. Blocks only until there is at least one, or the pipe ends."""
        self._wait_for(1)
        chunk, self._buffer = self._buffer[:size], self._buffer[size:]
        return chunk

    def blocks(self, raw_rate: int | None) -> Iterator[Block]:
        """With a `raw_rate`, the pipe holds bare 16-bit mono samples."""
        self._wait_for(8)
        if raw_rate:
            while self._wait_for(2):
                yield Block(
                    np.frombuffer(self.read(len(self._buffer) & ~1), "<i2")[:, None] / np.float32(2**15), raw_rate
                )
        elif not self._buffer or self._buffer[4:8] == b"ftyp":  # an MP4's index may lie at its end
            yield from as_blocks(Recording(self, name="stdin"))
        else:
            try:
                yield from stream_blocks(self)
            except AsrError as error:
                raise AsrError(f"stdin: {error}; for bare samples, use --raw-rate") from error

    def _wait_for(self, size: int) -> bool:
        while len(self._buffer) < size and not self._has_ended:
            self._buffer += (chunk := self._chunks.get())
            self._has_ended = not chunk
        return len(self._buffer) >= size

    def _drain(self, descriptor: int) -> None:
        try:
            while chunk := os.read(descriptor, _CHUNK_BYTES):
                self._chunks.put(chunk)
        finally:
            self._chunks.put(b"")


def as_blocks(recording: Recording) -> Iterator[Block]:
    """A file's audio in the form of `Pipe.blocks`."""
    return (Block(block[:, None], SAMPLE_RATE) for block in recording.blocks())


def in_tenths(blocks: Iterator[Block]) -> Iterator[tuple[Samples, int]]:
    """Mono chunks of at most a tenth of a second, each with its rate."""
    for samples, rate in blocks:
        mono, size = mixed_down(samples), max(1, rate // 10)
        yield from ((mono[first : first + size], rate) for first in range(0, len(mono), size))
