"""Where paragraphs end, for documents and for the page alike. Imports no torch."""

import unicodedata
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass

from asr.text.normalise import UNSPACED
from asr.text.punctuation import ends_sentence
from asr.transcript import Transcript, Word

# Once a paragraph has so many characters, it ends at a pause of so many seconds: after a sentence, and anywhere.
_BREAKS = (0, 5.0, 5.0), (200, 1.5, 5.0), (600, 0.0, 5.0), (800, 0.0, 0.4), (1400, 0.0, 0.0)
_UNSPACED_WEIGHT = 3  # a character of Chinese or Japanese says as much as so many letters


class ParagraphBreaks:
    """It looks only backward, so that text can be laid out as it comes."""

    def __init__(self) -> None:
        self._last: tuple[Word, Hashable] | None = None
        self._size = 0

    def begins(self, word: Word, voice: Hashable = None) -> bool:
        """Whether the next word begins a further paragraph, as it does in another `voice`."""
        is_first = self._last is not None
        if self._last and self._last[1] == voice:
            last, (_, *pauses) = self._last[0], max(row for row in _BREAKS if row[0] <= self._size)
            is_first = max(0.0, word.start - last.end) >= pauses[not ends_sentence(last.word)]
        size = len(word.word) + (_UNSPACED_WEIGHT - 1) * len(UNSPACED.findall(word.word))
        self._last, self._size = (word, voice), size if is_first else self._size + size
        return is_first


@dataclass(frozen=True)
class Paragraph:
    words: list[Word]
    speaker: str | None
    language: str | None

    @property
    def start(self) -> float:
        return self.words[0].start

    @property
    def text(self) -> str:
        return " ".join("".join(word.word for word in self.words).split())


def paragraphs(transcript: Transcript, starts: Sequence[int] = ()) -> Iterator[Paragraph]:
    """`starts` are the segments that begin them, if a user has chosen."""
    found, breaks, chosen = list[Paragraph](), ParagraphBreaks(), set(starts)
    for number, segment in enumerate(transcript.segments):
        speaker = segment.speaker or (f"Channel {segment.channel}" if segment.channel else None)
        for place, word in enumerate(segment.words):
            is_first = (number in chosen and not place) if chosen else breaks.begins(word, (speaker, segment.channel))
            found += [Paragraph([], speaker, segment.language)] if is_first or not found else []
            found[-1].words.append(word)
    return (each for each in found if each.text)


def is_right_to_left(text: str) -> bool:
    """By most of its letters, since a sentence in Arabic may well begin with a Latin name."""
    classes = Counter(map(unicodedata.bidirectional, text))
    return classes["R"] + classes["AL"] > classes["L"]
