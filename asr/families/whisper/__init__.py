"""OpenAI's Whisper, and its fine-tunes, in the Hugging Face layout."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from asr.errors import AsrError
from asr.families.base.family import Family
from asr.files import read_json

if TYPE_CHECKING:
    from asr.families.base.model import SpeechModel
    from asr.model.network import Network

_SIZES = ("tiny", "base", "small", "medium")
_NAMES = {name: f"openai/whisper-{name}" for name in (*_SIZES, *(f"{size}.en" for size in _SIZES), "large-v3")}
_NAMES["turbo"] = _NAMES["large-v3-turbo"] = "openai/whisper-large-v3-turbo"


def _build(description: Mapping[str, Any]) -> "Network":
    from asr.families.whisper.checkpoint import build_transformer

    return build_transformer(description)


def _load(folder: Path) -> "SpeechModel":
    from asr.families.whisper.model import WhisperModel

    return WhisperModel.load(folder)


def _languages(folder: Path) -> list[str]:
    with suppress(AsrError, KeyError, TypeError):
        return [tag[2:-2] for tag in read_json(folder / "generation_config.json")["lang_to_id"]]
    return []


FAMILY = Family(
    title="Whisper",
    model_types=("whisper",),
    load=_load,
    build=_build,
    names=_NAMES,
    files=("generation_config.json", "tokenizer.json"),
    optional_files=("vocab.json", "merges.txt", "added_tokens.json"),
    languages=_languages,
)
