"""Lockstep speech recognition. The names in `__all__` are public; everything else is private."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from asr.errors import AsrError

if TYPE_CHECKING:
    from asr.recognizer import Recognizer, load
    from asr.transcript import Segment, Transcript, Word

__all__ = ["AsrError", "Recognizer", "Segment", "Transcript", "Word", "load"]


def __getattr__(name: str) -> Any:
    # Imported on first use, so that `asr --help` does not wait for torch.
    if name not in __all__:
        raise AttributeError(f"module 'asr' has no attribute {name!r}")
    module = "asr.recognizer" if name in ("Recognizer", "load") else "asr.transcript"
    return getattr(import_module(module), name)
