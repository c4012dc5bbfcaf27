"""Groups a transcript's segments into paragraphs, by speakers, pauses and the ends of sentences. Imports no torch."""

import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

from asr.text.normalise import UNSPACED
from asr.text.punctuation import ends_sentence
from asr.transcribe.transcript import Segment, Transcript, Word


@dataclass(frozen=True)
class ParagraphConfig:
    break_pause: float = 5.0  # seconds; it ends a paragraph even in mid-sentence
    pause: float = 1.5  # seconds; after a sentence, it ends a paragraph that has
    min_characters: int = 200
    max_characters: int = 700  # a longer one ends at its best pause
    sentence_bonus: float = 5.0  # seconds of pause that the end of a sentence is worth there
    unspaced_weight: int = 3  # a character of Chinese or Japanese says as much as so many letters


_CONFIG = ParagraphConfig()


@dataclass(frozen=True)
class Paragraph:
    segments: Sequence[Segment]

    @property
    def start(self) -> float:
        return self.segments[0].start

    @property
    def speaker(self) -> str | None:
        return self.segments[0].speaker or (self.segments[0].channel and f"Channel {self.segments[0].channel}") or None

    @property
    def words(self) -> list[Word]:
        return [word for segment in self.segments for word in segment.words]

    @property
    def text(self) -> str:
        return " ".join("".join(segment.text for segment in self.segments).split())


def paragraphs(transcript: Transcript, starts: Sequence[int] = ()) -> Iterator[Paragraph]:
    if starts:
        yield from (Paragraph(transcript.segments[first:last]) for first, last in pairwise([*starts, None]))
        return
    segments = [segment for segment in transcript.segments if segment.text.strip()]
    first, size, best = 0, 0, (-1.0, 0)
    index = 0
    while index < len(segments) - 1:
        segment, following = segments[index : index + 2]
        index += 1
        size += len(segment.text) + (_CONFIG.unspaced_weight - 1) * len(UNSPACED.findall(segment.text))
        pause, has_ended = following.start - segment.end, ends_sentence(segment.text.split()[-1])
        is_ample = size >= _CONFIG.min_characters
        best = max(best, (max(pause, 0) + _CONFIG.sentence_bonus * has_ended, index)) if is_ample else best
        is_other = (segment.speaker, segment.channel) != (following.speaker, following.channel)
        if is_other or pause >= (_CONFIG.pause if is_ample and has_ended else _CONFIG.break_pause):
            best = 0.0, index
        elif size < _CONFIG.max_characters:
            continue
        yield Paragraph(segments[first : best[1]])
        first, index, size, best = best[1], best[1], 0, (-1.0, 0)
    if segments:
        yield Paragraph(segments[first:])


def is_right_to_left(text: str) -> bool:
    """By most of its letters, since a sentence in Arabic may well begin with a Latin name."""
    classes = Counter(map(unicodedata.bidirectional, text))
    return classes["R"] + classes["AL"] > classes["L"]


def clock(seconds: float) -> str:
    minutes, rest = divmod(int(seconds), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{rest:02}" if minutes >= 60 else f"{minutes}:{rest:02}"
