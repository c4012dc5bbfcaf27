"""Counts a word that is said many times running.

Attention cannot tell such repeats apart, so a decoder guesses their number, and is often one or two out. Where they
are spoken apart, the level of the audio shows each one.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby

from asr.align.pauses import Span, even_bursts
from asr.align.words import WordTokens
from asr.judge.decoded import Decoded
from asr.judge.verdict import Accept, Verdict
from asr.text.normalise import fold

MIN_REPEATS = 4  # a decoder counts fewer well enough
BURSTS_PER_WORD = 0.55, 1.8  # at half or double of what the decoder wrote, a burst is probably not one word
# A decoder may also write 5-5-5-5 or 55555. But 5555, 5,555 and $55.55 are probably said as numbers.
_RUN_OF_A_DIGIT = re.compile(r"\s*(\d)(?:(?:-\1)+|\1{4,}|(?:,?\1){6,})?[.,!?]*")


def repeated_word(decoded: Decoded) -> Iterator[Verdict]:
    """Makes each run of repeats as long as the audio shows, where it does."""
    groups, starts, counted = decoded.words, decoded.hypothesis.times.starts, decoded
    runs = [(word, list(run)) for word, run in groupby(groups, key=lambda group: _repeated(group)[0])]
    for word, run in reversed(runs):  # from the end, so that the earlier tokens keep their places
        count = sum(_repeated(group)[1] for group in run)
        if count < MIN_REPEATS or not word:
            continue
        start = starts[run[0].first] if run[0].first else decoded.window.settled
        end = starts[run[-1].end] if run[-1] is not groups[-1] else decoded.window.seconds
        bursts = min(even_bursts(decoded.window, start, end), key=lambda each: abs(len(each) - count), default=[])
        if BURSTS_PER_WORD[0] * count <= len(bursts) <= BURSTS_PER_WORD[1] * count:
            counted = _with_run(counted, run, word, bursts)
    if counted is not decoded:
        yield Accept(counted)


def _repeated(group: WordTokens) -> tuple[str, int]:
    """The word that a group repeats, and how often."""
    digits = _RUN_OF_A_DIGIT.fullmatch(group.text)
    return (digits[1], group.text.count(digits[1])) if digits else (fold(group.text), 1)


def _with_run(decoded: Decoded, run: Sequence[WordTokens], word: str, bursts: Sequence[Span]) -> Decoded:
    hypothesis, times, first, end = decoded.hypothesis, decoded.hypothesis.times, run[0].first, run[-1].end
    if any(_repeated(group)[1] > 1 for group in run):
        spellings = [decoded.tokenizer.encode(word)] * len(bursts)
        spellings[-1] = [*spellings[-1], *hypothesis.tokens[run[-1].spoken_end : end]]
    else:  # the first and the last keep their capital and their full stop
        chosen = [run[0], *[run[1]] * (len(bursts) - 2), run[-1]]
        spellings = [hypothesis.tokens[group.first : group.end] for group in chosen]
    tokens = [token for spelling in spellings for token in spelling]
    starts = [burst[0] for spelling, burst in zip(spellings, bursts, strict=True) for _ in spelling]
    peaks = [sum(burst) / 2 for spelling, burst in zip(spellings, bursts, strict=True) for _ in spelling]
    score = sum(hypothesis.scores[first:end]) / (end - first)
    later = [max(start, bursts[-1][1]) for start in times.starts[end:]]
    starts, peaks = [*times.starts[:first], *starts, *later], [*times.peaks[:first], *peaks, *times.peaks[end:]]
    counted = replace(
        hypothesis,
        tokens=[*hypothesis.tokens[:first], *tokens, *hypothesis.tokens[end:]],
        scores=[*hypothesis.scores[:first], *[score] * len(tokens), *hypothesis.scores[end:]],
        times=times._replace(starts=starts, peaks=peaks),
        attention=None,
        n_best=(),
    )
    return replace(decoded, hypothesis=counted, are_repeats_counted=True)
