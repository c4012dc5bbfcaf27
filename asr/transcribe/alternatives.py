"""N-best lists: from each window's rival hypotheses to whole alternative transcripts."""

from collections.abc import Iterable, Sequence
from heapq import nlargest
from typing import NamedTuple

from asr.text.normalise import UNSPACED, fold
from asr.text.tokenizer import Tokenizer
from asr.transcribe.result import DecodingResult
from asr.transcribe.transcript import Alternative, Segment


class WindowAlternatives(NamedTuple):
    start: float
    choices: list[Alternative]  # what was written, and then its rivals


def window_alternatives(
    result: DecodingResult, segments: Sequence[Segment], tokenizer: Tokenizer
) -> WindowAlternatives:
    """A window whose text the checks have cut down has no rivals, since they would bring back what was cut."""
    hypothesis, written = result.hypothesis, "".join(segment.text for segment in segments)
    score = sum(hypothesis.scores)
    choices = {written: score}
    for tokens, behind in hypothesis.rivals if fold(written) == fold(result.text) else ():
        text = tokenizer.decode(tokens)
        choices.setdefault(text if text[:1].isspace() or UNSPACED.match(text) else f" {text}", score - behind)
    return WindowAlternatives(segments[0].start, [Alternative(*choice) for choice in choices.items()])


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
