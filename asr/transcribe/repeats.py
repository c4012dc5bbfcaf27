"""Counts a word that is said many times running.

Attention cannot tell such repeats apart, so a decoder guesses their number, and is often one or two out. Where they
are spoken apart, the level of the audio shows each one.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import groupby

from asr.align.pauses import Span, even_bursts
from asr.align.words import WordTokens
from asr.text.normalise import fold
from asr.text.tokenizer import Tokenizer
from asr.transcribe.result import DecodingResult


@dataclass(frozen=True)
class RepeatConfig:
    min_repeats: int = 4  # a decoder counts fewer well enough
    # Bursts for each word that the decoder wrote. At half or double, a burst is probably not one word.
    min_ratio: float = 0.55
    max_ratio: float = 1.8


_CONFIG = RepeatConfig()
# A decoder may also write 5-5-5-5 or 55555. But 5555, 5,555 and $55.55 are probably said as numbers.
_RUN_OF_A_DIGIT = re.compile(r"\s*(\d)(?:(?:-\1)+|\1{4,}|(?:,?\1){6,})?[.,!?]*")


def recount_repeats(result: DecodingResult, tokenizer: Tokenizer) -> DecodingResult | None:
    """With each run of repeats as long as the audio shows. None if the audio settles no run."""
    groups = result.words
    runs = [(word, list(run)) for word, run in groupby(groups, key=lambda group: _repeated(group)[0])]
    settled = None
    for word, run in reversed(runs):  # from the end, so that the earlier tokens keep their places
        count, starts = sum(_repeated(group)[1] for group in run), result.times.starts
        if count < _CONFIG.min_repeats or not word:
            continue
        start = starts[run[0].first] if run[0].first else 0.0
        end = starts[run[-1].end] if run[-1] is not groups[-1] else result.window.seconds
        choices = even_bursts(result.window, start, end)
        bursts = min(choices, key=lambda bursts: abs(len(bursts) - count), default=[])
        if _CONFIG.min_ratio * count <= len(bursts) <= _CONFIG.max_ratio * count:
            settled = _with_run(settled or result, tokenizer, run, word, bursts)
    return settled


def _repeated(group: WordTokens) -> tuple[str, int]:
    """The word that a group repeats, and how often."""
    digits = _RUN_OF_A_DIGIT.fullmatch(group.text)
    return (digits[1], group.text.count(digits[1])) if digits else (fold(group.text), 1)


def _with_run(
    result: DecodingResult, tokenizer: Tokenizer, run: Sequence[WordTokens], word: str, bursts: Sequence[Span]
) -> DecodingResult:
    hypothesis, times, first, end = result.hypothesis, result.times, run[0].first, run[-1].end
    if any(_repeated(group)[1] > 1 for group in run):
        spellings = [tokenizer.encode(word)] * len(bursts)
        spellings[-1] = [*spellings[-1], *hypothesis.tokens[run[-1].spoken_end : end]]
    else:  # the first and the last keep their capital and their full stop
        chosen = [run[0], *[run[1]] * (len(bursts) - 2), run[-1]]
        spellings = [hypothesis.tokens[group.first : group.end] for group in chosen]
    tokens = [token for spelling in spellings for token in spelling]
    starts = [burst[0] for spelling, burst in zip(spellings, bursts, strict=True) for _ in spelling]
    peaks = [sum(burst) / 2 for spelling, burst in zip(spellings, bursts, strict=True) for _ in spelling]
    score = sum(hypothesis.scores[first:end]) / (end - first)
    later = [max(start, bursts[-1][1]) for start in times.starts[end:]]
    return replace(
        result,
        hypothesis=replace(
            hypothesis,
            tokens=[*hypothesis.tokens[:first], *tokens, *hypothesis.tokens[end:]],
            scores=[*hypothesis.scores[:first], *[score] * len(tokens), *hypothesis.scores[end:]],
        ),
        pieces=[*result.pieces[:first], *map(tokenizer.piece, tokens), *result.pieces[end:]],
        times=times._replace(
            starts=[*times.starts[:first], *starts, *later], peaks=[*times.peaks[:first], *peaks, *times.peaks[end:]]
        ),
    )
