"""When a word of a live hypothesis is safe to commit."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import takewhile, zip_longest

from asr.text.normalise import fold
from asr.transcribe.transcript import Word


@dataclass(frozen=True)
class CommitConfig:
    margin: float = 0.4  # seconds after a word; nearer the end of the audio it may be cut short
    sure: float = 0.0
    max_wait: float = 1.5


def count_safe(words: Sequence[Word], before: Sequence[Word], now: float, config: CommitConfig) -> int:
    def is_safe(pair):
        word, earlier = pair
        if word is None:
            return False
        age = now - word.end
        agrees = earlier is not None and fold(earlier.word) == fold(word.word)
        return age >= config.margin and (word.probability >= config.sure or agrees or age >= config.max_wait)

    return len(list(takewhile(is_safe, zip_longest(words[:-1], before))))
