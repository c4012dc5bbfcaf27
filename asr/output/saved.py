"""Reads a transcript back from json, ours or Whisper's, to be written in other formats. Imports no torch."""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from itertools import accumulate
from typing import Any

from asr.errors import AsrError, UsageError
from asr.schema import Count, Weight, parse
from asr.text.scripts import split_line
from asr.transcript import Alternative, Disagreement, Gap, Segment, Transcript, Word, spoken_by

_SPARE_SECONDS = 5.0  # after the last word of a transcript that states no duration, for its last cue
_ROUNDING_SECONDS = 0.002


@dataclass(frozen=True)
class _SavedWord:
    word: str
    start: Weight
    end: Weight
    probability: float = 1.0


@dataclass(frozen=True)
class _SavedSegment:
    start: Weight
    end: Weight
    text: str
    tokens: tuple[int, ...] = ()
    temperature: float = 0.0
    avg_logprob: float = 0.0
    compression_ratio: float = 0.0
    no_speech_prob: float = 0.0
    language: str | None = None
    channel: Count | None = None
    speaker: str | None = None
    model: str | None = None


@dataclass(frozen=True)
class _Saved:
    language: str | None = None
    duration: Weight | None = None
    disagreements: tuple[Disagreement, ...] = ()
    alternatives: tuple[Alternative, ...] = ()
    warnings: tuple[str, ...] = ()
    gaps: tuple[Gap, ...] = ()


def transcript_from(content: Mapping[str, Any], name: str) -> Transcript:
    """Keys that are not ours are left out."""
    if not isinstance(rows := content.get("segments"), list):
        raise AsrError(f"{name}: not a transcript: it has no list of segments")
    try:
        saved = _known(_Saved, content, "")
        segments = sorted((_segment(number, row) for number, row in enumerate(rows)), key=lambda each: each.start)
    except UsageError as error:
        raise AsrError(f"{name}: not a transcript: {str(error)[:200]}") from error
    spoken = enumerate(each for each in segments if each.words)
    segments = [replace(each, id=number, language=each.language or saved.language) for number, each in spoken]
    end = max((each.end for each in segments), default=0.0)
    duration = max(end, saved.duration or end + _SPARE_SECONDS)
    notes = [*saved.warnings], [*saved.disagreements], [*saved.alternatives], [*saved.gaps]
    return Transcript(segments, saved.language, duration, *notes)


def _known(kind: Any, row: Any, key: str) -> Any:
    names = {field.name for field in fields(kind)}
    return parse(kind, {name: row[name] for name in row.keys() & names} if isinstance(row, dict) else row, key)


def _segment(number: int, row: Any) -> Segment:
    saved = _known(_SavedSegment, row, key := f"segments[{number}]")
    if not isinstance(rows := row.get("words") or [], list):
        raise UsageError(f"{key}.words must be a list")
    rows = [] if any(isinstance(each, dict) and "start" not in each for each in rows) else rows  # WhisperX's numbers
    words = [Word(**vars(_known(_SavedWord, each, f"{key}.words[{place}]"))) for place, each in enumerate(rows)]
    if any(not each.start <= each.end < 1e8 for each in (saved, *words)):
        raise UsageError(f"{key} has a time that is out of order")
    words = _retimed(saved, words)
    if "".join(word.word for word in words).split() != saved.text.split():
        words = _retyped(saved, words)
    text = "".join(word.word for word in words)
    segment = Segment(**vars(saved) | {"id": number, "tokens": [*saved.tokens], "words": words, "text": text})
    return spoken_by(segment, " ".join((saved.speaker or "").split()) or None)


def _retimed(saved: _SavedSegment, words: list[Word]) -> list[Word]:
    """Some formats read a segment's times and others its words', so the words follow an edit of the segment."""
    start, end = min((word.start for word in words), default=0.0), max((word.end for word in words), default=0.0)
    if not words or (start, end) == (saved.start, saved.end):
        return words
    is_moved = abs((saved.start - start) - (saved.end - end)) < _ROUNDING_SECONDS
    if not is_moved and saved.start < words[0].end and words[-1].start < saved.end:  # the inner times still hold
        words = [replace(words[0], start=saved.start), *words[1:]]
        return [*words[:-1], replace(words[-1], end=saved.end)]
    if start == end:
        return _retyped(saved, [])

    def time(old: float) -> float:
        return round(saved.start + (saved.end - saved.start) * (old - start) / (end - start), 3)

    return [replace(word, start=time(word.start), end=time(word.end)) for word in words]


def _retyped(saved: _SavedSegment, old: list[Word]) -> list[Word]:
    """Its text was corrected by hand, or saved without words. Then they share its time by their lengths."""
    texts = split_line(saved.text)
    if len(texts) == len(old):
        return [replace(word, word=text) for word, text in zip(old, texts, strict=True)]
    sizes = [0, *accumulate(map(len, texts))]
    times = [round(saved.start + (saved.end - saved.start) * size / max(sizes[-1], 1), 3) for size in sizes]
    return [Word(text, start, end, 1.0) for text, start, end in zip(texts, times, times[1:], strict=False)]
