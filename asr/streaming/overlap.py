"""Matches a live hypothesis with earlier ones, for a model that takes no prefix and so decodes speech again."""

from collections.abc import Sequence

import numpy as np

from asr.text.normalise import fold
from asr.transcript import Word

# Seconds. Near the end of its audio a transducer gives words up to this early, which is several short ones. So the
# spelling decides, and the square of a shift in time, in these units, counts as so many wrong letters.
_DRIFT = 0.5
_MATCH_REWARD = 0.5  # for a letter that agrees, where a wrong one costs 1


def count_repeated(committed: Sequence[Word], decoded: Sequence[Word]) -> int:
    """How many of the first `decoded` words say again what is `committed`. Either may begin earlier than the other."""
    if not committed:
        return 0
    spellings, end = [_letters(word) for word in decoded], committed[-1].end
    costs = _costs_by_end("".join(map(_letters, committed)), "".join(spellings), _MATCH_REWARD)
    # For each count: how far the last repeated word ends after the committed ones, or the first new one begins before.
    late, early = [0.0, *(word.end - end for word in decoded)], [*(end - word.start for word in decoded), 0.0]
    shifts = np.maximum(late, early).clip(min=0) / _DRIFT
    return int(np.argmin(costs[np.cumsum([0, *map(len, spellings)])] + shifts**2))


def _letters(word: Word) -> str:
    return fold(word.word).replace(" ", "")


def _costs_by_end(pattern: str, text: str, reward: float) -> np.ndarray:
    """[len(text) + 1]: the cost of the best local alignment that ends with `pattern`, and at each place in `text`.

    It may begin anywhere in both, so a hypothesis that lacks the committed words gains nothing by chance letters.
    """
    letters, places = np.array([*map(ord, text)], int), np.arange(len(text) + 1)
    row = np.zeros(len(text) + 1)
    for letter in pattern:
        row = np.append(0, np.minimum(row[1:] + 1, row[:-1] + np.where(letters == ord(letter), -reward, 1)))
        row = np.minimum.accumulate(row.clip(max=0) - places) + places  # insertions, as a running minimum
    return row
