"""Removes and rewrites timed words, and mends the punctuation and the capitals around them."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from itertools import accumulate, groupby, pairwise

from asr.text.borrowing import Parts
from asr.text.punctuation import ends_sentence
from asr.transcript import Word


class Passage:
    """Words by their place. Beyond either end lies an empty word, so a rule may look at any neighbour."""

    def __init__(self, words: Sequence[Word]) -> None:
        self.words = words
        self._parts = [Parts.of(word.word) for word in words]
        self._keys = [parts.spelling.lower().replace("’", "'") for parts in self._parts]

    def __getitem__(self, place: int) -> Parts:
        return self._parts[place] if 0 <= place < len(self._parts) else Parts("", "", "", "")

    def key(self, place: int) -> str:
        """In lower case, without punctuation."""
        return self._keys[place] if 0 <= place < len(self._keys) else ""

    def keys(self, first: int, end: int) -> list[str]:
        return self._keys[max(first, 0) : max(end, 0)]

    def runs_on(self, place: int) -> bool:
        """Whether the next word follows with no punctuation between."""
        return 0 <= place < len(self._keys) - 1 and not (self[place].closing or self[place + 1].opening)

    def following(self, place: int) -> str:
        return self.key(place + 1) if self.runs_on(place) else ""

    def preceding(self, place: int) -> str:
        return self.key(place - 1) if self.runs_on(place - 1) else ""


def capitalised(text: str) -> str:
    """A word with capitals of its own, such as iPhone, stays."""
    space, opening, spelling, closing = Parts.of(text)
    return space + opening + spelling[:1].upper() + spelling[1:] + closing if spelling.islower() else text


def respelled(word: Word, text: str) -> Word:
    return word if text == word.word else replace(word, word=text)


def rewritten(words: Sequence[Word], texts: Sequence[str]) -> list[Word]:
    """As many texts as words take their times one for one. Otherwise they share the whole span by their lengths."""
    if len(texts) == len(words):
        return list(map(respelled, words, texts))
    start, end, lowest = words[0].start, words[-1].end, min(word.probability for word in words)
    *letters, total = accumulate(len(text.strip()) or 1 for text in texts)
    edges = [start, *(min(max(round(start + (end - start) * each / total, 3), start), end) for each in letters), end]
    return [
        replace(words[0], word=text, start=first, end=last, probability=lowest)
        for text, (first, last) in zip(texts, pairwise(edges), strict=True)
    ]


def without(words: Sequence[Word], places: Collection[int]) -> list[Word]:
    """A full stop or a closing quote moves to the word before; a capital or an opening quote to the word after."""
    kept, gap = list[Word](), list[Parts]()
    for is_dropped, run in groupby(enumerate(words), lambda each: each[0] in places):
        group = [word for _, word in run]
        if is_dropped:
            gap = [Parts.of(word.word) for word in group]
            follows_stop = bool(kept) and ends_sentence(kept[-1].word) and not _trails_off(kept[-1].word)
            is_first = (not kept or bool(gap[0].opening)) and any(each.spelling[:1].isupper() for each in gap)
            needs_capital = follows_stop or is_first
            if kept:
                kept[-1] = respelled(kept[-1], _closed(kept[-1].word, gap))
            continue
        if gap:
            text = _opened(group[0].word, gap)
            group[0] = respelled(group[0], capitalised(text) if needs_capital else text)
        kept += group
    return kept


def _trails_off(text: str) -> bool:
    return text.endswith(("...", "…"))


def _closed(text: str, gap: Sequence[Parts]) -> str:
    marks = "".join(parts.closing.strip(",，、—") for parts in gap if not _trails_off(parts.closing))
    if not marks or any(parts.opening for parts in gap):
        return text
    stops = "" if ends_sentence(text) or text.endswith(".") else marks[: len(marks) - len(marks.lstrip(".!?。！？;:"))]
    return text.rstrip(",，、;:—") + stops[:1] + marks.lstrip(".!?。！？;:")


def _opened(text: str, gap: Sequence[Parts]) -> str:
    parts = Parts.of(text)
    is_closed = bool(gap[-1].closing.strip(",.…—"))  # as in "(um)"
    opening = "" if is_closed or parts.opening else "".join(each.opening for each in gap)
    return gap[0].space + opening + text.lstrip() if opening or not parts.space else text
