"""The kit's speech: packed from the corpora here, and laid out as corpora on the node.

AN4 travels whole and lossless, because its WER is reported. LibriSpeech is only timed, and the cost of a step depends
on lengths and vocabulary, not on what is said. So every utterance's text and length travel, with one tape of audio
from which they are all cut.
"""

import json
import random
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import soundfile

from asr.audio import SAMPLE_RATE
from asr.data.corpus import find_split, read_corpus
from asr.data.utterance import Utterance
from asr.errors import AsrError

TAPE_SECONDS = 240
_SUBSET = "train-clean-5"  # a part of train-clean-100, with enough text for the recipes' vocabulary
_CREDITS = """AN4: Carnegie Mellon University.
LibriSpeech: Panayotov, Chen, Povey and Khudanpur, 2015; CC BY 4.0. Excerpts, joined and encoded as Opus.
"""


def pack(data: Path, kit: Path) -> None:
    an4 = {name: _read(data / "an4", name) for name in ("train", "test")}
    librispeech = _read(data / "librispeech", _SUBSET)
    for name, utterances in an4.items():
        _pack_whole(utterances, kit / "an4", name)
    if (licence := data / "an4" / "LICENSE").exists():
        (kit / "an4" / "LICENSE").write_bytes(licence.read_bytes())
    _pack_tape(librispeech, kit / "librispeech")
    (kit / "CREDITS.txt").write_text(_CREDITS)


def unpack(kit: Path, folder: Path) -> None:
    """LibriSpeech's stand-in, with the splits `train` and `dev`. As FLAC, which costs the loader what the real does."""
    folder.mkdir()
    samples, rate = soundfile.read(kit / "librispeech" / "tape.opus", dtype="float32")
    soundfile.write(folder / "tape.flac", samples.clip(-1, 1), rate)
    rows = [json.loads(line) for line in (kit / "librispeech" / "texts.jsonl").read_text().splitlines()]
    draw = random.Random(0)
    for index, row in enumerate(rows):
        offset = round(draw.uniform(0, len(samples) / rate - row["duration"]), 2)
        row |= {"id": index, "audio_filepath": "tape.flac", "offset": offset}
    write_rows(folder / "train.jsonl", rows)
    write_rows(folder / "dev.jsonl", rows[:4])


def write_rows(path: Path, rows: Iterable[dict]) -> None:
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))


def _read(corpus: Path, split: str) -> list[Utterance]:
    if (path := find_split(corpus, split)) is None:
        raise AsrError(
            f"{corpus}: has no {split}; DATA needs an4/train.jsonl, an4/test.jsonl and librispeech/{_SUBSET}"
        )
    faults: list[str] = []
    utterances = read_corpus(path, faults)
    if faults:
        raise AsrError(faults[0])
    return utterances


def _pack_whole(utterances: list[Utterance], folder: Path, split: str) -> None:
    (folder / split).mkdir(parents=True)
    rows = []
    for utterance in utterances:
        name = f"{split}/{Path(utterance.audio).stem}.flac"
        soundfile.write(folder / name, *soundfile.read(utterance.audio, dtype="int16"), compression_level=1.0)
        rows.append({"audio_filepath": name, "text": utterance.text, "speaker": utterance.speaker})
    write_rows(folder / f"{split}.jsonl", rows)


def _pack_tape(utterances: list[Utterance], folder: Path) -> None:
    folder.mkdir()
    rows = ({"text": each.text, "duration": round(soundfile.info(each.audio).duration, 2)} for each in utterances)
    write_rows(folder / "texts.jsonl", rows)
    parts: list[np.ndarray] = []
    for utterance in random.Random(0).sample(utterances, len(utterances)):  # so that it has many speakers
        if sum(map(len, parts)) < TAPE_SECONDS * SAMPLE_RATE:
            parts.append(utterance.recording().read())
    with soundfile.SoundFile(folder / "tape.opus", "w", SAMPLE_RATE, 1, "OPUS", format="OGG") as tape:
        for part in parts:
            tape.write(part)
