"""The one retry loop, for files and streams: decode, judge, and decode again whatever cannot be trusted.

`judge` runs the checks, and gives one of the three verdicts below. A way is how to retry, such as in parts.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace

from asr.audio.windows import Window
from asr.families.base.model import SpeechModel
from asr.judge.checks import CHECKS, doubt
from asr.judge.decoded import Decoded
from asr.judge.language import is_foreign
from asr.judge.verdict import OTHER_MODEL, SPLIT, Accept, GiveUp, Retry, Verdict, judge
from asr.transcribe.decode import Attempt, Encode
from asr.transcribe.routing import Router
from asr.transcribe.words import LONG_PAUSE, floored
from asr.transcript import Gap

MAX_SPLITS = 5  # enough to bring 30 s down to 4; singing or laughter can give up one word at a time


@dataclass
class Outcome:
    """What came of one window."""

    accepted: list[tuple[SpeechModel, Decoded]] = field(default_factory=list)  # for the window, or for parts of it
    gaps: list[Gap] = field(default_factory=list)

    def accept(self, model: SpeechModel, decoded: Decoded | None) -> None:
        if decoded:
            self.accepted.append((model, decoded))
            if decoded.words and (reason := doubt(decoded)):
                self.gaps.append(_gap(decoded.window, reason))


def decode_until_trusted(attempts: Sequence[Attempt], router: Router, encode: Encode | None = None) -> list[Outcome]:
    """An outcome for each attempt. A round is one batch."""
    outcomes = [Outcome() for _ in attempts]
    waiting = list(zip(outcomes, attempts, strict=True))
    while waiting:
        batch, waiting = waiting, []
        for (outcome, _), (attempt, decoded) in zip(batch, router.decode([it for _, it in batch], encode), strict=True):
            model = router.model_of(attempt)
            match _verdict(attempt, decoded, router):
                case Accept(kept):
                    outcome.accept(model, kept)
                case Retry(way=way) if attempt.can_wait and not (
                    way is OTHER_MODEL and (decoded.words or is_foreign(decoded))
                ):
                    outcome.accept(model, decoded if decoded.words else None)
                case Retry(kept=rest) as retry:
                    outcome.accept(model, rest)
                    waiting += [(outcome, each) for each in _retries(attempt, decoded, model, retry)]
                case GiveUp(windows, rest):
                    outcome.accept(model, rest)
                    outcome.gaps += [_gap(window, "no words") for window in windows]
    return outcomes


def joined_gaps(gaps: Iterable[Gap]) -> list[Gap]:
    joined = list[Gap]()
    for gap in sorted(gaps, key=lambda each: (each.reason, each.start)):
        if joined and gap.reason == joined[-1].reason and gap.start - joined[-1].end < LONG_PAUSE:
            joined[-1] = replace(joined[-1], end=max(gap.end, joined[-1].end))
        else:
            joined.append(gap)
    return sorted(joined, key=lambda each: each.start)


def _verdict(attempt: Attempt, decoded: Decoded, router: Router) -> Verdict:
    """The model's own checks come before the shared ones."""
    checks = {**router.model_of(attempt).checks, **CHECKS}
    used = {*attempt.used, SPLIT.name} if attempt.splits >= MAX_SPLITS else attempt.used
    verdict = judge(decoded, checks, used)
    if isinstance(verdict, Retry) and verdict.way is OTHER_MODEL and not router.has_other_model():
        return judge(decoded, checks, {*used, OTHER_MODEL.name})
    return verdict


def _retries(attempt: Attempt, decoded: Decoded, model: SpeechModel, retry: Retry) -> Iterator[Attempt]:
    """Parts stay with the `model` that has the window now, unless they are parted for their languages."""
    model = attempt.model if decoded.guess.change else model
    for window in retry.windows:
        if retry.way is SPLIT:
            yield Attempt(window, attempt.languages, model, splits=attempt.splits + 1)
        else:
            used = {*attempt.used, retry.way.name}
            # A model that is prompted with text in another language may just write that text again.
            context = "" if retry.way is OTHER_MODEL and is_foreign(decoded) else attempt.context
            yield replace(attempt, window=window, way=retry.way, used=used, context=context, found=None)


def _gap(window: Window, reason: str) -> Gap:
    speech = window.trimmed(0.0)
    return Gap(floored(speech.start), floored(speech.start + speech.seconds), reason)
