"""Cuts timed words into subtitle cues. Imports no torch."""

import math
import re
from bisect import bisect_right
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, groupby, pairwise
from typing import Any, NamedTuple

from asr.errors import UsageError
from asr.schema import parse
from asr.text.line_breaks import break_points
from asr.text.punctuation import ends_clause, ends_sentence
from asr.text.quantities import inside_quantities
from asr.transcript import Segment, Transcript, Word

# Cuts and line breaks minimise a sum of costs, in units where a wholly empty cue costs 1.
_MAX_LEAD = 0.5  # seconds that a cue may appear early, when there is no room to hold it after its words
_MIN_ROOM = 0.1  # seconds; a floor under a cue's time on screen, so that its reading speed is finite

_CUE_COST = 0.5  # for each cue, to favour fewer
_TOO_FAST_COST = 4.0  # for each 100% over the reading speed, which fast speech cannot always keep to
_TOO_SHORT_COST = 20.0  # for a cue with no room for its minimum time; outweighs any bad break
_INNER_SENTENCE_COST = 2.5  # for each sentence that ends inside a cue, so that cues end with sentences
_LONG_PAUSE = 1.0  # seconds; a cue that spans a longer one shows the next words too soon
_INNER_PAUSE_COST = 10.0  # for each second of such a pause

# A break is free after a sentence, and costs more the closer the words on its two sides belong together.
_CLAUSE_BREAK_COST = 1.0
_WORD_BREAK_COST = 4.0
_SHORT_WORD_COST = 2.0  # added, since the short words of most languages lean on the word after them
_MAX_SHORT_WORD = 3  # characters
_PAUSE_DISCOUNT = 2.0  # the fraction taken off for each second of pause, which is a natural break too
_MIN_BREAK_FRACTION = 0.1  # left after that discount, so that punctuation still decides between pauses

_LINE_BALANCE_COST = 40.0  # times each line's squared fill, whose sum is lowest for lines of like lengths


@dataclass(frozen=True)
class CueLimits:
    line_width: int = 42
    lines: int = 2
    reading_speed: float = 17.0  # characters a second
    min_seconds: float = 5 / 6
    max_seconds: float = 7.0
    words: int | None = None  # in a cue
    keep_lines: bool = False  # each segment is one cue, however long

    def __post_init__(self) -> None:
        if not (10 <= self.line_width <= 1000 and 1 <= self.lines <= 10):
            raise UsageError("a subtitle has 1 to 10 lines, of 10 to 1000 characters")
        if self.words is not None and self.words < 1:
            raise UsageError("a subtitle has at least one word")
        if not 1 <= self.reading_speed <= 1000:
            raise UsageError("the reading speed must be from 1 to 1000 characters a second")
        if not 0 <= self.min_seconds <= self.max_seconds <= 60 or self.max_seconds < 0.1:
            raise UsageError("a cue's longest time must be from 0.1 to 60 s, and no less than its shortest")

    def seconds_to_read(self, characters: int) -> float:
        return max(self.min_seconds, characters / self.reading_speed)


# The names of the flags and of the Python options.
CUE_OPTIONS = {
    "max_line_width": "line_width",
    "max_line_count": "lines",
    "max_reading_speed": "reading_speed",
    "min_cue_seconds": "min_seconds",
    "max_cue_seconds": "max_seconds",
    "max_words_per_line": "words",
    "keep_lines": "keep_lines",
}


def cue_limits_from(options: Mapping[str, Any]) -> CueLimits:
    given = {field: options[name] for name, field in CUE_OPTIONS.items() if options.get(name) is not None}
    try:
        return parse(CueLimits, given)
    except UsageError as error:
        raise UsageError(str(error).replace("_", " ")) from error


class Cue(NamedTuple):
    start: int  # milliseconds
    end: int
    lines: list[str]
    words: Sequence[Word] = ()
    speaker: str | None = None  # only in a transcript that has several


class _Draft(NamedTuple):
    """A cue's words, before it has lines and times."""

    phrases: list[list[Word]]  # no break falls inside one
    speaker: str | None
    margin: str
    lane: int

    @property
    def start(self) -> float:
        return self.phrases[0][0].start


