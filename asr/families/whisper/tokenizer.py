"""Whisper's byte-level BPE and its special tokens, all read from a checkpoint's own files."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import tokenizers

from asr.errors import AsrError, cause
from asr.families.hub import borrow
from asr.files import read_json
from asr.text.languages import language_code
from asr.text.normalise import fold, normalise_english
from asr.text.tokenizer import Tokenizer


def _byte_values() -> dict[str, int]:
    """In the vocabulary, a printable byte stands for itself and the others take the code points from 256 on."""
    printable = [byte for byte in range(256) if chr(byte).isprintable() and byte != 0x20]
    hidden = [byte for byte in range(256) if byte not in printable]
    return {chr(byte): byte for byte in printable} | {chr(256 + index): byte for index, byte in enumerate(hidden)}


_BYTES = _byte_values()
_SHARING = {
    51864: ("tiny.en", "base.en", "small.en", "medium.en"),
    51865: ("tiny", "base", "small", "medium", "large-v2"),
    51866: ("large-v3", "large-v3-turbo"),
}


class WhisperTokenizer(Tokenizer):
    def __init__(self, folder: Path, settings: Mapping[str, Any]) -> None:
        """`settings` is the checkpoint's config, overlaid with its generation config."""
        self._bpe, self._special = _read_vocabulary(_vocabulary_folder(folder, settings["vocab_size"]))
        self._max_context = settings["max_target_positions"] // 2 - 1
        self.start, self.stop = self._special["<|startoftranscript|>"], self._special["<|endoftext|>"]
        # Predicted after the start token when nothing is said, as the languages are otherwise.
        self.no_speech = self._special.get("<|nospeech|>", self._special.get("<|nocaptions|>"))
        # Every token after the stop token is a control or a timestamp, and times come from attention here.
        listed = [token for token in settings.get("suppress_tokens") or () if 0 <= token < self.stop]
        self.suppressed = [*listed, *range(self.stop + 1, settings["vocab_size"])]
        self.suppressed_first = settings.get("begin_suppress_tokens") or ()
        # The English-only vocabulary is one token smaller, which is the only sign in an older checkpoint.
        if settings.get("is_multilingual", settings["vocab_size"] != 51864):
            tags = settings.get("lang_to_id") or self._special
            self.languages = {tag[2:-2]: token for tag, token in tags.items() if re.fullmatch(r"<\|[a-z]{2,3}\|>", tag)}
            if isinstance(language := settings.get("language"), str):
                self.default_language = language_code(language.strip("<|>"), self.languages)
        else:
            self.language = "en"

    def encode(self, text: str, begins_word: bool = True) -> list[int]:
        return self._bpe.encode(" " * begins_word + text.strip(), add_special_tokens=False).ids

    def piece(self, token: int) -> bytes:
        spelling = self._bpe.id_to_token(token) if token < self.stop else None
        return bytes(_BYTES[letter] for letter in spelling or "")

    def prompt(self, language: str | None, task: str, context: str) -> list[int]:
        tokens = [self.start]
        if context.strip():
            tokens = [self._special["<|startofprev|>"], *self.encode(context)[-self._max_context :], self.start]
        if self.languages:
            tokens += [self.languages[language or "en"], self._special[f"<|{task}|>"]]
        return [*tokens, self._special["<|notimestamps|>"]]

    def normalise(self, text: str, language: str | None) -> str:
        return normalise_english(text) if language == "en" else fold(text)


def _vocabulary_folder(folder: Path, size: int) -> Path:
    """Trainers often leave the tokenizer out of a fine-tune. Published models with as many tokens share theirs."""
    if size not in _SHARING or any((folder / name).exists() for name in ("tokenizer.json", "vocab.json")):
        return folder
    return borrow("tokenizer.json", [f"openai/whisper-{name}" for name in _SHARING[size]], folder).parent


def _read_vocabulary(folder: Path) -> tuple[tokenizers.Tokenizer, dict[str, int]]:
    """The BPE and the special tokens, kept apart so that a prompt which spells a special token stays text."""
    try:
        if (folder / "tokenizer.json").exists():
            stored = tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json"))
            merges, special = stored.model, {t.content: index for index, t in stored.get_added_tokens_decoder().items()}
        else:
            merges = tokenizers.models.BPE.from_file(str(folder / "vocab.json"), str(folder / "merges.txt"))
            special = {"<|endoftext|>": merges.token_to_id("<|endoftext|>")} | read_json(folder / "added_tokens.json")  # type: ignore[assignment]
    except Exception as error:  # the library raises nothing narrower
        raise AsrError(f"{folder}: needs tokenizer.json, or vocab.json and merges.txt: {cause(error)}") from error
    bpe = tokenizers.Tokenizer(merges)
    bpe.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
    return bpe, special
