"""Which files a command's arguments stand for, and what each one's outputs are called. Imports no torch."""

import os
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from asr.files import find_files, is_audio

STDIN = "-"


class Input(NamedTuple):
    path: str
    stem: Path  # of its outputs, below the output folder


def list_inputs(arguments: Sequence[str]) -> tuple[list[Input], list[str]]:
    """The inputs, each once and with a stem of its own, and a line for each argument that stands for no file."""
    found: dict[str, tuple[str, Path]] = {}
    failures = []
    for argument in arguments:
        if argument == STDIN:
            found[STDIN] = STDIN, Path("stdin")
        elif os.path.isdir(argument):
            files = [path for path in find_files(Path(argument)) if is_audio(path)]
            failures += [] if files else [f"{argument}: holds no audio or video files"]
            for path in files:
                found.setdefault(os.path.abspath(path), (str(path), path.relative_to(argument)))
        elif os.path.exists(argument):
            found.setdefault(os.path.abspath(argument), (argument, Path(Path(argument).name)))
        else:
            failures.append(f"{argument}: no such file")
    stems = _deduplicate([_candidate_stems(Path(absolute), relative) for absolute, (_, relative) in found.items()])
    return [Input(path, stem) for (path, _), stem in zip(found.values(), stems, strict=True)], failures


def _candidate_stems(absolute: Path, relative: Path) -> list[Path]:
    """Ever longer names for one input: its stem, then with its extension, then with one parent after another."""
    longer = [Path(*absolute.parts[-count:]) for count in range(len(relative.parts) + 1, len(absolute.parts))]
    return [relative.with_name(relative.stem), relative, *longer]


def _deduplicate(candidates: list[list[Path]]) -> list[Path]:
    def key(names: list[Path]) -> str:
        return str(names[0]).casefold()  # many file systems ignore case

    while True:
        uses = Counter(map(key, candidates))
        clashing = [names for names in candidates if uses[key(names)] > 1]
        if not clashing:
            return [names[0] for names in candidates]
        can_grow = [names for names in clashing if len(names) > 1]
        for names in can_grow:
            names.pop(0)
        for number, names in enumerate([] if can_grow else clashing, start=1):
            names[0] = names[0].with_name(f"{names[0].name}-{number}")
