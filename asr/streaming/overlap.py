"""Finds the committed words in a new hypothesis, for a model that takes no prefix and so decodes them again."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from asr.text.normalise import fold
from asr.transcribe.transcript import Word


@dataclass(frozen=True)
class OverlapConfig:
    # Seconds. Near the end of its audio a transducer gives words up to this early, which is several short ones. So the
    # spelling decides, and the square of a shift in time, in these units, counts as so many wrong letters.
    drift: float = 0.5


def count_repeated(committed: Sequence[Word], decoded: Sequence[Word], config: OverlapConfig = OverlapConfig()) -> int:
    """How many of the first `decoded` words say again what is `committed`. Either may begin earlier than the other."""
    if not committed:
        return 0
    spellings, end = [_letters(word) for word in decoded], committed[-1].end
    edits = _edits_by_end("".join(map(_letters, committed)), "".join(spellings))
    # For each count: how far the last repeated word ends after the committed ones, or the first new one begins before.
    late, early = [0.0, *(word.end - end for word in decoded)], [*(end - word.start for word in decoded), 0.0]
    shifts = np.maximum(late, early).clip(min=0) / config.drift
    return int(np.argmin(edits[np.cumsum([0, *map(len, spellings)])] + shifts**2))


def _letters(word: Word) -> str:
    return fold(word.word).replace(" ", "")


def _edits_by_end(pattern: str, text: str) -> np.ndarray:
    """[len(text) + 1]: the edit distance from `pattern` to the best stretch of `text` that ends at each place."""
    letters, places = np.array([*map(ord, text)], int), np.arange(len(text) + 1)
    row = np.zeros(len(text) + 1, int)
    for letter in pattern:
        row = np.append(row[0] + 1, np.minimum(row[1:] + 1, row[:-1] + (letters != ord(letter))))
        row = np.minimum.accumulate(row - places) + places  # insertions, as a running minimum
    return row
