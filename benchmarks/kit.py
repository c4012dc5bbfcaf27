"""Packs .cuda-kit with all that an offline GPU node lacks: speech, and a few wheels.

AN4 travels whole and lossless, because its WER is reported. LibriSpeech is only timed, and the cost of a step depends
on lengths and vocabulary, not on what is said. So every utterance's text and length travel, with one tape of audio
from which they are all cut.
"""

import json
import random
import shutil
import subprocess
import sys
import tempfile
from importlib.metadata import version
from pathlib import Path

import soundfile

from asr.audio import SAMPLE_RATE
from asr.data.corpus import read_corpus
from asr.errors import AsrError
from benchmarks.speech import drawn
from benchmarks.tables import ROOT
from tests.support import write_manifest

# Each is followed by what it imports. Torch and transformers bring the rest: filelock, regex and typing-extensions.
PACKAGES = (
    *("jiwer", "rapidfuzz", "platformdirs", "psutil", "silero-vad", "soxr", "tomli-w"),
    *("pydantic", "pydantic-core", "annotated-types", "typing-inspection"),
    *("soundfile", "cffi", "pycparser", "whisper-normalizer", "more-itertools"),
)
OWN_SPLITS = ["data.train=train", "data.dev=dev", "data.test=[]", "data.download=false", "data.max_seconds=40"]
MAX_BYTES = 64 << 20  # with the checkout
_PLATFORMS = [*(f"manylinux_2_{glibc}_x86_64" for glibc in range(28, 16, -1)), "manylinux2014_x86_64"]
_TAPE_CLIPS = 19  # about four minutes
_RUN = """kit=$(cd "$(dirname "$0")" && pwd)
exec "${PYTHON:-python3}" -P "$kit/../benchmarks/kit_run.py" --kit "$kit" "$@"
"""
_CREDITS = """AN4: Carnegie Mellon University.
LibriSpeech: Panayotov, Chen, Povey and Khudanpur, 2015; CC BY 4.0. Excerpts, joined and encoded as Opus.
"""


def build(data: Path, kit: Path) -> int:
    """Returns its bytes, with the checkout's. A failure leaves an earlier kit as it was."""
    with tempfile.TemporaryDirectory() as scratch:
        pack_speech(data, draft := Path(scratch, "kit"))
        pip = [sys.executable, "-m", "pip", "download", "--quiet", "--no-deps", "--only-binary=:all:"]
        pip += [f"--dest={draft / 'wheels'}", "--python-version=3.12", *(f"--platform={name}" for name in _PLATFORMS)]
        subprocess.run([*pip, *(f"{name}=={version(name)}" for name in PACKAGES)], check=True)
        (draft / "run").write_text(_RUN)
        tracked = subprocess.check_output(["git", "ls-files", "-zco", "--exclude-standard"], cwd=ROOT, text=True)
        paths = [*draft.rglob("*"), *(ROOT / name for name in tracked.split("\0"))]
        if (size := sum(path.stat().st_size for path in paths if path.is_file())) >= MAX_BYTES:
            raise AsrError(f"the kit is too large: {size >> 20} MiB with the checkout, of at most {MAX_BYTES >> 20}")
        shutil.rmtree(kit, ignore_errors=True)
        shutil.move(draft, kit)
    return size


def pack_speech(data: Path, kit: Path) -> None:
    for split in ("train", "test"):
        (kit / "an4" / split).mkdir(parents=True)
        rows = []
        for each in read_corpus(data / "an4" / f"{split}.jsonl", []):
            rows.append({"path": f"{split}/{Path(each.audio).stem}.flac", "text": each.text, "speaker": each.speaker})
            soundfile.write(
                kit / "an4" / rows[-1]["path"], *soundfile.read(each.audio, dtype="int16"), compression_level=1.0
            )
        write_manifest(kit / "an4" / f"{split}.jsonl", rows)
    for licence in (data / "an4").glob("LICENSE"):
        shutil.copyfile(licence, kit / "an4/LICENSE")
    subset = data / "librispeech/train-clean-5"  # of train-clean-100, with enough text for the recipes' vocabulary
    texts = (
        {"text": it.text, "duration": round(soundfile.info(it.audio).duration, 2)} for it in read_corpus(subset, [])
    )
    write_manifest(kit / "librispeech/texts.jsonl", texts)
    with soundfile.SoundFile(kit / "librispeech/tape.opus", "w", SAMPLE_RATE, 1, "OPUS", format="OGG") as tape:
        for clip in drawn(subset, _TAPE_CLIPS):
            tape.write(clip.samples)
    (kit / "CREDITS.txt").write_text(_CREDITS)


def unpack_librispeech(kit: Path, folder: Path) -> Path:
    """With the splits `train` and `dev`. As FLAC, which costs the loader what the real corpus does."""
    samples, rate = soundfile.read(kit / "librispeech/tape.opus", dtype="float32")
    rows, draw = [*map(json.loads, (kit / "librispeech/texts.jsonl").read_text().splitlines())], random.Random(0)
    for number, row in enumerate(rows):
        row |= {
            "id": number,
            "path": "tape.flac",
            "offset": round(draw.uniform(0, len(samples) / rate - row["duration"]), 2),
        }
    write_manifest(folder / "train.jsonl", rows)
    write_manifest(folder / "dev.jsonl", rows[:4])
    soundfile.write(folder / "tape.flac", samples.clip(-1, 1), rate)
    return folder


if __name__ == "__main__":
    try:
        print(f".cuda-kit: {build(Path(sys.argv[1]), ROOT / '.cuda-kit') / 2**20:.1f} MiB with the checkout")
    except (AsrError, OSError, subprocess.CalledProcessError) as error:
        sys.exit(f"{error}; DATA must hold an4 and librispeech/train-clean-5")
