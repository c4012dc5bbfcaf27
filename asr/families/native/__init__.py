"""Models that were trained here from scratch: one file, with their own vocabulary and feature statistics."""

from pathlib import Path
from typing import TYPE_CHECKING

from asr.families.base.family import Family

if TYPE_CHECKING:
    from asr.families.base.model import SpeechModel


def _load(folder: Path) -> "SpeechModel":
    from asr.families.native.model import NativeModel

    return NativeModel.load(folder)


FAMILY = Family("a model that was trained here", (None,), _load)
