"""Models that were trained from nothing: on other voices, with a language model, and in noise that they never met."""

import json
from collections.abc import Iterator, Sequence
from itertools import cycle
from pathlib import Path

from asr.audio import SAMPLE_RATE
from asr.text.normalise import fold
from benchmarks.bench import Bench, Row
from benchmarks.measures.recipes import trained
from benchmarks.scoring import errors, wer
from benchmarks.speech import Speech, drawn, recording, sounds, with_noise

_DECIBELS, _SHARED_WORDS = 10, 8


def measure(
    bench: Bench, recipes: Sequence[str] = ("librispeech/mini",), precision: str = "auto", count: int = 400
) -> Iterator[Row]:
    clean, other = (drawn(bench.data / "librispeech" / name, count) for name in ("dev-clean", "dev-other"))
    pairs = zip(clean, cycle(sounds(bench.data)), strict=False)
    noisy = [clip._replace(samples=with_noise(clip.samples, sound, _DECIBELS)) for clip, sound in pairs]
    tests = {
        "dev-clean": (clean, None),
        "With `--lm`": (clean, _novels(bench, clean)),
        f"In noise at {_DECIBELS} dB": (noisy, None),
        "dev-other": (other, None),
        "meeting": ([recording(bench.data, "meeting", 0)], None),
    }
    for name in recipes:
        recognizer = bench.load(str(run := trained(bench, name, "librispeech", precision)))
        minutes = json.loads((run / "results.json").read_text())["training"]["seconds"] / 60
        row: Row = {"Recipe": f"`{name}`", "Minutes": round(minutes)}
        for title, (clips, lm) in tests.items():
            found = recognizer.transcribe_many([(clip.samples, SAMPLE_RATE) for clip in clips], lm=lm)
            row[title] = wer(errors(clips, [each.text for each in found], fold))
        yield row


def _novels(bench: Bench, speech: Sequence[Speech]) -> Path:
    """One text of those from which none of the `speech` was read."""
    if not (path := bench.work / "novels.txt").exists():
        said = (fold(clip.texts[0]).split() for clip in speech)
        openings = [" ".join(words[:_SHARED_WORDS]) for words in said if len(words) >= _SHARED_WORDS]
        files = sorted((bench.data / "100_english_novels/corpus").glob("*.txt"))
        texts = ((text := each.read_text(encoding="utf-8", errors="ignore"), fold(text)) for each in files)
        path.write_text("\n".join(text for text, plain in texts if not any(it in plain for it in openings)), "utf-8")
    return path
