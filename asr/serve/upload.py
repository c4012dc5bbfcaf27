"""A visitor's recording, in a file that has no name on disk."""

import os
import struct
import weakref
from collections.abc import Iterator
from typing import IO

import numpy as np

from asr.audio import SAMPLE_RATE
from asr.audio.containers import declared_seconds
from asr.audio.recording import Recording
from asr.errors import AsrError, OverLimit

_SHORT_SECONDS, _SHORT_BYTES = 120, 1 << 20


class Upload:
    def __init__(self, file: IO[bytes], name: str, most_hours: float) -> None:
        """Refuses at once what is not audio, or says that it is too long."""
        self.file, self.name, self._most_hours = file, name, most_hours
        weakref.finalize(self, file.close)
        size = file.seek(0, os.SEEK_END)
        try:
            self.seconds = declared_seconds(file) if size else 0.0
        except AsrError as error:
            raise AsrError(f"{name}: {error}") from error
        self.check_length(self.seconds or 0.0)
        self.is_short = size < _SHORT_BYTES if self.seconds is None else self.seconds <= _SHORT_SECONDS

    def recording(self, start: float = 0.0, seconds: float | None = None) -> Recording:
        """A header can understate the length, so reading ends just past the limit."""
        self.file.seek(0)
        return Recording(self.file, name=self.name, start=start, seconds=seconds or 3600 * self._most_hours + 1)

    def check_length(self, seconds: float) -> None:
        if seconds > 3600 * self._most_hours:
            raise OverLimit(f"{self.name}: longer than the limit of {self._most_hours:g} hours")

    def as_wav(self) -> Iterator[bytes]:
        """For a format that a browser cannot play. The header gives no length, so the player reads to the end."""
        form = struct.pack("<IHHIIHH", 16, 1, 1, SAMPLE_RATE, 2 * SAMPLE_RATE, 2, 16)
        yield b"RIFF\xff\xff\xff\xffWAVEfmt " + form + b"data\xff\xff\xff\xff"
        with self.file:
            for block in self.recording().blocks():
                yield (np.clip(block, -1, 1) * 32767).astype("<i2").tobytes()
