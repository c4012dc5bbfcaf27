"""A frozen encoder's output for each clip, on disk, where every run on that encoder finds it."""

import hashlib
import os
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from asr.data.clips import Clip
from asr.errors import AsrError, cause
from asr.files import file_identity, replacing

_VERSION = 1  # in every name, so that another format never reads these files


@dataclass(frozen=True)
class FeatureCache:
    folder: Path
    encoder: str  # whatever tells this encoder, to this depth, from every other
    frame_samples: int

    def path(self, clip: Clip, speed: float) -> Path:
        """A recording that is changed gets another."""
        each = clip.utterance
        identity = _VERSION, self.encoder, file_identity(each.audio), each.start, each.is_excerpt and each.seconds
        part = list(filter(None, (each.channel, each.packed)))
        return self.folder / f"{hashlib.sha256(repr((*identity, speed, *part)).encode()).hexdigest()[:32]}.npy"

    def read(self, clip: Clip, speed: float) -> NDArray[np.float16]:
        """[frames, channels]."""
        path = self.path(clip, speed)
        try:
            return np.load(path)
        except (OSError, ValueError, EOFError) as error:
            with suppress(OSError):
                path.unlink()  # so that a resumed run computes it again
            raise AsrError(f"{clip.utterance.origin}: its cached features cannot be read: {cause(error)}") from error

    def write(self, clip: Clip, speed: float, features: NDArray[np.float16]) -> None:
        with replacing(self.path(clip, speed)) as scratch, scratch.open("wb") as file:
            np.save(file, features)

    def make_room(self, needed: Collection[Path], spare_bytes: float) -> None:
        """Of all the other files, keeps the most recently needed ones that fit in `spare_bytes`."""
        others = []
        for path in self.folder.glob("*.npy"):
            with suppress(OSError):  # another run may be doing the same
                if path in needed:
                    os.utime(path)
                else:
                    others.append((path.stat(), path))
        for status, path in sorted(others, key=lambda other: -other[0].st_mtime):
            if (spare_bytes := spare_bytes - status.st_size) < 0:
                path.unlink(missing_ok=True)
