"""Corpora that are folders: Kaldi's, LibriSpeech's, and audio beside text files."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from asr.data.columns import Channels, parse_seconds
from asr.data.rows import find_audio, recipe_folders
from asr.data.utterance import BadRow, Utterance
from asr.errors import AsrError
from asr.files import is_audio, numbered_lines, read_text

_Table = dict[str, tuple[str, str]]  # an id, to its file:line and the rest of that line


def read_kaldi(folder: Path, faults: list[str]) -> Iterator[Utterance]:
    def optional(name: str) -> _Table:
        return _read_table(folder / name, faults) if (folder / name).exists() else {}

    recordings, texts = _read_table(folder / "wav.scp", faults), _read_table(folder / "text", faults)
    segments, speakers = optional("segments"), optional("utt2spk")
    sides = {name: "".join(row.lower().split()[1:2]) for name, (_, row) in optional("reco2file_and_channel").items()}
    if "0" not in sides.values():  # NIST's channels count from 1
        sides = {name: f"ch{side}" if side.isdecimal() else side for name, side in sides.items()}
    folders, channels = recipe_folders(folder), Channels(sides.values())
    for name, (origin, text) in texts.items():
        blamed, recording, start, seconds = origin, name, 0.0, None
        try:
            if segments:
                if name not in segments:
                    raise BadRow(f"{name} is not in segments")
                blamed, span = segments[name]
                recording, start, seconds = _parse_span(span)
            if recording not in recordings:
                raise BadRow(f"{recording} is not in wav.scp")
            blamed, location = recordings[recording]
            if location.endswith("|"):
                raise BadRow(f"{recording} is a shell command, which is never run; convert it to an audio file first")
            speaker = speakers[name][1] if name in speakers else None
            audio = find_audio(location, folders)
            part = start, seconds, bool(segments), channels.of(sides.get(recording, ""), audio)
            yield Utterance(name, audio, " ".join(text.split()), origin, speaker, *part)
        except BadRow as error:
            faults.append(f"{blamed}: {error}")
    faults += [
        f"{at}: {name} is not in text" for name, (at, _) in (segments or recordings).items() if name not in texts
    ]


def read_librispeech(files: Sequence[Path], faults: list[str]) -> Iterator[Utterance]:
    audio = {os.path.splitext(path)[0]: str(path) for path in files if is_audio(path)}
    for listing in (path for path in files if path.name.endswith(".trans.txt")):
        for name, (origin, text) in _read_table(listing, faults).items():
            if path := audio.get(str(listing.parent / name)):
                yield Utterance(name, path, " ".join(text.split()), origin, speaker=name.split("-")[0])
            else:
                faults.append(f"{origin}: its audio is missing: {name}")


def read_pairs(folder: Path, files: Sequence[Path], faults: list[str]) -> Iterator[Utterance]:
    texts = {path.with_suffix(""): path for path in files if path.suffix.lower() == ".txt"}
    for path in filter(is_audio, files):
        try:
            if (label := texts.get(path.with_suffix(""))) is None:
                raise AsrError(f"{path}: has no {path.stem}.txt beside it; for subtitles or no text, see asr prepare")
            name = path.relative_to(folder).with_suffix("").as_posix()
            yield Utterance(name, str(path), " ".join(read_text(label).split()), f"{label}:1")
        except AsrError as error:
            faults.append(str(error))


def _read_table(path: Path, faults: list[str]) -> _Table:
    table: _Table = {}
    for origin, line in numbered_lines(path):
        name, *rest = line.split(maxsplit=1)
        if name in table:
            faults.append(f"{origin}: {name} is already at {table[name][0]}")
        table.setdefault(name, (origin, "".join(rest)))
    return table


def _parse_span(span: str) -> tuple[str, float, float | None]:
    if len(span.split()) != 3:
        raise BadRow("expected an utterance, a recording, a start and an end")
    recording, first, last = span.split()
    start = parse_seconds(first, "start") or 0.0
    if last in ("-1", "-1.0"):  # Kaldi's mark for the end of the recording
        return recording, start, None
    end = parse_seconds(last, "end") or 0.0
    if end <= start:
        raise BadRow("does not end after it starts")
    return recording, start, end - start
