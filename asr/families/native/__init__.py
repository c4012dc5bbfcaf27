"""Models that were trained here from scratch: one file, with their own vocabulary and feature statistics."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from asr.families.base.family import Family

if TYPE_CHECKING:
    from asr.families.base.model import SpeechModel
    from asr.model.network import Network


def _build(description: Mapping[str, Any]) -> "Network":
    from asr.families.native.model import build_described

    return build_described(description)


def _load(folder: Path) -> "SpeechModel":
    from asr.families.native.model import NativeModel

    return NativeModel.load(folder)


FAMILY = Family("a model that was trained here", (None,), _load, build=_build)
