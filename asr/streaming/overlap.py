"""Finds the committed words in a new hypothesis, for a model that takes no prefix and so decodes them again."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from asr.text.normalise import fold
from asr.transcribe.transcript import Word


@dataclass(frozen=True)
class OverlapConfig:
    # Times move by a frame or two from one decode to the next, which is a whole short word, and spellings change too.
    # So both count: a second on the wrong side of the last committed word's end costs as much as so many letters.
    letters_per_second: float = 10.0


def count_repeated(committed: Sequence[Word], decoded: Sequence[Word], config: OverlapConfig = OverlapConfig()) -> int:
    """How many of the first `decoded` words say again what is `committed`. Either may begin earlier than the other."""
    if not committed:
        return 0
    spellings, end = [_letters(word) for word in decoded], committed[-1].end
    edits = _edits_by_end("".join(map(_letters, committed)), "".join(spellings))
    late, early = [max(0.0, word.end - max(word.start, end)) for word in decoded], [
        max(0.0, min(word.end, end) - word.start) for word in decoded
    ]
    misplaced = np.cumsum([sum(early), *np.subtract(late, early)])  # seconds, for each count
    return int(np.argmin(edits[np.cumsum([0, *map(len, spellings)])] + config.letters_per_second * misplaced))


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
