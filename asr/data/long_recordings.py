"""Finds recordings of any length, and the text beside each. Imports no torch."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from asr.audio.recording import Recording
from asr.data.corpus import MANIFEST_ENDINGS
from asr.errors import AsrError
from asr.files import find_files, is_audio

TEXT_SUFFIXES = (".txt", ".srt", ".vtt")  # in order of preference
_MANIFEST_ENDINGS = (*MANIFEST_ENDINGS, ".trans.txt", "wav.scp")
_PROBED_FILES, _PROBED_RECORDINGS = 2000, 20


class LongRecording(NamedTuple):
    name: str  # its path from the folder, with its extension only if it has a namesake
    audio: Path
    text: Path | None
    fault: str | None = None


def pair_recordings(folder: Path, files: Iterable[Path]) -> tuple[list[LongRecording], list[Path]]:
    """The recordings, and the texts that belong to none. talk.mp3 takes talk.txt, talk.mp3.txt or talk.en.srt."""
    files = list(files)
    audio, texts = list(filter(is_audio, files)), defaultdict(list)
    names = {str(name).lower() for path in audio for name in (path, path.with_suffix(""))}
    for path in (path for path in files if path.suffix.lower() in TEXT_SUFFIXES):
        bare = path.with_suffix("")
        is_tagged = str(bare).lower() not in names and path.suffix.lower() != ".txt"
        texts[str(bare.with_suffix("") if is_tagged else bare).lower()].append((is_tagged, path))
    recordings, stems = [], Counter(str(path.with_suffix("")).lower() for path in audio)
    for path in audio:
        stem = str(path.with_suffix("")).lower()
        beside = texts.get(str(path).lower()) or texts.get(stem, [])
        ranked = sorted(beside, key=lambda each: (each[0], TEXT_SUFFIXES.index(each[1].suffix.lower())))
        name = (path if stems[stem] > 1 else path.with_suffix("")).relative_to(folder).as_posix()
        fault = None
        if ranked and ranked[0][0] and len({text.with_suffix("") for _, text in ranked}) > 1:
            choices = ", ".join(text.name for _, text in ranked)
            fault = f"{path}: has several texts ({choices}); name the spoken one {path.stem}{ranked[0][1].suffix}"
        recordings.append(LongRecording(name, path, ranked[0][1] if ranked else None, fault))
    return recordings, [path for name, beside in texts.items() if name not in names for _, path in beside]


def needs_preparing(folder: Path, max_seconds: float) -> bool:
    """Whether it has no manifest, and most of its first recordings have subtitles or are too long to train on."""
    files = list(islice(find_files(folder), _PROBED_FILES))
    if any(path.name.lower().endswith(_MANIFEST_ENDINGS) for path in files):
        return False
    votes = []
    for each in pair_recordings(folder, files)[0][:_PROBED_RECORDINGS]:
        with suppress(AsrError):
            has_subtitles = each.text is not None and each.text.suffix.lower() != ".txt"
            votes.append(has_subtitles or (Recording(each.audio).declared_seconds() or 0) > max_seconds)
    return 2 * sum(votes) > len(votes)