def make_cues(
    transcript: Transcript, limits: CueLimits, names_in_text: bool = True, paragraph_starts: Sequence[int] = ()
) -> list[Cue]:
    """In order, each of one speaker, who is named where that changes. Cues overlap only where the speech does."""
    places = {id(each): number for number, each in enumerate(transcript.segments)}

    def turn_of(segment: Segment) -> Hashable:
        place = places[id(segment)]
        return place if limits.keep_lines else (segment.speaker, bisect_right(paragraph_starts, place))

    lanes = _lanes(transcript.segments)
    has_several = len({segment.speaker for lane in lanes for segment in lane}) > 1
    is_named, drafts = has_several and names_in_text, list[_Draft]()
    for number, lane in enumerate(lanes):
        margin = "" if lane[0].channel is None or transcript.speakers else f"[{lane[0].channel}] "
        width = limits.line_width - len(margin)
        turns = [list(turn) for _, turn in groupby(lane, turn_of)]
        for turn, bound in zip(turns, [*(turn[0].start for turn in turns[1:]), transcript.duration], strict=False):
            words = [piece for segment in turn for word in _unbreakable(segment) for piece in _fit_word(word, width)]
            speaker = turn[0].speaker if has_several else None
            indent = len(f"{speaker}:") if speaker and is_named else 0
            phrases = _phrases(words, limits, width - indent - bool(indent))
            # Another lane may break in anywhere, and then the name comes again.
            indents = [indent * (not place or len(lanes) > 1) for place in range(len(phrases))]
            cuts = [0, len(phrases)] if limits.keep_lines else _best_cuts(phrases, limits, width, bound, indents)
            drafts += [_Draft(phrases[start:end], speaker, margin, number) for start, end in pairwise(cuts)]
    drafts.sort(key=lambda draft: draft.start)
    before = [None, *(draft.speaker for draft in drafts)]
    cues = [
        _laid_out(draft, limits.line_width, is_named and draft.speaker != speaker)
        for draft, speaker in zip(drafts, before, strict=False)
    ]
    return list(_time_cues(cues, [draft.lane for draft in drafts], limits, transcript.duration))


def _lanes(segments: Sequence[Segment]) -> list[list[Segment]]:
    """Runs of segments that follow each other: one for each channel, and more where a channel's own overlap."""
    lanes = list[list[Segment]]()
    for segment in (each for each in segments if each.words):
        for lane in lanes:
            if lane[-1].channel == segment.channel and lane[-1].words[-1].start <= segment.words[0].start:
                lane.append(segment)
                break
        else:
            lanes.append([segment])
    return lanes


def _phrases(words: Sequence[Word], limits: CueLimits, width: int) -> list[list[Word]]:
    """Each word by itself, but a number with its unit as one, as far as the limits allow."""
    inside, phrases = inside_quantities("".join(word.word for word in words)), list[list[Word]]()
    for word, offset in zip(words, accumulate((len(word.word) for word in words), initial=0), strict=False):
        if offset in inside and word.start - phrases[-1][-1].end <= _LONG_PAUSE:
            whole = _joined([*phrases[-1], word])
            is_short = len(whole.word.lstrip()) <= width and whole.end - whole.start <= limits.max_seconds
            if is_short and len(phrases[-1]) != limits.words:
                phrases[-1].append(word)
                continue
        phrases.append([word])
    return phrases


def _joined(phrase: Sequence[Word]) -> Word:
    return Word("".join(word.word for word in phrase), phrase[0].start, phrase[-1].end, 1.0)


def _laid_out(draft: _Draft, line_width: int, is_named: bool) -> Cue:
    width, (first, *others) = line_width - len(draft.margin), map(_joined, draft.phrases)
    name = _fit_word(Word(f"{draft.speaker}:", 0, 0, 1), width) if is_named and draft.speaker else ()
    lines = _wrap([*name, replace(first, word=f" {first.word.lstrip()}"), *others], width)
    words = [word for phrase in draft.phrases for word in phrase]
    return Cue(0, 0, [draft.margin + lines[0], *lines[1:]], words, draft.speaker)


def _unbreakable(segment: Segment) -> Iterator[Word]:
    """Without spaces, a model's words are tokens, which begin and end anywhere. These run from break to break."""
    text = "".join(word.word for word in segment.words)
    if (points := break_points(text, segment.language)) is None:
        yield from segment.words
        return
    offsets = [0, *accumulate(len(word.word) for word in segment.words)]

    def time(offset: int, side: int) -> float:
        index = bisect_right(offsets, offset - side) - 1
        word = segment.words[index]
        return word.start + (word.end - word.start) * (offset - offsets[index]) / len(word.word)

    for first, last in pairwise(sorted({0, *points, len(text)})):
        yield Word(text[first:last], time(first, 0), time(last, 1), 1.0)


def _fit_word(word: Word, width: int) -> Iterator[Word]:
    """With plain spaces, and in pieces if it is longer than a line."""
    pieces = re.findall(rf" ?\S{{1,{width}}}", re.sub(r"\s+", " ", word.word))
    share = (word.end - word.start) / max(len(pieces), 1)
    for index, piece in enumerate(pieces):
        yield replace(word, word=piece, start=word.start + index * share, end=word.start + (index + 1) * share)


