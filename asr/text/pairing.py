"""Pairs the words of a written text with the words that a model heard."""

import html
import re
import unicodedata
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from itertools import pairwise
from typing import NamedTuple

import jiwer

from asr.errors import UsageError
from asr.text.normalise import fold, scoring_words

MAX_CHARACTERS = 10_000_000  # about 200 hours of speech
_SOLID_RUN = 3  # so many equal words in a row do not match by chance
_LAST_STAGE = 2
_LETTERS_TO_A_DIGIT = 5
_UNEVEN = 3  # one side has this many more words than a different spelling could explain
_BEFORE_OPENING = re.compile(r"(?<=[，。、；：！？」』）”])(?=[「『（《“])")
_TIMING_LINE = re.compile(r"(\d+:)?\d\d:\d\d[.,]\d+ *--> *(\d+:)?\d\d:\d\d[.,]\d+")


class Written(NamedTuple):
    text: str  # with its leading space, if it has one
    line: int


class Pair(NamedTuple):
    """Ranges of the two lists of words. An equal pair is one word of each."""

    written: range
    heard: range
    is_equal: bool = False


def written_words(text: str) -> list[Written]:
    """Split as a transcript is. Of a subtitle file, only the cues' text counts."""
    if len(text) > MAX_CHARACTERS:
        raise UsageError(f"the text is over the limit of {MAX_CHARACTERS:,} characters")
    lines = text.replace("\ufeff", "").replace("\r\n", "\n").replace("\r", "\n").split("\n")
    words = [Written(word, number) for number, line in _spoken_lines(lines) for word in split_line(line)]
    if not words:
        raise UsageError("the text has no words")
    return words


def split_line(line: str) -> list[str]:
    """At spaces, and at each character of a script without them. Punctuation is no word of its own."""
    words = list[str]()
    for spaced in line.split():
        units = (part for whole in scoring_words(spaced) for part in _BEFORE_OPENING.split(whole))
        for place, unit in enumerate(units):
            is_mark = not fold(unit) and unicodedata.category(unit[0]) not in ("Ps", "Pi")
            if words and (is_mark or not fold(words[-1])):
                words[-1] += unit if place else f" {unit}"
            else:
                words.append(unit if place else f" {unit}")
    return words


def pair_up(written: Sequence[str], heard: Sequence[str]) -> list[Pair]:
    """Pairs that cover both lists, in order."""
    keys = [[fold(word).replace(" ", "") or "." for word in words] for words in (written, heard)]
    return list(_paired(keys[0], keys[1], range(len(written)), range(len(heard)), 0))


def likeness(a: str, b: str) -> float:
    return SequenceMatcher(None, fold(a).replace(" ", ""), fold(b).replace(" ", ""), autojunk=False).ratio()


def _spoken_lines(lines: list[str]) -> Iterator[tuple[int, str]]:
    if not any(_TIMING_LINE.match(line.strip()) for line in lines[:50]):
        yield from enumerate(lines, start=1)
        return
    is_in_cue = False
    for number, (line, following) in enumerate(pairwise([*lines, ""]), start=1):
        if _TIMING_LINE.match(line.strip()) or not line:
            is_in_cue = bool(line)
        elif is_in_cue and not (line.strip().isdigit() and _TIMING_LINE.match(following.strip())):
            yield number, html.unescape(re.sub(r"</?[a-z\d][^<>]*>|\{\\[^{}]*\}|\u2060", "", line))


def _equal_runs(a: list[str], b: list[str], stage: int) -> list[tuple[int, int, int]]:
    """Where in each list, and how long. Solid runs come first, or common words would be scattered over a passage that
    only one side has. Edit distance finds most at any length, but takes two such passages for one long misspelling."""
    if stage == 1:
        runs = [(i, j, size) for i, j, size in SequenceMatcher(None, a, b).get_matching_blocks()]
    else:
        chunks = [each for each in jiwer.process_words(" ".join(a), " ".join(b)).alignments[0] if each.type == "equal"]
        runs = [(each.ref_start_idx, each.hyp_start_idx, each.ref_end_idx - each.ref_start_idx) for each in chunks]
    return [run for run in runs if run[2] >= _SOLID_RUN or stage == _LAST_STAGE]


def _paired(a: list[str], b: list[str], written: range, heard: range, stage: int) -> Iterator[Pair]:
    parts = a[written.start : written.stop], b[heard.start : heard.stop]
    runs = [(written[i], heard[j], size) for i, j, size in _equal_runs(*parts, stage)] if written and heard else []
    ends = [(written.start, heard.start, 0), *runs, (written.stop, heard.stop, 0)]
    for (i, j, _), (next_i, next_j, _) in pairwise(ends):
        while i < next_i and j < next_j and a[i] == b[j]:
            yield Pair(range(i, i + 1), range(j, j + 1), True)
            i, j = i + 1, j + 1
        shared = 0
        while min(next_i - i, next_j - j) > shared and a[next_i - shared - 1] == b[next_j - shared - 1]:
            shared += 1
        left, right = range(i, next_i - shared), range(j, next_j - shared)
        # By their letters too: many words can spell one number, or one word with hyphens.
        shorter, longer = sorted((_size(a[left.start : left.stop]), _size(b[right.start : right.stop])))
        if stage and left and right and is_uneven(left, right) and longer > 2 * shorter:
            yield from _around_passage(a, b, left, right)
        elif left and right and stage < _LAST_STAGE:
            yield from _paired(a, b, left, right, stage + 1)
        elif left or right:
            yield Pair(left, right)
        for back in range(shared, 0, -1):
            yield Pair(range(next_i - back, next_i - back + 1), range(next_j - back, next_j - back + 1), True)


def _size(words: list[str]) -> int:
    return sum(_LETTERS_TO_A_DIGIT if character.isdigit() else 1 for word in words for character in word)


def is_uneven(written: range, heard: range) -> bool:
    shorter, longer = sorted((len(written), len(heard)))
    return longer - shorter >= _UNEVEN and longer > 2 * shorter + 3 * (shorter > 0)


def _around_passage(a: list[str], b: list[str], written: range, heard: range) -> Iterator[Pair]:
    """The few words of the shorter side go to the two ends of the passage, wherever they are spelled most alike."""
    count = min(len(written), len(heard))

    def ends(before: int) -> list[Pair]:
        after = count - before
        pairs = written[:before], heard[:before], written[len(written) - after :], heard[len(heard) - after :]
        return [Pair(*pairs[:2]), Pair(*pairs[2:])]

    def merit(before: int) -> float:
        return sum(likeness(a[i], b[j]) for pair in ends(before) for i, j in zip(*pair[:2], strict=True))

    first, last = ends(max(range(0, count + 1, 1 + count // 20), key=merit))
    passage = Pair(range(first.written.stop, last.written.start), range(first.heard.stop, last.heard.start))
    yield from _paired(a, b, first.written, first.heard, _LAST_STAGE)
    yield passage
    yield from _paired(a, b, last.written, last.heard, _LAST_STAGE)
