"""Aligns the words of a reference text (`written`) with those of a hypothesis (`heard`)."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from itertools import accumulate, pairwise
from typing import NamedTuple

import jiwer

from asr.text.normalise import fold

_LAST_STAGE = 2  # the stages: long runs by edit distance, long runs by difflib, any runs by edit distance

_MIN_ANCHOR_WORDS = 3  # so many equal words in a row do not match by chance
# A mismatch is a passage that only one side has, if its sides differ by more than another spelling could explain.
_MIN_EXTRA_WORDS = 3  # on the longer side
_MAX_LENGTH_RATIO = 2  # longer side to shorter, both in words and in letters
_RATIO_SLACK_WORDS = 3  # allowed beyond that ratio, since many words can spell one number
_LETTERS_PER_DIGIT = 5  # about the length of a digit that is spelled out
_MIN_UNSPOKEN_WORDS = 50  # beyond that ratio, for a text to count as a book of which a part is read
_PASSAGE_POSITIONS = 20  # about so many are tried for a passage, since each costs a pass over the words


class Pair(NamedTuple):
    """Ranges of the two lists of words. An equal pair is one word of each."""

    written: range
    heard: range
    is_equal: bool = False


def pair_up(written: Sequence[str], heard: Sequence[str]) -> list[Pair]:
    """Pairs that cover both lists, in order."""
    keys = [[fold(word).replace(" ", "") or "." for word in words] for words in (written, heard)]
    return list(_align(keys[0], keys[1], range(len(written)), range(len(heard)), 0))


def spoken_part(written: Sequence[str], heard: Sequence[str]) -> range | None:
    """Roughly where in a far longer text, such as a book, the heard words are."""
    if len(written) < _MAX_LENGTH_RATIO * len(heard) + _MIN_UNSPOKEN_WORDS:
        return None
    ours, theirs = (_runs([fold(word) for word in words]) for words in (written, heard))
    places = {run: place for place, run in theirs}
    anchors = [(place, places[run]) for place, run in ours if run in places]
    starts, reach = [place for place, _ in anchors], _MAX_LENGTH_RATIO * len(heard)
    ends = [bisect_left(starts, start + reach) for start in starts]
    if not anchors:
        return None
    best = max(range(len(anchors)), key=lambda index: ends[index] - index)
    offsets = sorted(place - other for place, other in anchors[best : ends[best]])
    low, high = offsets[len(offsets) // 10], offsets[-1 - len(offsets) // 10]  # common phrases match by chance
    slack = _MIN_UNSPOKEN_WORDS + len(heard) // 10
    return range(max(0, low - slack), min(len(written), high + len(heard) + slack))


def _runs(words: Sequence[str]) -> Iterator[tuple[int, tuple[str, ...]]]:
    return enumerate(zip(*(words[first:] for first in range(_MIN_ANCHOR_WORDS + 1)), strict=False))


def likeness(a: str, b: str) -> float:
    return SequenceMatcher(None, fold(a).replace(" ", ""), fold(b).replace(" ", ""), autojunk=False).ratio()


def shares_heard(written: Sequence[str], heard: str) -> list[float]:
    """For each written word, the share of its letters that `heard` has in the same order, whatever its spaces."""
    *words, theirs = (fold(text).replace(" ", "") for text in (*written, heard))
    blocks = SequenceMatcher(None, "".join(words), theirs, autojunk=False).get_matching_blocks()
    found = [first + offset for first, _, size in blocks for offset in range(size)]
    return [
        (bisect_left(found, end) - bisect_left(found, start)) / (end - start) if end > start else 1.0
        for start, end in pairwise(accumulate(map(len, words), initial=0))
    ]


def _equal_runs(a: list[str], b: list[str], stage: int) -> list[tuple[int, int, int]]:
    """(start in `a`, start in `b`, length) of each run of equal words.

    Long runs are anchored first, or common words would be scattered over a passage that only one side has. Edit
    distance finds most runs at any length, but takes two such passages for one long substitution.
    """
    if stage == 1:
        runs = [(i, j, size) for i, j, size in SequenceMatcher(None, a, b).get_matching_blocks()]
    else:
        chunks = [each for each in jiwer.process_words(" ".join(a), " ".join(b)).alignments[0] if each.type == "equal"]
        runs = [(each.ref_start_idx, each.hyp_start_idx, each.ref_end_idx - each.ref_start_idx) for each in chunks]
    return [run for run in runs if run[2] >= _MIN_ANCHOR_WORDS or stage == _LAST_STAGE]


def _align(a: list[str], b: list[str], written: range, heard: range, stage: int) -> Iterator[Pair]:
    parts = a[written.start : written.stop], b[heard.start : heard.stop]
    runs = [(written[i], heard[j], size) for i, j, size in _equal_runs(*parts, stage)] if written and heard else []
    ends = [(written.start, heard.start, 0), *runs, (written.stop, heard.stop, 0)]
    for (i, j, _), (next_i, next_j, _) in pairwise(ends):
        while i < next_i and j < next_j and a[i] == b[j]:
            yield Pair(range(i, i + 1), range(j, j + 1), True)
            i, j = i + 1, j + 1
        suffix = 0
        while min(next_i - i, next_j - j) > suffix and a[next_i - suffix - 1] == b[next_j - suffix - 1]:
            suffix += 1
        left, right = range(i, next_i - suffix), range(j, next_j - suffix)
        # By their letters too: many words can spell one number, or one word with hyphens.
        shorter, longer = sorted((_letter_count(a[left.start : left.stop]), _letter_count(b[right.start : right.stop])))
        if stage and left and right and is_uneven(left, right) and longer > _MAX_LENGTH_RATIO * shorter:
            yield from _align_around_passage(a, b, left, right)
        elif left and right and stage < _LAST_STAGE:
            yield from _align(a, b, left, right, stage + 1)
        elif left or right:
            yield Pair(left, right)
        for back in range(suffix, 0, -1):
            yield Pair(range(next_i - back, next_i - back + 1), range(next_j - back, next_j - back + 1), True)


def _letter_count(words: list[str]) -> int:
    return sum(_LETTERS_PER_DIGIT if character.isdigit() else 1 for word in words for character in word)


def is_uneven(written: range, heard: range) -> bool:
    shorter, longer = sorted((len(written), len(heard)))
    max_words = _MAX_LENGTH_RATIO * shorter + _RATIO_SLACK_WORDS * (shorter > 0)
    return longer - shorter >= _MIN_EXTRA_WORDS and longer > max_words


def _align_around_passage(a: list[str], b: list[str], written: range, heard: range) -> Iterator[Pair]:
    """The few words of the shorter side go to the two ends of the passage, wherever they are spelled most alike."""
    count = min(len(written), len(heard))

    def ends(before: int) -> list[Pair]:
        after = count - before
        pairs = written[:before], heard[:before], written[len(written) - after :], heard[len(heard) - after :]
        return [Pair(*pairs[:2]), Pair(*pairs[2:])]

    def similarity(before: int) -> float:
        return sum(likeness(a[i], b[j]) for pair in ends(before) for i, j in zip(*pair[:2], strict=True))

    first, last = ends(max(range(0, count + 1, 1 + count // _PASSAGE_POSITIONS), key=similarity))
    passage = Pair(range(first.written.stop, last.written.start), range(first.heard.stop, last.heard.start))
    yield from _align(a, b, first.written, first.heard, _LAST_STAGE)
    yield passage
    yield from _align(a, b, last.written, last.heard, _LAST_STAGE)
