"""Cuts timed words into subtitle cues. Imports no torch."""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple

from asr.errors import UsageError
from asr.text.punctuation import ends_clause, ends_sentence
from asr.transcribe.transcript import Transcript, Word

_LONGEST_LEAD = 0.5  # how early a cue may appear, when there is no room to hold it after its words
_EMPTY_SCREEN = 1.0  # a pause after which the next words would show too soon


@dataclass(frozen=True)
class CueLimits:
    line_width: int = 42
    lines: int = 2
    reading_speed: float = 17.0  # characters a second
    min_seconds: float = 5 / 6
    max_seconds: float = 7.0

    def __post_init__(self) -> None:
        if not (10 <= self.line_width <= 200 and 1 <= self.lines <= 4):
            raise UsageError("a subtitle has 1 to 4 lines, of 10 to 200 characters")
        if not 1 <= self.reading_speed <= 1000:
            raise UsageError("the reading speed must be from 1 to 1000 characters a second")
        if not 0 <= self.min_seconds <= self.max_seconds <= 60 or self.max_seconds < 0.1:
            raise UsageError("a cue's longest time must be from 0.1 to 60 s, and no less than its shortest")

    def seconds_to_read(self, characters: int) -> float:
        return max(self.min_seconds, characters / self.reading_speed)


class Cue(NamedTuple):
    start: int  # milliseconds
    end: int
    lines: list[str]


def make_cues(transcript: Transcript, limits: CueLimits) -> list[Cue]:
    """In order. Only cues of different channels can overlap, as their speakers did."""
    cues = list[Cue]()
    for channel in dict.fromkeys(segment.channel for segment in transcript.segments):
        label = "" if channel is None else f"[{channel}] "
        narrower = limits.line_width - len(label)
        segments = [segment for segment in transcript.segments if segment.channel == channel]
        words = [piece for segment in segments for word in segment.words for piece in _fitted(word, narrower)]
        groups = [words[first:last] for first, last in pairwise(_cuts(words, limits, narrower, transcript.duration))]
        texts = [_wrapped(group, narrower) for group in groups]
        texts = [[label + lines[0], *lines[1:]] for lines in texts]
        cues += _timed(groups, texts, limits, transcript.duration)
    return sorted(cues, key=lambda cue: cue.start)


def _fitted(word: Word, width: int) -> Iterator[Word]:
    """With plain spaces, and in pieces if it is longer than a line."""
    pieces = re.findall(rf" ?\S{{1,{width}}}", re.sub(r"\s+", " ", word.word))
    share = (word.end - word.start) / max(len(pieces), 1)
    for index, piece in enumerate(pieces):
        yield replace(word, word=piece, start=word.start + index * share, end=word.start + (index + 1) * share)


def _cuts(words: Sequence[Word], limits: CueLimits, width: int, duration: float) -> list[int]:
    """The cheapest way to cut, by dynamic programming: the index of each cue's first word, and then the end."""
    costs, origins = [0.0] + [math.inf] * len(words), [0] * (len(words) + 1)
    starts = [*(word.start for word in words), duration]
    for first in range(len(words)):
        lines, column, characters, inside = 1, 0, 0, 0.0
        for last in range(first, len(words)):
            word, size = words[last], len(words[last].word.lstrip())
            if column and column + len(word.word) > width:
                lines, column = lines + 1, 0
            column += len(word.word) if column else size
            characters += len(word.word) if characters else size
            if last > first and (lines > limits.lines or word.end - starts[first] > limits.max_seconds):
                break
            room, pause = max(starts[last + 1] - starts[first], 0.1), starts[last + 1] - word.end
            hurry = 4 * max(0.0, characters / limits.reading_speed / room - 1) + 20 * (room < limits.min_seconds + 1e-3)
            emptiness = (1 - characters / (limits.lines * width)) ** 2
            cost = costs[first] + 0.5 + emptiness + hurry + inside + _break_cost(word, pause)
            if cost < costs[last + 1]:
                costs[last + 1], origins[last + 1] = cost, first
            inside += 2.5 * ends_sentence(word.word) + 10 * pause * (pause > _EMPTY_SCREEN)
    cuts = [len(words)]
    while cuts[-1]:
        cuts.append(origins[cuts[-1]])
    return cuts[::-1]


def _break_cost(word: Word, pause: float) -> float:
    if ends_sentence(word.word):
        return 0.0
    # The short words of most languages lean on the word after them.
    by_text = 1.0 if ends_clause(word.word) else 4.0 + 2 * (len(word.word.strip()) <= 3)
    return by_text * max(0.1, 1 - 2 * pause)


def _wrapped(words: Sequence[Word], width: int) -> list[str]:
    """In as few lines as fit, of like lengths, and broken after punctuation where that is near."""
    best = {0: (0, 0.0, list[str]())}  # for so many words: lines, cost, and their text
    for last in range(1, len(words) + 1):
        pause = words[last].start - words[last - 1].end if last < len(words) else 0.0
        texts = {first: "".join(word.word for word in words[first:last]).strip() for first in best}
        best[last] = min(
            (count + 1, cost + 40 * (len(text) / width) ** 2 + _break_cost(words[last - 1], pause), [*lines, text])
            for first, (count, cost, lines) in best.items()
            if len(text := texts[first]) <= width
        )
    return best[len(words)][2]


def _timed(groups: list[list[Word]], texts: list[list[str]], limits: CueLimits, duration: float) -> Iterator[Cue]:
    """A cue that needs more time is held into the pause after it, and failing that shown a little early."""
    previous, longest = 0, math.floor(limits.max_seconds * 1000)
    bounds = [*(round(group[0].start * 1000) for group in groups[1:]), math.floor(duration * 1000)]
    for group, lines, bound in zip(groups, texts, bounds, strict=False):
        needed = min(longest, math.ceil(1000 * limits.seconds_to_read(len(" ".join(lines)))))
        start = max(previous, round(group[0].start * 1000))
        end = min(max(round(group[-1].end * 1000), start + needed), start + longest, bound)
        start = min(start, max(end - needed, start - round(1000 * _LONGEST_LEAD), previous))
        previous = max(end, start + 1)
        yield Cue(start, previous, lines)
