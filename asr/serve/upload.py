"""A visitor's recording, in a file that has no name on disk."""

import os
import struct
import weakref
from collections.abc import Callable, Iterator
from typing import IO

import numpy as np

from asr.audio import SAMPLE_RATE
from asr.audio.containers import declared_seconds
from asr.audio.recording import Recording
from asr.errors import AsrError, OverLimit

_MAX_SHORT_SECONDS = 120.0  # the scheduler keeps such uploads from waiting behind long ones
_MAX_SHORT_BYTES = 1 << 20  # stands in for that when the header states no duration


class Upload:
    def __init__(self, file: IO[bytes], name: str, max_hours: float) -> None:
        """Refuses at once what is not audio, or says that it is too long."""
        self.file, self.name, self._max_hours = file, name, max_hours
        weakref.finalize(self, file.close)
        size = file.seek(0, os.SEEK_END)
        try:
            self.seconds = declared_seconds(file) if size else 0.0
        except AsrError as error:
            raise AsrError(f"{name}: {error}") from error
        self.check_length(self.seconds or 0.0)
        if self.seconds is None:
            self.is_short = size < _MAX_SHORT_BYTES
        else:
            self.is_short = self.seconds <= _MAX_SHORT_SECONDS

    def recording(
        self, start: float = 0.0, seconds: float | None = None, on_block: Callable[[], None] = lambda: None
    ) -> Recording:
        """A header can understate the length, so reading ends just past the limit."""
        self.file.seek(0)
        seconds = seconds or 3600 * self._max_hours + 1
        return Recording(self.file, name=self.name, start=start, seconds=seconds, on_block=on_block)

    def check_length(self, seconds: float) -> None:
        if seconds > 3600 * self._max_hours:
            raise OverLimit(f"{self.name}: longer than the limit of {self._max_hours:g} hours")

    def as_wav(self) -> Iterator[bytes]:
        """What the model hears, for a browser to play and seek in exactly. The header gives no length."""
        fmt_chunk = struct.pack("<IHHIIHH", 16, 1, 1, SAMPLE_RATE, 2 * SAMPLE_RATE, 2, 16)
        yield b"RIFF\xff\xff\xff\xffWAVEfmt " + fmt_chunk + b"data\xff\xff\xff\xff"
        with self.file:
            for block in self.recording().blocks():
                yield (np.clip(block, -1, 1) * 32767).astype("<i2").tobytes()
