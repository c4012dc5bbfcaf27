"""Writes the manifests, and carries over what the user changed in them since they were last written."""

import json
from collections import defaultdict
from pathlib import Path
from typing import Any

from asr.data.manifests import json_rows
from asr.errors import AsrError
from asr.files import read_json, write_text
from asr.output.history import set_aside

Row = dict[str, Any]
Splits = dict[str, list[Row]]

_VERSION, _PATH = 1, "audio_filepath"
_MADE = ".rows.json"  # the splits as they were made, without corrections; it moves with the corpus


def write_corrected(made: Splits, out: Path) -> Splits:
    """Returns what was written. A manifest with a change that cannot be carried over is kept under another name."""
    paths, record = {name: out / f"{name}.jsonl" for name in made}, out / _MADE
    present = {name: _read(path) for name, path in paths.items()}
    if (earlier := read_json(record) if record.exists() else {}).get("version") == _VERSION:
        splits, stale = _merged(earlier["splits"], present, made)
        reason = "has corrections to clips that are gone, or were cut again"
    else:
        splits, stale = made, {name for name, rows in present.items() if rows and rows != made[name]}
        reason = "may have been corrected"
    record.unlink(missing_ok=True)  # so that a run that stops here is never compared with the wrong rows
    for name, rows in splits.items():
        if name in stale:
            set_aside(paths[name], reason)
        write_text(paths[name], "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows))
    write_text(record, json.dumps({"version": _VERSION, "splits": made}))
    return splits


def _read(path: Path) -> list[Row]:
    rows = list(json_rows(path)) if path.exists() else []
    for origin, row in rows:
        if not (isinstance(row, dict) and isinstance(row.get(_PATH), str)):
            raise AsrError(f"{origin}: not a JSON object with an {_PATH}; mend the line, and run this again")
    return [row for _, row in rows]


def _merged(earlier: Splits, present: Splits, made: Splits) -> tuple[Splits, set[str]]:
    """`made`, with the changes that led from `earlier` to `present`; and the splits with a change that does not fit."""
    theirs = defaultdict[str, list[tuple[str, Row]]](list)
    for name, rows in present.items():
        for row in rows:
            theirs[row[_PATH]].append((name, row))
    fresh = {_identity(row): row for rows in made.values() for row in rows}
    changes, stale, recut = dict[str, list[tuple[str, Row]]](), set[str](), set[Path]()
    for name, old in ((name, old) for name, rows in earlier.items() for old in rows):
        new, now = fresh.get(_identity(old)), theirs.pop(old[_PATH], [])
        if new != old:
            recut.add(Path(old[_PATH]).parent)
        if now == [(name, old)] or not (now or present[name]):  # to delete or empty a manifest is to start afresh
            continue
        if new:
            changes[new[_PATH]] = [(split, row | {_PATH: new[_PATH]}) for split, row in now]
        else:
            stale |= {split for split, _ in now} or {name}
    placed = [each for name, rows in made.items() for row in rows for each in changes.get(row[_PATH], [(name, row)])]
    for path, added in theirs.items():
        if Path(path).parent in recut:
            stale |= {split for split, _ in added}
        else:
            placed += added
    return {name: [row for split, row in placed if split == name] for name in made}, stale


def _identity(row: Row) -> str:
    """Without its file, since clips are numbered again when a recording is cut again."""
    return json.dumps(row | {_PATH: None}, sort_keys=True)
