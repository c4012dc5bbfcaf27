"""Remembers which outputs were written here, and from what, so that no one's work is replaced. Imports no torch.

The notes lie in the cache folder, so an output folder holds only outputs. Without its note, a file counts as a user's.
"""

import hashlib
import json
import logging
import os
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import NamedTuple

from asr.errors import AsrError
from asr.files import cache_folder, read_json, replacing, write_text

_SAMPLED_BYTES = 1 << 20  # at each end of a recording


class Origin(NamedTuple):
    """What an output is of."""

    recording: str | None  # its fingerprint
    selection: str = ""  # the flags that chose a part, a track or a translation


class _Note(NamedTuple):
    recording: str | None
    digest: str  # of the output as it was written
    selection: str = ""  # which the notes of earlier releases lack

    @property
    def origin(self) -> Origin:
        return Origin(self.recording, self.selection)


def fingerprint(recording: str | os.PathLike[str] | None) -> str | None:
    """The same wherever a file is moved. A pipe has none."""
    with suppress(OSError):
        if recording is not None and os.path.isfile(recording):
            with open(recording, "rb") as file:
                start, size = file.read(_SAMPLED_BYTES), file.seek(0, os.SEEK_END)
                file.seek(max(0, size - _SAMPLED_BYTES))
                return f"{size}-{_digest(start + file.read())}"
    return None


def write_keeping(path: Path, content: bytes, origin: Origin, overwrite: bool) -> None:
    """What is there is first given another name, unless it is our own untouched output of the same origin."""
    notes = _read_notes(path)
    with replacing(path) as scratch:
        scratch.write_bytes(content)
        if not overwrite and path.is_file() and (old := path.read_bytes()) != content:
            note = notes.get(path.name)
            if reason := _reason_to_keep(note, old, origin):
                kept = set_aside(path, reason)
                notes |= {kept.name: note} if note else {}
    notes[path.name] = _Note(origin.recording, _digest(content), origin.selection)
    with suppress(AsrError):  # the next run is then only more careful
        write_text(_notes_path(path), json.dumps(notes))


def set_aside(path: Path, reason: str) -> Path:
    names = (path.with_name(f"{path.stem}.kept-{number}{path.suffix}") for number in count(1))
    kept = path.rename(next(name for name in names if not os.path.lexists(name)))
    logging.getLogger("asr").warning("%s %s, so it is kept as %s", path, reason, kept.name)
    return kept


def output_of(path: Path, origin: Origin) -> Path | None:
    """Where that output is now: under another name, if a namesake's has taken its place."""
    notes = _read_notes(path)
    if (note := notes.get(path.name)) is None:
        return None if origin.selection else path
    if note.recording == origin.recording:
        return path if note.origin == origin else None
    return next((path.with_name(name) for name, note in notes.items() if note.origin == origin), None)


def _reason_to_keep(note: _Note | None, old: bytes, origin: Origin) -> str | None:
    if not old.strip():
        return None
    if note is None:
        return "was already there"
    if note.digest != _digest(old):
        return "was changed since it was written"
    if origin.recording is None or note.recording != origin.recording:
        return "is another recording's"
    if note.selection != origin.selection:
        return f"was made with {note.selection}" if note.selection else f"was made without {origin.selection}"
    return None


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:32]


def _notes_path(path: Path) -> Path:
    return cache_folder() / "outputs" / f"{_digest(os.fsencode(os.path.realpath(path)))}.json"


def _read_notes(path: Path) -> dict[str, _Note]:
    """By file name: the output's own, and those that were kept in its place."""
    with suppress(AsrError, TypeError):
        return {name: _Note(*note) for name, note in read_json(_notes_path(path)).items()}
    return {}
