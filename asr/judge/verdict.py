"""The three verdicts, and how a table of checks comes to one of them."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass

from asr.audio.windows import Window
from asr.judge.decoded import Decoded


@dataclass(frozen=True, eq=False)
class Way:
    """How to decode. A window is tried once in each way, which is known by its name."""

    name: str


PLAIN = Way("plain")
SPLIT = Way("split")  # each part starts afresh, so it may be split again, up to a limit
OTHER_MODEL = Way("other model")  # one that is told the language; only for a model that cannot be


@dataclass(frozen=True)
class Accept:
    decoded: Decoded  # as it was, or mended


@dataclass(frozen=True)
class Retry:
    windows: Sequence[Window]  # the window, or parts of it
    way: Way
    kept: Decoded | None = None  # text for the rest of the window


@dataclass(frozen=True)
class GiveUp:
    windows: Sequence[Window]  # speech that gets no words; a file's transcript then has a warning
    kept: Decoded | None = None


Verdict = Accept | Retry | GiveUp
# A check yields nothing if it finds no fault. Otherwise it yields what could be done, the best first.
Check = Callable[[Decoded], Iterator[Verdict]]


def judge(decoded: Decoded, checks: Mapping[str, Check], used: Collection[str] = ()) -> Verdict:
    """Takes each check's first verdict that needs none of the `used` ways. Only a mended text goes on to the next."""
    for check in checks.values():
        verdict = next(
            (each for each in check(decoded) if not (isinstance(each, Retry) and each.way.name in used)), None
        )
        if isinstance(verdict, Accept):
            decoded = verdict.decoded
        elif verdict:
            return verdict
    return Accept(decoded)
