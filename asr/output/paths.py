"""Which files a command's arguments stand for, and what each one's outputs are called. Imports no torch."""

import os
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from itertools import count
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
    longer = [Path(*absolute.parts[-size:]) for size in range(len(relative.parts) + 1, len(absolute.parts))]
    return [relative.with_name(relative.stem), relative, *longer]


def _deduplicate(candidates: list[list[Path]]) -> list[Path]:
    """Names grow while that can tell them apart. Those that still clash are numbered."""
    while True:
        groups = defaultdict[str, list[list[Path]]](list)
        for names in candidates:
            groups[_key(names[0])].append(names)
        distinct = (group for group in groups.values() if len({_key(names[-1]) for names in group}) > 1)
        if not (growing := [names for group in distinct for names in group if len(names) > 1]):
            break
        for names in growing:
            names.pop(0)
    taken = set(groups)
    for names in (names for group in groups.values() if len(group) > 1 for names in group):
        numbered = (names[0].with_name(f"{names[0].name}-{number}") for number in count(1))
        names[0] = next(name for name in numbered if _key(name) not in taken)
        taken.add(_key(names[0]))
    return [names[0] for names in candidates]


def _key(name: Path) -> str:
    """Many file systems ignore case, and how an accent is encoded."""
    return unicodedata.normalize("NFC", str(name)).casefold()
