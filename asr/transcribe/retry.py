"""The one retry loop, for files and streams: decode, judge, and decode again whatever cannot be trusted.

`judge` runs the checks, and gives one of the three verdicts below. A way is how to retry, such as in parts.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from asr.audio.windows import Window
from asr.judge.checks import CHECKS
from asr.judge.decoded import Decoded
from asr.judge.verdict import SPLIT, Accept, Check, GiveUp, Retry, judge
from asr.transcribe.decode import Attempt

MAX_SPLITS = 5  # enough to bring 30 s down to 4; singing or laughter can give up one word at a time

# It also returns each attempt as a retry should start from it: with the languages that were known by then.
Decode = Callable[[Sequence[Attempt]], list[tuple[Attempt, Decoded]]]


@dataclass
class Outcome:
    """What came of one window."""

    accepted: list[Decoded] = field(default_factory=list)  # for the window, or for parts of it
    lost: list[Window] = field(default_factory=list)  # speech that got no trusted words


def decode_until_trusted(attempts: Sequence[Attempt], decode: Decode, own_checks: Mapping[str, Check]) -> list[Outcome]:
    """An outcome for each attempt. The model's `own_checks` come before the shared ones. A round is one batch."""
    checks, outcomes = {**own_checks, **CHECKS}, [Outcome() for _ in attempts]
    waiting = list(zip(outcomes, attempts, strict=True))
    while waiting:
        batch, waiting = waiting, []
        for (outcome, _), (attempt, decoded) in zip(batch, decode([each for _, each in batch]), strict=True):
            used = {*attempt.used, SPLIT.name} if attempt.splits >= MAX_SPLITS else attempt.used
            match judge(decoded, checks, used):
                case Accept(kept):
                    outcome.accepted.append(kept)
                case Retry() if attempt.can_wait:
                    outcome.accepted += [decoded] if decoded.words else []
                case Retry(kept=rest) as retry:
                    outcome.accepted += [rest] if rest else []
                    waiting += [(outcome, each) for each in _retries(attempt, decoded, retry)]
                case GiveUp(windows, rest):
                    outcome.accepted += [rest] if rest else []
                    outcome.lost += windows
    return outcomes


def _retries(attempt: Attempt, decoded: Decoded, retry: Retry) -> Iterator[Attempt]:
    for window in retry.windows:
        if retry.way is SPLIT:
            yield Attempt(window, attempt.languages, splits=attempt.splits + 1)
        else:
            yield replace(attempt, window=window, way=retry.way, used={*attempt.used, retry.way.name}, previous=decoded)
