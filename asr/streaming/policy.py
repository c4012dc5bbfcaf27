"""Which words of a live hypothesis are safe to commit.

A sure word needs only some audio after it (AlignAtt, Papi et al., 2023). A doubtful one also waits until two steps
agree on it (LocalAgreement, Liu et al., 2020), so that only hard speech pays for that with latency.
"""

from collections.abc import Sequence

from asr.text.normalise import fold
from asr.transcript import Word

MARGIN = 0.4  # seconds after a word; nearer the end of the audio it may be cut short
SURE = 0.8  # probability; most words that the next step would change are below it
MAX_WAIT = 2.0  # seconds after a word; later audio no longer settles a doubt


def count_safe(words: Sequence[Word], previous: Sequence[Word], now: float, has_paused: bool) -> int:
    """How many of the first `words`. `previous` is what the step before left uncommitted."""
    for index, word in enumerate(words):
        age = now - word.end
        # The last word may be cut short, and its punctuation is a guess.
        is_whole = has_paused or (age >= MARGIN and index + 1 < len(words))
        is_agreed = index < len(previous) and fold(previous[index].word) == fold(word.word)
        if not (is_whole and (word.probability >= SURE or is_agreed or age >= MAX_WAIT)):
            return index
    return len(words)
