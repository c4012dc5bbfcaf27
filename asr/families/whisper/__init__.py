"""OpenAI's Whisper, and its fine-tunes, in the Hugging Face layout."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from asr.errors import AsrError
from asr.families.base.family import Card, Family
from asr.files import read_json
from asr.text.languages import LANGUAGE_NAMES

if TYPE_CHECKING:
    from asr.families.base.model import SpeechModel
    from asr.model.network import Network

_SIZES = ("tiny", "base", "small", "medium")
_NAMES = {name: f"openai/whisper-{name}" for name in (*_SIZES, *(f"{size}.en" for size in _SIZES), "large-v3")}
_NAMES |= {"large": _NAMES["large-v3"], "large-v2": "openai/whisper-large-v2", "large-v1": "openai/whisper-large"}
_NAMES["turbo"] = _NAMES["large-v3-turbo"] = "openai/whisper-large-v3-turbo"
_LANGUAGES = [code for code in LANGUAGE_NAMES if code != "yue"]  # which came with large-v3
_CARDS = {
    "base": Card("Fast enough for live captions on most machines. Good on clear speech.", 290, _LANGUAGES),
    "tiny": Card("The fastest, and the least accurate. For live captions on a slow machine.", 150, _LANGUAGES),
    "small": Card("Slower. Much better than base on accents, noise and languages other than English.", 970, _LANGUAGES),
}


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
    cards=_CARDS,
    files=("generation_config.json", "tokenizer.json"),
    optional_files=("vocab.json", "merges.txt", "added_tokens.json"),
    languages=_languages,
)
