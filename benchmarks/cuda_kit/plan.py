"""The stages, in order of worth, since the last may find no time left. Those of one group run side by side."""

import math
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

ROOT = Path(__file__).parents[2]
SETUP = "setup"
_UNTIMED_SECONDS = 170


@dataclass(frozen=True)
class Stage:
    name: str
    module: str
    seconds: float  # its budget; what it leaves goes to the later ones
    settings: dict[str, Any] = field(default_factory=dict)
    least_seconds: float = 30.0  # with less it would spend them all on starting
    needs: tuple[str, ...] = ()  # it is skipped if one of these stages was run and did not succeed


def plan(is_toy: bool) -> list[list[Stage]]:
    def stage(name: str, module: str, seconds: float, needs: tuple[str, ...] = (), **settings: Any) -> Stage:
        return Stage(name, f"benchmarks.cuda_kit.stages.{module}", seconds, settings, needs=(SETUP, *needs))

    def steps(recipe: str, seconds: float, compiled: bool, needs: tuple[str, ...] = ()) -> Stage:
        name = f"steps/{recipe}/{'compiled' if compiled else 'eager'}"
        return stage(name, "steps", seconds, needs, recipe=f"librispeech/{recipe}", compiled=compiled)

    def decoding(size: str, seconds: float) -> Stage:
        return stage(f"decoding/{size}", "decoding", seconds, size=size)

    files = sorted(ROOT.glob("tests/cuda/test_*.py"))
    untimed = [
        # A process for each file, because one failed kernel fails every later call.
        *(stage(f"tests/{file.stem[5:]}", "tests", _UNTIMED_SECONDS, file=str(file)) for file in files),
        stage("an4/fp32", "an4", _UNTIMED_SECONDS, is_mixed=False, twin="an4/mixed"),
        stage("an4/mixed", "an4", _UNTIMED_SECONDS, is_mixed=True, twin="an4/fp32"),
        # Compiling is the host's work, so it fills the compiler's cache now, while nothing is timed.
        stage("compile", "steps", _UNTIMED_SECONDS, recipe="librispeech/100h", compiled=True, is_timed=False),
    ]
    timed = [
        steps("100h", 100, compiled=True),  # with time to finish what `compile` could not
        steps("960h", 70, compiled=True, needs=("steps/100h/compiled",)),
        decoding("base", 70),
        steps("100h", 55, compiled=False),
        steps("960h", 55, compiled=False),
        *(decoding(size, 60) for size in ("small", "turbo", "large-v3", "tiny", "medium")),
    ]
    # It takes seconds, but all depends on it, and the first import of torch from a cold disk can be slow.
    setup = replace(stage(SETUP, "setup", 180), least_seconds=0, needs=())
    if is_toy:  # one at a time, for a small machine
        return [
            [replace(each, seconds=math.inf if each.settings.get("compiled") else 120)]
            for each in (setup, *untimed, *timed)
        ]
    return [[setup], untimed, *([each] for each in timed)]


def is_in_toy_run(stage: Stage) -> bool:
    """Compiling for a CPU takes minutes, and at toy size every Whisper is the same."""
    return not stage.settings.get("compiled") and stage.settings.get("size", "base") == "base"
