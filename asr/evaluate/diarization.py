"""Diarization error, as NIST scores it: a collar around each reference boundary, and overlap left out."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict, astuple, dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import linear_sum_assignment

from asr.errors import AsrError
from asr.files import find_files, is_audio, numbered_lines
from asr.speakers.turns import Turn

COLLAR = 0.25  # seconds on each side


@dataclass(frozen=True)
class DiarizationErrors:
    """In seconds."""

    speech: float = 0.0
    missed: float = 0.0
    false_alarm: float = 0.0
    confused: float = 0.0

    @property
    def der(self) -> float:
        return (self.missed + self.false_alarm + self.confused) / max(self.speech, 1e-3)

    def __add__(self, other: "DiarizationErrors") -> "DiarizationErrors":
        return DiarizationErrors(*(a + b for a, b in zip(astuple(self), astuple(other), strict=True)))

    def summary(self) -> dict[str, Any]:
        return {"der": self.der} | {name: round(seconds, 3) for name, seconds in asdict(self).items()}

    def __str__(self) -> str:
        missed, false_alarm, confused = (seconds / max(self.speech, 1e-3) for seconds in astuple(self)[1:])
        return f"DER {self.der:.2%}: {missed:.2%} missed, {false_alarm:.2%} false alarm, {confused:.2%} confused"


def diarization_errors(reference: Sequence[Turn], found: Sequence[Turn]) -> DiarizationErrors:
    """Speakers are paired so that they share the most time."""
    collars = [Turn(time - COLLAR, time + COLLAR, "") for turn in reference for time in turn[:2]]
    edges = np.unique([0.0, *(time for turn in (*reference, *found, *collars) for time in turn[:2])])
    true, ours, unscored = (_activity(turns, edges) for turns in (reference, found, collars))
    speaking, claimed = true.sum(0), ours.sum(0)
    seconds = np.diff(edges) * ~unscored.any(0) * (speaking < 2)
    shared = (true * seconds) @ ours.T
    correct = shared[linear_sum_assignment(shared, maximize=True)].sum()
    counts = speaking, (speaking - claimed).clip(0), (claimed - speaking).clip(0), np.minimum(speaking, claimed)
    speech, missed, false_alarm, paired = (float(seconds @ each) for each in counts)
    return DiarizationErrors(speech, missed, false_alarm, max(0.0, paired - float(correct)))


def _activity(turns: Sequence[Turn], edges: NDArray) -> NDArray[np.bool_]:
    """[speakers, stretches between the edges]."""
    rows = {speaker: row for row, speaker in enumerate(dict.fromkeys(turn.speaker for turn in turns))}
    active = np.zeros((len(rows), len(edges) - 1), bool)
    for start, end, speaker in turns:
        active[rows[speaker], slice(*np.searchsorted(edges, [start, end]))] = True
    return active


def read_rttm(path: Path) -> dict[str, list[Turn]]:
    """The turns of each recording that it names. Rows of other types are left out."""
    turns = defaultdict[str, list[Turn]](list)
    for origin, line in numbered_lines(path):
        kind, *cells = line.split()
        try:
            if kind.upper() == "SPEAKER":
                start, seconds = (float(cell.replace(",", ".")) for cell in cells[2:4])
                if not 0 <= start <= start + seconds < 1e9:
                    raise ValueError
                turns[cells[0]] += [Turn(start, start + seconds, cells[6])] * (seconds > 0)
            elif kind.upper().startswith("SPEAKER"):
                raise ValueError
        except (ValueError, IndexError) as error:
            example = "SPEAKER talk 1 2.50 1.25 <NA> <NA> name"
            raise AsrError(f"{origin}: expected a start and a length in seconds, as in: {example}") from error
    if not turns:
        raise AsrError(f"{path}: has no SPEAKER rows")
    return turns


def rttm_files(data: Path) -> list[Path]:
    return [path for path in (find_files(data) if data.is_dir() else [data]) if path.suffix.lower() == ".rttm"]


def turns_by_name(data: Path) -> dict[str, list[Turn]]:
    if not rttm_files(data):
        raise AsrError(f"{data}: is no RTTM file, and holds none")
    return {name: turns for path in rttm_files(data) for name, turns in read_rttm(path).items()}


def find_references(data: Path) -> dict[Path, list[Turn]]:
    """Each recording with its turns. A file of one recording's turns belongs to the audio of the same stem."""
    audio = list(filter(is_audio, find_files(data if data.is_dir() else data.parent)))
    references: dict[Path, list[Turn]] = {}
    for path in rttm_files(data):
        recordings = read_rttm(path)
        for name, turns in recordings.items():
            beside = [each for each in audio if len(recordings) == 1 and each.with_suffix("") == path.with_suffix("")]
            matches = beside or [
                each for each in audio if name.casefold() in (each.stem.casefold(), each.name.casefold())
            ]
            if len(matches) != 1:
                raise AsrError(f"{path}: {'several recordings are' if matches else 'no recording is'} called {name}")
            if references.setdefault(matches[0], turns) is not turns:
                raise AsrError(f"{path}: another RTTM file already has the turns of {matches[0]}")
    if not references:
        raise AsrError(f"{data}: is no RTTM file, and holds none; speakers are scored against those")
    return references
