"""Gives words the punctuation and the capitals that another hypothesis for the same speech has."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from asr.text.pairing import pair_up
from asr.text.punctuation import CLOSERS, MARKS

_PARTS = re.compile(rf"""(\s*)(["“‘«„(\[¿¡「『]*)(.*?)([{MARKS}{re.escape(CLOSERS)}—]*)""", re.DOTALL)


class Parts(NamedTuple):
    space: str
    opening: str
    spelling: str  # with the signs that belong to it, as in $5, C++ and .NET
    closing: str

    @staticmethod
    def of(word: str) -> "Parts":
        return Parts(*_PARTS.fullmatch(word).groups())  # type: ignore[union-attr]

    def cased_as(self, other: "Parts") -> "Parts":
        return self._replace(spelling=other.spelling) if other.spelling.lower() == self.spelling.lower() else self


def with_marks_of(words: Sequence[str], others: Sequence[str]) -> list[str]:
    """Each word, or each run that differs, takes the marks around the other's."""
    if not (words and others):
        return list(words)
    ours, theirs = list(map(Parts.of, words)), list(map(Parts.of, others))
    for run, other, _ in pair_up(words, others):
        if run and other and all(ours[place].spelling for place in run):
            ours[run[0]] = ours[run[0]].cased_as(theirs[other[0]])._replace(opening=theirs[other[0]].opening)
            ours[run[-1]] = ours[run[-1]]._replace(closing=theirs[other[-1]].closing)
    return list(map("".join, ours))
