"""Each repair off and on, on speech that it was not tuned on. One without a clear gain should go."""

import re
import sys
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from functools import partial
from typing import NamedTuple
from unittest.mock import patch

import numpy as np

from asr import Recognizer
from asr.audio import SAMPLE_RATE
from asr.judge.checks import CHECKS
from asr.judge.verdict import judge
from asr.text.error_rates import bootstrap_interval
from asr.text.normalise import fold, normalise_english
from benchmarks.bench import Bench, Row
from benchmarks.hard_speech import hard_speech
from benchmarks.scoring import errors
from benchmarks.speech import Speech


class Other(NamedTuple):
    """A repair that is no row of a table of checks."""

    models: Sequence[str]
    kinds: Sequence[str]  # of speech
    off: Callable[[], AbstractContextManager]


def _likeliest(_: object, guess, *__) -> str:
    return max(guess.languages, key=guess.languages.get)


OTHERS = {
    "alignment guard": Other(
        ["base"],
        ["conversation", "noise and echo", "repeated word", "two languages", "learners, joined"],
        partial(patch, "asr.search.guard.AlignmentGuard.score", lambda _, scores, __: scores),
    ),
    "slow to change language": Other(
        ["base"],
        ["learners, joined", "two languages"],
        partial(patch, "asr.transcribe.language.LanguageTracker.choose", _likeliest),
    ),
    "second pass of the VAD": Other(
        ["base", "parakeet"], ["repeated word", "no speech"], partial(patch, "asr.audio.vad._SECOND_PASS_FRAMES", -1)
    ),
}


def measure(
    bench: Bench, models: Sequence[str] = ("parakeet", "base"), only: Sequence[str] = (), count: int = 48
) -> Iterator[Row]:
    kinds = hard_speech(bench.data, count)
    clips = [(kind, clip) for kind, group in kinds.items() for clip in group]
    for model in models:
        recognizer = bench.load(model, remembers=True)
        default = [(kind, clip, *_heard(recognizer, clip)) for kind, clip in clips]
        for name in filter(lambda each: each in only or not only, [*recognizer._model.checks, *CHECKS]):
            chosen = [(kind, clip, on) for kind, clip, on, acted in default if name in acted]
            results = [(kind, clip, on, _heard(recognizer, clip, name)[0]) for kind, clip, on in chosen]
            yield from [_row(model, name, results)] if results or only else []
        for name, other in OTHERS.items():
            if model in other.models and (name in only or not only):
                chosen = [(kind, clip, on) for kind, clip, on, _ in default if kind in other.kinds]
                with other.off():
                    yield _row(
                        model, name, [(kind, clip, on, _heard(recognizer, clip)[0]) for kind, clip, on in chosen]
                    )


def _heard(recognizer: Recognizer, clip: Speech, without: str = "") -> tuple[str, set[str]]:
    """The text, and the names of the checks that acted on it."""
    acted = set[str]()

    def watched(decoded, checks, used):
        def noting(name, check):
            return lambda each: (acted.add(name) or verdict for verdict in check(each))

        checks = {name: noting(name, check) for name, check in checks.items() if name != without}
        return judge(decoded, checks, used)

    with patch("asr.transcribe.retry.judge", watched):
        return recognizer.transcribe(clip.samples, SAMPLE_RATE, language=clip.language, verbatim=True).text, acted


def _row(model: str, name: str, results: Sequence[tuple[str, Speech, str, str]]) -> Row:
    """Only the clips whose text it changed count."""
    changed, gains, totals = [each for each in results if each[2] != each[3]], Counter(), np.zeros((2, 0))
    saved = []
    for kind, clip, *texts in changed:
        on, off = (errors([clip], [text], _normalised)[0] for text in texts)
        totals, gains[kind] = np.append(totals, [off, on], 1), gains[kind] + int(off.sum() - on.sum())
        saved.append(np.sign(off.sum() - on.sum()))
        print(
            f"{name}; {kind}; {off.sum():.0f} to {on.sum():.0f}\n  off: {texts[1][:300]}\n  on:  {texts[0][:300]}",
            file=sys.stderr,
        )
    gain, size = totals[0] - totals[1], totals.shape[1]
    low, high = bootstrap_interval(size * gain, [1] * size) if size else (0, 0)
    return {
        "Model": f"`{model}`",
        "Repair": name,
        "Clips better, worse": f"{saved.count(1)}, {saved.count(-1)}",
        "Their errors: off, on": "{:.0f}, {:.0f}".format(*totals.sum(1)),
        "Errors saved (95%)": f"{gain.sum():.0f} ({low:.0f} to {high:.0f})",
        "Where": ", ".join(f"{kind} {count}" for kind, count in gains.most_common() if count),
    }


def _normalised(text: str) -> str:
    """Each digit counts as a word, however they are grouped."""
    return fold(re.sub(r"\d", r" \g<0> ", normalise_english(text)))
