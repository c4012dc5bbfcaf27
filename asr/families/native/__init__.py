"""Models that were trained here from scratch: one file, with their own vocabulary and feature statistics."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from asr.families.base.family import Family

if TYPE_CHECKING:
    from torch import nn

    from asr.families.base.model import SpeechModel


def _build(description: Mapping[str, Any]) -> "nn.Module":
    from asr.families.native.model import build_described

    return build_described(description)


def _load(folder: Path) -> "SpeechModel":
    from asr.families.native.model import NativeModel

    return NativeModel.load(folder)


FAMILY = Family("a model that was trained here", (None,), _load, build=_build)