def _best_cuts(
    phrases: Sequence[Sequence[Word]], limits: CueLimits, width: int, bound: float, indents: Sequence[int]
) -> list[int]:
    """The cheapest way to cut, by dynamic programming: the index of each cue's first phrase, and then the end."""
    words, counts = list(map(_joined, phrases)), [0, *accumulate(map(len, phrases))]
    costs, backpointers = [0.0] + [math.inf] * len(words), [0] * (len(words) + 1)
    starts = [*(word.start for word in words), bound]
    for first in range(len(words)):
        lines, column, characters, inner_cost = 1, indents[first], indents[first], 0.0
        for last in range(first, len(words)):
            word, size = words[last], len(words[last].word.lstrip())
            spaced = len(word.word) if last > first else size + 1
            if column and column + spaced > width:
                lines, column = lines + 1, 0
            column += spaced if column else size
            characters += len(word.word) if characters else size
            is_full = lines > limits.lines or counts[last + 1] - counts[first] > (limits.words or math.inf)
            if last > first and (is_full or word.end - starts[first] > limits.max_seconds):
                break
            room, pause = max(starts[last + 1] - starts[first], _MIN_ROOM), starts[last + 1] - word.end
            too_fast = _TOO_FAST_COST * max(0.0, characters / limits.reading_speed / room - 1)
            time_cost = too_fast + _TOO_SHORT_COST * (room < limits.min_seconds + 1e-3)
            emptiness = (1 - characters / (limits.lines * width)) ** 2
            cost = costs[first] + _CUE_COST + emptiness + time_cost + inner_cost + _break_cost(word, pause)
            if cost < costs[last + 1]:
                costs[last + 1], backpointers[last + 1] = cost, first
            pause_cost = _INNER_PAUSE_COST * pause * (pause > _LONG_PAUSE)
            inner_cost += _INNER_SENTENCE_COST * ends_sentence(word.word) + pause_cost
    cuts = [len(words)]
    while cuts[-1]:
        cuts.append(backpointers[cuts[-1]])
    return cuts[::-1]


def _break_cost(word: Word, pause: float) -> float:
    if ends_sentence(word.word):
        return 0.0
    if ends_clause(word.word):
        cost = _CLAUSE_BREAK_COST
    else:
        cost = _WORD_BREAK_COST + _SHORT_WORD_COST * (len(word.word.strip()) <= _MAX_SHORT_WORD)
    return cost * max(_MIN_BREAK_FRACTION, 1 - _PAUSE_DISCOUNT * pause)


def _wrap(words: Sequence[Word], width: int) -> list[str]:
    """In as few lines as fit, of like lengths, and broken after punctuation where that is near."""
    best = {0: (0, 0.0, list[str]())}  # for so many words: lines, cost, and their text
    for last in range(1, len(words) + 1):
        pause = words[last].start - words[last - 1].end if last < len(words) else 0.0
        break_cost = _break_cost(words[last - 1], pause)
        texts = {
            first: "".join(word.word for word in words[first:last]).strip() for first in best if last - first <= width
        }
        best[last] = min(
            (count + 1, cost + _LINE_BALANCE_COST * (len(text) / width) ** 2 + break_cost, [*lines, text])
            for first, (count, cost, lines) in best.items()
            if first in texts and len(text := texts[first]) <= width
        )
    return best[len(words)][2]


def _time_cues(cues: Sequence[Cue], lanes: Sequence[int], limits: CueLimits, duration: float) -> Iterator[Cue]:
    """A cue that needs more time is held into the pause after it, and failing that shown a little early."""
    max_duration = math.floor((duration if limits.keep_lines else limits.max_seconds) * 1000)
    bounds, following = list[int](), dict.fromkeys(lanes, math.floor(duration * 1000))
    for cue, lane in zip(reversed(cues), reversed(lanes), strict=True):
        bounds.append(following[lane])
        following[lane] = round(cue.words[0].start * 1000)
    start, ends = 0, dict.fromkeys(lanes, 0)
    for cue, lane, bound in zip(cues, lanes, reversed(bounds), strict=True):
        needed = min(max_duration, math.ceil(1000 * limits.seconds_to_read(len(" ".join(cue.lines)))))
        earliest = max(start, ends[lane])  # the cues keep their order, on which the names depend
        start = max(earliest, round(cue.words[0].start * 1000))
        end = min(max(round(cue.words[-1].end * 1000), start + needed), start + max_duration, bound)
        start = min(start, max(end - needed, start - round(1000 * _MAX_LEAD), earliest))
        ends[lane] = max(end, start + 1)
        yield cue._replace(start=start, end=ends[lane])
