"""One window, decoded."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

from asr.align.pauses import Span
from asr.align.timing import TokenTimes
from asr.align.words import WordTokens, group_words
from asr.audio.windows import Window
from asr.search.state import Hypothesis
from asr.text.borrowing import with_marks_of


@dataclass(frozen=True)
class DecodingResult:
    window: Window
    hypothesis: Hypothesis
    pieces: list[bytes]  # of its tokens
    times: TokenTimes
    language: str | None
    temperature: float = 0.0
    is_guarded: bool = False  # whether its attention ought to have followed the audio
    shows_skips: bool = False  # whether speech with no token's peak in it is speech that got no words
    no_speech: float = 0.0
    language_change: Span | None = None
    language_probabilities: dict[str, float] = field(default_factory=dict)
    unbiased: Sequence[str] = ()  # its words as they are decoded without hotwords, whose punctuation holds

    @cached_property
    def text(self) -> str:
        return b"".join(self.pieces).decode(errors="ignore")

    @cached_property
    def words(self) -> list[WordTokens]:
        words = group_words(self.pieces)
        if not self.unbiased:
            return words
        texts = with_marks_of([word.text for word in words], self.unbiased)
        return [word._replace(text=text) for word, text in zip(words, texts, strict=True)]
