"""One window, decoded: all that a check may look at. Times are seconds from the start of the window."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise

from asr.align.pauses import Span
from asr.align.words import WordTokens, group_words
from asr.audio.windows import Window
from asr.search.timed import TimedHypothesis
from asr.text.borrowing import with_marks_of
from asr.text.punctuation import ends_sentence
from asr.text.tokenizer import Tokenizer

SENTENCE_GAP = 1.3  # seconds between two words' peaks that part them even with no full stop


@dataclass(frozen=True)
class LanguageGuess:
    no_speech: float | None = None  # a probability, as the next are; None if the model cannot say
    languages: Mapping[str, float] = field(default_factory=dict)
    change: Span | None = None  # another language begins or ends between these times


@dataclass(frozen=True)
class Decoded:
    window: Window
    hypothesis: TimedHypothesis
    tokenizer: Tokenizer
    language: str | None = None  # that is spoken
    guess: LanguageGuess = field(default_factory=LanguageGuess)
    is_language_known: bool = False  # it was asked for, or heard in the audio, and not just read from this text
    unbiased: Sequence[str] = ()  # its words as they are decoded without hotwords, whose punctuation holds
    # Left by the checks:
    are_repeats_counted: bool = False
    skipped: Sequence[Span] = ()  # speech before or after its words, which they must not reach into

    @property
    def no_speech(self) -> float:
        return self.window.no_speech if self.guess.no_speech is None else self.guess.no_speech

    @cached_property
    def pieces(self) -> list[bytes]:
        return list(map(self.tokenizer.piece, self.hypothesis.tokens))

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

    @cached_property
    def sentences(self) -> list[list[WordTokens]]:
        words, peaks = self.words, self.hypothesis.times.peaks
        cuts = [
            place
            for place, (word, following) in enumerate(pairwise(words), start=1)
            if ends_sentence(word.text) or peaks[following.first] - peaks[word.spoken_end - 1] > SENTENCE_GAP
        ]
        return [words[first:last] for first, last in pairwise([0, *cuts, len(words)])] if words else []

    def confidence(self, words: Sequence[WordTokens]) -> float:
        """The mean log-probability of those neighbouring words' tokens."""
        scores = self.hypothesis.scores[words[0].first : words[-1].end]
        return sum(scores) / len(scores)

    def keeping(self, places: Sequence[int]) -> "Decoded":
        """With only the tokens at those places."""
        return replace(self, hypothesis=self.hypothesis.keeping(places))
