"""Going on after a break. The last seconds before it are decoded again, so that no word is cut in two."""

import json
from collections.abc import Sequence
from dataclasses import replace

from asr.errors import UsageError
from asr.output.paragraphs import ParagraphBreaks
from asr.schema import parse
from asr.streaming.overlap import count_repeated
from asr.transcript import Word

_MAX_KNOWN_WORDS, _MAX_CHARACTERS = 200, 20_000
_CLEAR_SECONDS = 1.0  # a word that begins so long after the known ones is none of them


class Seam:
    """Of the words that are decoded, it lets through those that follow the `known` ones."""

    def __init__(self, known: Sequence[Word]) -> None:
        self._known, self._held, self.breaks = known, list[Word](), ParagraphBreaks()
        self.end = known[-1].end if known else 0.0
        for word in known:
            self.breaks.begins(word)

    @classmethod
    def read(cls, text: str) -> "Seam":
        """From a JSON list of words, or nothing."""
        try:
            rows = json.loads(text[:_MAX_CHARACTERS] or "[]")[-_MAX_KNOWN_WORDS:]
            return cls([parse(Word, row) for row in rows])
        except (ValueError, TypeError, KeyError, RecursionError, UsageError) as error:
            raise UsageError("the known words are not a JSON list of words") from error

    @property
    def is_passed(self) -> bool:
        return not self._known

    def further(self, words: Sequence[Word], is_last: bool) -> list[Word]:
        """Words are held until it is clear where the known ones end, or no more follow at once."""
        held = [*self._held, *words]
        if self._known and not (is_last or (held and held[-1].start > self.end + _CLEAR_SECONDS)):
            self._held = held
            return []
        new, self._known, self._held = held[count_repeated(self._known, held) :], [], []
        return [replace(word, start=max(word.start, self.end), end=max(word.end, self.end)) for word in new]
