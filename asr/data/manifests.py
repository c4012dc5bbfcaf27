"""Corpora in JSON: a row on each line or an array of them, as NeMo and Hugging Face write them, and lhotse's cuts."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from asr.data.columns import Row, column_key
from asr.data.rows import AUDIO, Placed, audio_folders, recipe_folders, utterances
from asr.data.utterance import BadRow, Utterance
from asr.files import read_text

_BETWEEN_ROWS = re.compile(r"[\s\ufeff,\[\]]*")  # files that were joined keep their byte-order marks


def read_manifest(path: Path, faults: list[str]) -> Iterator[Utterance]:
    rows, has_cuts = list[Placed | str](), False
    for origin, value in json_rows(path):
        try:
            if isinstance(value, ValueError | RecursionError):
                raise BadRow(f"not valid JSON: {getattr(value, 'msg', 'too large')}")
            if not isinstance(value, dict):
                raise BadRow("expected a JSON object")
            has_cuts |= "supervisions" in value
            rows += [(origin, row) for row in (_supervisions(value) if "supervisions" in value else [_flat(value)])]
        except BadRow as error:
            rows.append(f"{origin}: {error}")
    return utterances(rows, recipe_folders(path.parent) if has_cuts else audio_folders(path), faults)


def json_rows(path: Path) -> Iterator[tuple[str, Any]]:
    """Each row, or else its error, after its file:line."""
    text = read_text(path)
    return _array_values(path, text) if re.match(r"\s*\[\s*[{\]]", text) else _line_values(path, text)


def _line_values(path: Path, text: str) -> Iterator[tuple[str, Any]]:
    for number, row in enumerate(text.split("\n"), start=1):
        try:
            if row := row.lstrip("\ufeff").strip():
                yield f"{path}:{number}", json.loads(row)
        except (ValueError, RecursionError) as error:
            yield f"{path}:{number}", error


def _array_values(path: Path, text: str) -> Iterator[tuple[str, Any]]:
    decoder, line, place = json.JSONDecoder(), 1, 0
    while (start := _BETWEEN_ROWS.match(text, place).end()) < len(text):  # type: ignore[union-attr]
        line += text.count("\n", place, start)
        try:
            value, place = decoder.raw_decode(text, start)
        except (ValueError, RecursionError) as error:
            yield f"{path}:{getattr(error, 'lineno', line)}", error
            return
        yield f"{path}:{line}", value
        line += text.count("\n", start, place)
    if not text.rstrip().endswith("]"):
        yield f"{path}:{line}", json.JSONDecodeError("the array is cut short", "", 0)


def _flat(value: dict[str, Any]) -> Row:
    """Hugging Face's datasets keep the path, and at times a part, in an object of its own."""
    row = {column_key(key): each for key, each in value.items()}
    for key in AUDIO:
        if isinstance(inner := row.get(key), dict):
            row = {column_key(name): each for name, each in inner.items()} | row | {key: inner.get("path")}
    return row


def _supervisions(cut: dict[str, Any]) -> list[Row]:
    """Their times count from the start of the cut."""
    try:
        recording, rows = cut["recording"], list[Row]()
        if changes := [each["name"] for each in recording.get("transforms") or () if each["name"] != "Resample"]:
            raise BadRow(f"its recording is changed by {changes[0]}; give the cuts from before augmentation")
        for each in cut["supervisions"]:
            channels = each.get("channel", cut.get("channel", 0))
            channel, *others = channels if isinstance(channels, list) else [channels]
            source = next(source for source in recording["sources"] if channel in source["channels"])
            if source["type"] != "file":
                raise BadRow(f"its audio comes from a {source['type']}; convert it to an audio file first")
            name = cut["id"] if len(cut["supervisions"]) == 1 else each["id"]
            row = {"id": name, "path": source["source"], "text": each.get("text"), "speaker": each.get("speaker")}
            row |= {"start": max(0, cut["start"] + each["start"]), "duration": each["duration"]}
            row |= {"language": each.get("language")}
            is_one_of_many = len(source["channels"]) > 1 and not others
            rows.append(row | {"channel": f"ch{source['channels'].index(channel) + 1}" if is_one_of_many else None})
    except (KeyError, TypeError, ValueError, AttributeError, StopIteration) as error:
        raise BadRow("not a lhotse cut of one recording, with its sources and supervisions") from error
    return rows
