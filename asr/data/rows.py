"""From the rows of a sheet or a manifest to utterances."""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from asr.data.columns import Channels, Row, channel_name, excerpt
from asr.data.utterance import BadRow, Utterance

# Each field's spellings, in order of preference.
AUDIO: tuple[str, ...] = (
    "audio_filepath",
    "file_name",
    "path",
    "audio",
    "audio_path",
    "filename",
    "file",
    "wav",
    "wav_filename",
)
AUDIO += ("file_path", "filepath", "audio_file", "wav_path", "audio_file_path")
TEXT = ("text", "sentence", "transcription", "transcript", "normalized_text")
_SPEAKER = ("speaker", "speaker_id", "client_id", "spk_id")
_LANGUAGE = ("language", "lang", "locale")
LABELS = frozenset({*TEXT, *_SPEAKER, *_LANGUAGE})
_SHEET_ERROR = re.compile(r"#(DIV/0!|N/A|NAME\?|(NULL|NUM|REF|VALUE|SPILL|CALC)!)|Err:\d{3}")

Placed = tuple[str, Row]  # a row, after its place as file:line


def utterances(rows: Sequence[Placed | str], folders: Sequence[str], faults: list[str]) -> Iterator[Utterance]:
    """A text in place of a row is its fault, so that faults stay in the file's order."""
    channels = Channels(channel_name(each[1]) for each in rows if not isinstance(each, str))
    to_the_end: dict[tuple[str, int | None], Utterance] = {}  # the first row that runs to the end of a recording
    for each in rows:
        try:
            if isinstance(each, str):
                faults.append(each)
                continue
            utterance = first = _utterance(*each, folders, channels)
            if not utterance.is_excerpt or utterance.seconds is None:
                first = to_the_end.setdefault((utterance.audio, utterance.channel), utterance)
            if first.text != utterance.text:  # so some column selects a part, under a name that is not known
                raise BadRow(
                    f"{first.origin} has another text for this audio up to its end; name its times start and end"
                )
            yield utterance
        except BadRow as error:
            faults.append(f"{each[0]}: {error}")


def labels(row: Row) -> tuple[str, str | None, str | None]:
    """Its text, its speaker and its language."""
    text, speaker, language = (_first(row, keys) for keys in (TEXT, _SPEAKER, _LANGUAGE))
    if not isinstance(text, str):
        raise BadRow("has no text")
    if _SHEET_ERROR.fullmatch(text.strip()):
        raise BadRow(f"its text is a spreadsheet's error, {text.strip()}")
    speaker = None if speaker is None else str(speaker).strip() or None
    return " ".join(text.split()), speaker, language.strip() or None if isinstance(language, str) else None


def _first(row: Row, keys: Sequence[str]) -> Any:
    for key in keys:
        if key in row:
            return row[key]
    return None


def _utterance(origin: str, row: Row, folders: Sequence[str], channels: Channels) -> Utterance:
    if not isinstance(name := _first(row, AUDIO), str) or not name.strip():
        raise BadRow("names no audio file")
    text, speaker, language = labels(row)
    start, seconds = excerpt(row)
    audio = find_audio(name := name.strip(), folders)
    channel = channels.of(channel_name(row), audio)
    default_id = name + f"#{channel}" * bool(channel) + ("" if start is None else f"@{start:.3f}")
    return Utterance(
        id=default_id if row.get("id") in (None, "") else str(row["id"]).strip(),
        audio=audio,
        text=text,
        origin=origin,
        speaker=speaker,
        start=start or 0.0,
        seconds=seconds,
        is_excerpt=start is not None,
        channel=channel,
        language=language,
    )


def audio_folders(sheet: Path) -> list[str]:
    """Its own, and those in which Common Voice and LJSpeech keep their clips."""
    return [str(folder) for folder in (sheet.parent, sheet.parent / "clips", sheet.parent / "wavs") if folder.is_dir()]


def recipe_folders(folder: Path) -> list[str]:
    """Kaldi's and lhotse's paths begin where their recipe was run, which is up to two folders above."""
    return [os.path.join(folder, *[os.pardir] * depth) for depth in range(3)]


def find_audio(name: str, folders: Sequence[str]) -> str:
    for spelling in (name, name.replace("\\", "/"), f"{name}.wav", f"{name}.flac"):
        for folder in folders:
            if os.path.isfile(path := os.path.join(folder, spelling)):
                return path
    raise BadRow(f"its audio is missing: {name}")
