"""Gives each word to one of the voices, by Viterbi search, so that a speaker changes only between two words."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from asr.speakers.phrases import Embedded, Floats, TimedWord
from asr.text.punctuation import ends_clause, ends_sentence


@dataclass(frozen=True)
class TurnConfig:
    """A word scores its cosine with a voice, times its seconds. Costs are in the same unit."""

    word_share: float = 0.5  # of that cosine, from the word's own frames; the rest is its phrase's, which is steadier
    seconds: tuple[float, float] = (0.2, 0.6)  # the least and the most that a word counts for
    change_cost: float = 0.1  # in running speech
    clause_factor: float = 0.6  # on that cost, after a comma
    sentence_factor: float = 0.15  # after a sentence, so that even a lone "yes" can go to another voice
    halving_pause: float = 0.3  # seconds of pause that halve the cost


_CONFIG = TurnConfig()


def assign_words(
    words: Sequence[TimedWord], phrases: Sequence[Embedded], voices: Floats, config: TurnConfig = _CONFIG
) -> list[int]:
    """The row of `voices` for each word. The `phrases` cover the words, in order."""
    share = config.word_share
    scores = np.concatenate([(share * each.words + (1 - share) * each.phrase) @ voices.T for each in phrases])
    scores *= np.clip([word.end - word.start for word in words], *config.seconds)[:, None]
    totals, own, origins = scores[0], np.arange(len(voices)), []
    for (word, following), score in zip(pairwise(words), scores[1:], strict=True):
        changed = totals.max() - _change_cost(word, following, config)
        origins.append(np.where(totals >= changed, own, totals.argmax()))
        totals = np.maximum(totals, changed) - changed + score
    path = [int(totals.argmax())]
    for origin in reversed(origins):
        path.append(int(origin[path[-1]]))
    return path[::-1]


def _change_cost(word: TimedWord, following: TimedWord, config: TurnConfig) -> float:
    factor = config.sentence_factor if ends_sentence(word.word) else config.clause_factor ** ends_clause(word.word)
    return config.change_cost * factor / (1 + max(0.0, following.start - word.end) / config.halving_pause)
