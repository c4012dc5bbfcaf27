"""What the rest of the program needs from a vocabulary."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence

from asr.text.languages import language_code
from asr.text.punctuation import CLOSERS, MARKS


class Tokenizer(ABC):
    start: int
    stop: int
    suppressed: Sequence[int]  # never part of a transcript
    suppressed_first: Sequence[int] = ()
    blank = -1  # CTC's, in a vocabulary that has one
    languages: Mapping[str, int] = {}  # the token of each code; empty for a model of one language
    # Only for a model that cannot be told a language, and picks one by itself: the script of each, as Unicode names it.
    scripts: Mapping[str, str] = {}
    language: str | None = None  # that one language, if it is known
    default_language: str | None = None  # that a model of many languages was fine-tuned for

    @abstractmethod
    def encode(self, text: str, begins_word: bool = True) -> list[int]: ...

    @abstractmethod
    def piece(self, token: int) -> bytes:
        """A token's UTF-8 bytes, which may be part of a character. A word's first token begins with a space."""

    @abstractmethod
    def prompt(self, language: str | None, task: str, context: str) -> list[int]:
        """The tokens that come before a transcript. The caller has checked that the model can do this."""

    @abstractmethod
    def normalise(self, text: str, language: str | None) -> str:
        """Text in the form that this kind of model is scored in."""

    def spell(self, word: str) -> tuple[list[int], list[int]]:
        """The tokens of a word with its leading space, never none, and then those of the punctuation after it."""
        spoken = word.rstrip(f"{MARKS}{CLOSERS} ").strip() or word.strip()
        marks = word.strip()[len(spoken) :]
        return self.encode(spoken, word[0].isspace()), self.encode(marks, begins_word=False) if marks else []

    def can_write(self, text: str) -> bool:
        return self.decode(self.encode(text)).strip() == text.strip()

    def decode(self, tokens: Sequence[int]) -> str:
        return b"".join(map(self.piece, tokens)).decode(errors="ignore")

    def check_language(self, language: str | None) -> str | None:
        """The code of the language that the user asked for, or else of the model's own."""
        language = self.default_language if language is None else language
        return language_code(language, [self.language] if self.language else self.languages) or self.language
