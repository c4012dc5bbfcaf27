"""Which parts of an aligned recording make clips, and why the rest is left out."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from asr.align_text.aligner import Alignment
from asr.text.punctuation import ends_sentence
from asr.transcript import Word

# In seconds, but for the share.
_MAX_SECONDS = 15.0  # as LibriSpeech's clips; every recipe takes them, and can still join two
_MIN_SECONDS = 1.0
_LONG_PAUSE = 1.2  # it always ends a clip, since it may hold sounds that neither text has
_SHORT_PAUSE = 0.1  # the least that is a pause, and not an error in the words' times
_PAUSE_SEARCH = 1.0  # of good words that are given up beside a mismatch, to cut at a pause
_MARGIN = 0.4  # kept around a clip's words, where the pause is long enough
_SENTENCE_BONUS = 0.3  # what the end of a sentence is worth as a pause
_MIN_CONFIRMED = 0.5  # of a clip's words, heard just as they are written


class Cut(NamedTuple):
    start: float
    end: float
    text: str


class LeftOut(NamedTuple):
    start: float
    end: float
    text: str  # the written words that go with it
    reasons: list[str]


class Cutter:
    def __init__(self, alignment: Alignment) -> None:
        self._alignment, self._words = alignment, alignment.words
        # For the place before each word, and after the last: when the sound before it ends, and the next begins.
        self._ends = [-2 * _MARGIN, *(word.end for word in self._words)]
        self._starts = [*(word.start for word in self._words), alignment.transcript.duration + 2 * _MARGIN]
        for written, heard, _ in alignment.mismatches:
            if heard:
                self._starts[written.start] = min(self._starts[written.start], heard[0])
                self._ends[written.stop] = max(self._ends[written.stop], heard[1])

    def cut(self) -> tuple[list[Cut], list[LeftOut]]:
        kept = [part for run in self._matching_runs() for part in self._split(run) if self._is_sound(part)]
        cuts = list(map(self._with_margins, kept))
        count, duration = len(self._words), self._alignment.transcript.duration
        around = [(range(0), Cut(0, 0, "")), *zip(kept, cuts, strict=True), (range(count, count), Cut(duration, 0, ""))]
        gaps = (
            self._left_out(a.stop, b.start, before.end, after.start) for (a, before), (b, after) in pairwise(around)
        )
        return cuts, [gap for gap in gaps if gap.text or gap.reasons]

    def _pause_before(self, word: int) -> float:
        return self._words[word].start - self._ends[word]

    def _pause_after(self, word: int) -> float:
        return self._starts[word + 1] - self._words[word].end

    def _matching_runs(self) -> Iterator[range]:
        """The words between mismatches, less those beside one: they can match by chance, and are timed less well."""
        count = len(self._words)
        edges = [None, *(each.written for each in self._alignment.mismatches), None]
        for before, after in pairwise(edges):
            run = range(0 if before is None else before.stop, count if after is None else after.start)
            if run and before is not None:
                run = range(self._first_safe(run, is_forward=True), run.stop)
            if run and after is not None:
                run = range(run.start, self._first_safe(run[::-1], is_forward=False) + 1)
            if run:
                yield run

    def _first_safe(self, words: range, is_forward: bool) -> int:
        """The first confirmed word with a pause on its outer side. If none is near, the first after the outermost."""
        pause, edge = self._pause_before if is_forward else self._pause_after, self._words[words[0]].start
        confirmed = [word for word in words if self._alignment.is_confirmed[word]]
        for word in confirmed:
            if abs(self._words[word].start - edge) > _PAUSE_SEARCH:
                break
            if pause(word) >= _SHORT_PAUSE:
                return word
        return next((word for word in confirmed if word != words[0]), words.stop)

    def _split(self, run: range) -> Iterator[range]:
        cuts = [word for word in run[1:] if self._pause_before(word) > _LONG_PAUSE]
        for first, last in pairwise([run.start, *cuts, run.stop]):
            yield from self._shortened(range(first, last))

    def _shortened(self, run: range) -> Iterator[range]:
        start, end = self._words[run[0]].start, self._words[run[-1]].end
        if end - start + 2 * _MARGIN <= _MAX_SECONDS or len(run) < 2:
            yield run
            return

        def worth(word: int) -> float:
            """As a place to cut. Near an end it is worth less, so that no scrap is cut off."""
            room = min(self._words[word].start - start, end - self._words[word].start, _MAX_SECONDS / 4)
            pause = self._pause_before(word) + _SENTENCE_BONUS * ends_sentence(self._words[word - 1].word)
            return (pause + _SHORT_PAUSE / 10) * room

        cut = max(run[1:], key=worth)
        yield from self._shortened(range(run.start, cut))
        yield from self._shortened(range(cut, run.stop))

    def _is_sound(self, run: range) -> bool:
        cut = self._with_margins(run)
        confirmed = sum(self._alignment.is_confirmed[run.start : run.stop]) / len(run)
        return _MIN_SECONDS <= cut.end - cut.start <= _MAX_SECONDS and confirmed >= _MIN_CONFIRMED

    def _with_margins(self, run: range) -> Cut:
        pauses = self._pause_before(run[0]), self._pause_after(run[-1])
        before, after = (min(_MARGIN, max(0.0, pause / 2)) for pause in pauses)
        start = max(0.0, self._words[run[0]].start - before)
        end = min(self._alignment.transcript.duration, self._words[run[-1]].end + after)
        return Cut(round(start, 3), round(end, 3), _text(self._words[run.start : run.stop]))

    def _left_out(self, first: int, last: int, start: float, end: float) -> LeftOut:
        reasons = [
            reason for words, _, reason in self._alignment.mismatches if first <= words.start <= words.stop <= last
        ]
        if last > first and not reasons:
            reasons = ["too short, or too few of its words were heard as they are written"]
        return LeftOut(start, end, _text(self._words[first:last]), reasons)


def _text(words: Sequence[Word]) -> str:
    return "".join(word.word for word in words).strip()
