"""Whole alternative transcripts, from each window's n-best list."""

from collections.abc import Iterable
from heapq import nlargest
from typing import NamedTuple

from asr.align.words import group_words
from asr.judge.decoded import Decoded
from asr.text.normalise import UNSPACED
from asr.transcribe.style import Style
from asr.transcript import Alternative, Word


class WindowAlternatives(NamedTuple):
    start: float
    choices: list[Alternative]  # what was written, and then the next best


def window_alternatives(decoded: Decoded, written: str, style: Style) -> WindowAlternatives:
    """A bonus or a mended text can leave another hypothesis ahead of the written one. It then counts as level."""
    score = sum(decoded.hypothesis.scores)
    choices = {written: score}
    for tokens, behind in decoded.hypothesis.n_best:
        words = [Word(each.text, 0.0, 0.0, 1.0) for each in group_words([*map(decoded.tokenizer.piece, tokens)])]
        text = "".join(word.word for word in style.words(words, decoded.language))
        choices.setdefault(text if text[:1].isspace() or UNSPACED.match(text) else f" {text}", score - max(behind, 0))
    start = decoded.window.start + decoded.hypothesis.times.peaks[0]
    return WindowAlternatives(start, [Alternative(*choice) for choice in choices.items()])


def best_alternatives(windows: Iterable[WindowAlternatives], count: int) -> list[Alternative]:
    """The best sums of one choice for each window, with different texts."""
    best = {"": 0.0}
    for window in sorted(windows, key=lambda each: each.start):
        longer = dict[str, float]()
        joined = ((score + each.score, text, each.text) for text, score in best.items() for each in window.choices)
        for score, before, added in nlargest(2 * count, joined, key=lambda each: each[0]):
            longer.setdefault((before + added).strip(), score)
        best = dict([*longer.items()][:count])
    return [Alternative(text, round(score, 3)) for text, score in best.items()]
