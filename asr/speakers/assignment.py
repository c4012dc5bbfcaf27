"""Gives each word to one of the voices, by Viterbi search, so that a speaker changes only between two words."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from asr.speakers.phrases import Embedded, Floats, TimedWord
from asr.text.punctuation import ends_clause, ends_sentence

# A word scores its cosine with a voice, times its seconds. Costs are in the same unit.
_WORD_SHARE = 0.75  # of that cosine, from the word's own frames; the rest is its phrase's, which is steadier
_SECONDS = (0.2, 0.6)  # the least and the most that a word counts for
_CHANGE_COST = 0.1  # in running speech
_CLAUSE_FACTOR = 0.6  # on that cost, after a comma
_SENTENCE_FACTOR = 0.15  # after a sentence, so that even a lone "yes" can go to another voice
_HALVING_PAUSE = 0.3  # seconds of pause that halve the cost


def assign_words(words: Sequence[TimedWord], phrases: Sequence[Embedded], voices: Floats) -> list[int]:
    """The row of `voices` for each word. The `phrases` cover the words, in order."""
    share = _WORD_SHARE
    scores = np.concatenate([(share * each.words + (1 - share) * each.phrase) @ voices.T for each in phrases])
    scores *= np.clip([word.end - word.start for word in words], *_SECONDS)[:, None]
    totals, own, origins = scores[0], np.arange(len(voices)), []
    for (word, following), score in zip(pairwise(words), scores[1:], strict=True):
        changed = totals.max() - _change_cost(word, following)
        origins.append(np.where(totals >= changed, own, totals.argmax()))
        totals = np.maximum(totals, changed) - changed + score
    path = [int(totals.argmax())]
    for origin in reversed(origins):
        path.append(int(origin[path[-1]]))
    return path[::-1]


def _change_cost(word: TimedWord, following: TimedWord) -> float:
    factor = _SENTENCE_FACTOR if ends_sentence(word.word) else _CLAUSE_FACTOR ** ends_clause(word.word)
    return _CHANGE_COST * factor / (1 + max(0.0, following.start - word.end) / _HALVING_PAUSE)
