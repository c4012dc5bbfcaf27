"""Corpora with one row for each clip: JSON Lines manifests, and sheets in CSV or TSV."""

import csv
import io
import json
import math
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from asr.data.utterance import BadRow, Utterance
from asr.errors import AsrError
from asr.files import numbered_lines, read_text

# Each field's spellings, in order of preference.
_AUDIO = ("audio_filepath", "file_name", "path", "audio", "audio_path", "filename", "file", "wav", "wav_filename")
_TEXT = ("text", "sentence", "transcription", "transcript", "normalized_text")
_SPEAKER = ("speaker", "speaker_id", "client_id", "spk_id")
_MAX_TITLE_LINES = 20
_MAX_ROW_LINES = 20


def read_json_lines(path: Path, faults: list[str]) -> Iterator[Utterance]:
    folder = str(path.parent)
    for origin, line in numbered_lines(path):
        try:
            row = json.loads(line)
            if not isinstance(row, dict):
                raise BadRow("expected a JSON object")
            yield _utterance({_normalise_key(key): value for key, value in row.items()}, [folder], origin)
        except (ValueError, RecursionError) as error:
            faults.append(f"{origin}: not valid JSON: {getattr(error, 'msg', 'too large')}")
        except BadRow as error:
            faults.append(f"{origin}: {error}")


def read_sheet(path: Path, faults: list[str]) -> Iterator[Utterance]:
    lines = read_text(path).split("\n")
    top, delimiter, header = _find_header(path, lines)
    for name in {name for name in header if header.count(name) > 1} & {*_AUDIO, *_TEXT}:
        raise AsrError(f"{path}:{top + 1}: two columns are called {name}")
    folders = [str(folder) for folder in (path.parent, path.parent / "clips") if folder.is_dir()]
    index = top + 1
    while index < len(lines):
        origin = f"{path}:{index + 1}"
        cells, used = _cells(lines, index, delimiter, len(header))
        index += used
        if not any(map(str.strip, cells)):
            continue
        try:
            if any(map(str.strip, cells[len(header) :])):
                raise BadRow(f"has {len(cells)} cells under {len(header)} columns; quote text that holds {delimiter!r}")
            yield _utterance(dict(zip(header, cells, strict=False)), folders, origin)
        except BadRow as error:
            faults.append(f"{origin}: {error}")


def _find_header(path: Path, lines: list[str]) -> tuple[int, str, list[str]]:
    """Its line, delimiter and names. A title, or Excel's "sep=;", may stand above it."""
    for index, line in enumerate(lines[:_MAX_TITLE_LINES]):
        delimiter = max("\t,;|", key=line.count)
        header = [_normalise_key(name) for name in _cells(lines, index, delimiter, None)[0]]
        if set(_AUDIO) & set(header) and set(_TEXT) & set(header):
            return index, delimiter, header
    wanted = "one column for the audio (path or file_name) and one for the text (text or sentence)"
    raise AsrError(f"{path}:1: no header that names {wanted}")


def _cells(lines: list[str], first: int, delimiter: str, columns: int | None) -> tuple[list[str], int]:
    """A row's cells, and how many lines it takes.

    Spreadsheets quote cells, and a quoted cell may hold line breaks. Common Voice quotes nothing, and leaves quotes
    unbalanced. So quotes count only where they are well formed, and never swallow a line that is a row by itself.
    """
    bare = lines[first].split(delimiter)
    if '"' not in lines[first]:
        return bare, 1
    for last in range(first, min(first + _MAX_ROW_LINES, len(lines))):
        if last > first and len(bare) == columns == lines[last].count(delimiter) + 1:
            break
        try:
            text = io.StringIO("\n".join(lines[first : last + 1]))
            rows = list(csv.reader(text, delimiter=delimiter, strict=True, skipinitialspace=True))
        except csv.Error:
            continue
        if len(rows) == 1 and (len(rows[0]) == columns or len(bare) != columns):
            return rows[0], last + 1 - first
    return bare, 1


def _normalise_key(name: str) -> str:
    return name.strip().lower().replace(" ", "_")


def _utterance(row: Mapping[str, Any], folders: list[str], origin: str) -> Utterance:
    name, text, speaker = (next((row[key] for key in keys if key in row), None) for keys in (_AUDIO, _TEXT, _SPEAKER))
    if not isinstance(name, str) or not name.strip():
        raise BadRow("names no audio file")
    if not isinstance(text, str):
        raise BadRow("has no text")
    name = name.strip()
    start, seconds = parse_seconds(row.get("offset"), "offset"), parse_seconds(row.get("duration"), "duration")
    if seconds == 0:
        raise BadRow("its duration is 0")
    default_id = name if start is None else f"{name}@{start:.3f}"
    return Utterance(
        id=default_id if row.get("id") in (None, "") else str(row["id"]).strip(),
        audio=find_audio(name, folders),
        text=" ".join(text.split()),
        origin=origin,
        speaker=None if speaker is None else str(speaker).strip() or None,
        start=start or 0.0,
        seconds=seconds,
        is_excerpt=start is not None,
    )


def parse_seconds(value: Any, field: str) -> float | None:
    if value is None or (isinstance(value, str) and not value.strip()):
        return None
    try:
        seconds = float(str(value).replace(",", "."))  # the decimal comma of a sheet with semicolons
    except ValueError:
        seconds = math.nan
    if not 0 <= seconds < 1e9:
        raise BadRow(f"its {field} must be a number of seconds, not {value!r}")
    return seconds


def find_audio(name: str, folders: list[str]) -> str:
    for spelling in (name, name.replace("\\", "/")):
        for folder in folders:
            if os.path.isfile(path := os.path.join(folder, spelling)):
                return path
    raise BadRow(f"its audio is missing: {name}")
