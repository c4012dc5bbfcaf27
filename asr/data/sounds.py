"""A user's folders of noise or of impulse responses."""

import random
from collections.abc import Iterator, Sequence
from pathlib import Path

import torch
from torch import Tensor

from asr.audio.recording import Recording
from asr.errors import AsrError, UsageError
from asr.files import find_files, is_audio


def sound_files(folders: Sequence[str]) -> list[Path]:
    """In a shuffled order that never changes, so that the first few are a fair sample."""
    files = list[Path]()
    for folder in map(Path, folders):
        if not (found := list(filter(is_audio, find_files(folder)))):
            raise UsageError(f"{folder}: {'holds no audio files' if folder.is_dir() else 'no such folder'}")
        files += found
    return random.Random(0).sample(files, len(files))


def read_sounds(folders: Sequence[str], max_seconds: float) -> Iterator[Tensor]:
    """The opening of each file that is not silent, from its first channel: a mix of several would be another room."""
    count = 0
    for path in sound_files(folders):
        samples = torch.from_numpy(Recording(path, seconds=max_seconds, channel=1).read())
        if (samples != samples[:1]).any():
            count += 1
            yield samples
    if not count:
        raise AsrError(f"{', '.join(folders)}: every file is silent")
