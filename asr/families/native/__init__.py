"""Models that were trained here from scratch: one file, with their own vocabulary and feature statistics."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from asr.families.base.family import Family

if TYPE_CHECKING:
    from asr.families.base.model import SpeechModel
    from asr.model.network import Network


def _build(description: Mapping[str, Any]) -> "Network":
    from asr.families.native.build import build_described

    return build_described(description)


def _load(path: Path) -> "SpeechModel":
    from asr.families.native.checkpoint import load_checkpoint
    from asr.families.native.model import load_native

    return load_checkpoint(path) if path.is_file() else load_native(path)


FAMILY = Family("a model that was trained here", (None,), _load, build=_build)
