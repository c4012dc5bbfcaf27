"""Parakeet's vocabulary, read from a checkpoint's own file."""

import re
from pathlib import Path

import tokenizers

from asr.errors import AsrError, cause
from asr.families.parakeet.scripts import SCRIPTS
from asr.text.normalise import fold, normalise_english
from asr.text.tokenizer import Tokenizer

_SPACE = "▁"


class ParakeetTokenizer(Tokenizer):
    def __init__(self, folder: Path, blank: int = -1) -> None:
        try:
            stored = tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json"))
        except Exception as error:  # the library raises nothing narrower
            raise AsrError(f"{folder}: needs a tokenizer.json: {cause(error)}") from error
        self._bpe = tokenizers.Tokenizer(stored.model)  # without the added tokens, so that text stays text
        self._bpe.normalizer = stored.normalizer
        self._bpe.pre_tokenizer = tokenizers.pre_tokenizers.Metaspace(_SPACE, "never")
        vocabulary = stored.get_vocab()
        self.start = self.stop = self.blank = blank
        self.suppressed = sorted(token for text, token in vocabulary.items() if re.fullmatch("<.+>", text))
        self._pieces = {token: text.replace(_SPACE, " ").encode() for text, token in vocabulary.items()}
        self._pieces |= dict.fromkeys(self.suppressed, b"")
        self._has_capitals = any(piece.isupper() for piece in self._pieces.values())
        self.languages = {code: vocabulary[f"<|{code}|>"] for code in SCRIPTS if f"<|{code}|>" in vocabulary}
        self.scripts = {code: SCRIPTS[code] for code in self.languages}
        # A fine-tune with a vocabulary of its own may be for any language.
        if not self.languages and all(text.replace(_SPACE, "").isascii() for text in vocabulary):
            self.language = "en"

    def encode(self, text: str, begins_word: bool = True) -> list[int]:
        text = (text if self._has_capitals else text.lower()).strip().replace("’", "'")
        return self._bpe.encode(" " * begins_word + text, add_special_tokens=False).ids

    def spell(self, word: str) -> tuple[list[int], list[int]]:
        """Without the characters that it never writes, for which it has no place in the audio."""
        spoken, marks = super().spell(word)
        return [token for token in spoken if self.piece(token)] or spoken, [
            token for token in marks if self.piece(token)
        ]

    def piece(self, token: int) -> bytes:
        return self._pieces.get(token, b"")

    def prompt(self, language: str | None, task: str, context: str) -> list[int]:
        return []

    def normalise(self, text: str, language: str | None) -> str:
        return normalise_english(text) if language == "en" else fold(text)
