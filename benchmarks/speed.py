"""Lockstep beside faster-whisper, or with Parakeet beside ONNX Runtime: whole-process time, WER and peak memory."""

import argparse
import os
import random
import shutil
import sys
import tempfile
from functools import partial
from itertools import cycle
from pathlib import Path

import numpy as np
import soundfile

from asr.audio import SAMPLE_RATE
from asr.data.corpus import read_corpus
from asr.data.utterance import Utterance, refuse
from asr.text.error_rates import bootstrap_interval, word_edits
from asr.text.normalise import normalise_english
from benchmarks.measure import describe_machine, print_header, print_row, run_measured
from benchmarks.peer import converted_model

_AVX2_CAP = {"ATEN_CPU_CAPABILITY": "avx2"} | dict.fromkeys(
    ("ONEDNN_MAX_CPU_ISA", "MKL_ENABLE_INSTRUCTIONS", "FBGEMM_ENABLE_INSTRUCTIONS", "CT2_FORCE_CPU_ISA"), "AVX2"
)
References = dict[str, list[str]]  # a file's stem, to the text of each utterance in it


def write_joined(utterances: list[Utterance], minutes: float, folder: Path, repeat: bool = False) -> References:
    texts = []
    with soundfile.SoundFile(folder / "joined.flac", "w", SAMPLE_RATE, 1) as joined:
        for utterance in cycle(utterances) if repeat else utterances:
            if joined.frames >= minutes * 60 * SAMPLE_RATE:
                break
            joined.write(utterance.recording().read())
            texts.append(utterance.text)
    return {"joined": texts}


def write_clips(utterances: list[Utterance], count: int, folder: Path) -> References:
    chosen = random.Random(0).sample(utterances, min(count, len(utterances)))
    return {Path(shutil.copyfile(u.audio, folder / Path(u.audio).name)).stem: [u.text] for u in chosen}


def errors_in(texts: list[str], heard: str) -> np.ndarray:
    """[2, utterances]: the errors and the words of each of the `texts` of one recording. Errors go where they fall."""
    said = [normalise_english(text) for text in texts]
    lengths = [len(text.split()) for text in said]
    at_word, position = np.zeros(sum(lengths)), 0
    for kind, reference, hypothesis in word_edits(" ".join(said), normalise_english(heard)):
        at_word[position : position + len(reference)] += kind != "equal"
        at_word[max(position - 1, 0)] += len(hypothesis) * (kind == "insert")
        position += len(reference)
    return np.array([[part.sum() for part in np.split(at_word, np.cumsum(lengths)[:-1])], lengths])


def errors_by_utterance(references: References, outputs: Path) -> np.ndarray:
    found = [
        errors_in(texts, (outputs / f"{stem}.txt").read_text(encoding="utf-8")) for stem, texts in references.items()
    ]
    return np.concatenate(found, 1)


def commands(model: str, work: Path) -> tuple[list[object], list[object]]:
    """Ours and the peer's, with like settings."""
    ours = [sys.executable, "-m", "asr", "transcribe", "--device", "cpu", "--model", model, "--language", "en"]
    if model != "parakeet":
        peer = [sys.executable, "-m", "benchmarks.peer", "--model", converted_model(model, work), "--language", "en"]
        return [*ours, "--beam-size", 5], [*peer, "--beam-size", 5]
    folder = work / f"onnx-{model}"
    if not (folder / "config.json").exists():
        run_measured([sys.executable, "-m", "benchmarks.onnx_export", model, folder])
    return ours, [sys.executable, "-m", "benchmarks.onnx_peer", "--model", folder]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("librispeech", type=Path, help="the folder that holds the subsets")
    parser.add_argument("--subsets", nargs="+", default=["dev-clean", "dev-other"])
    parser.add_argument("--model", default="base")
    parser.add_argument("--minutes", type=float, default=60, help="of the joined file, or 0; the first subset repeats")
    parser.add_argument("--clips", type=int, default=300, help="0 leaves them out")
    parser.add_argument("--work", type=Path, default=Path("runs/benchmarks"), help="keeps the peer's converted model")
    parser.add_argument("--avx2", action="store_true", help="let neither system use newer instructions")
    flags = parser.parse_args()
    os.environ.update(_AVX2_CAP if flags.avx2 else {})

    (ours, peer), settings = commands(flags.model, flags.work), ["--threads", 2]
    print(describe_machine("torch", "faster-whisper", "ctranslate2", "onnxruntime"), end="\n\n")
    print_header("Work", "Audio", "Time: ours, peer", "Speed-up", "WER %: ours, peer", "Difference (95%)", "Peak MB")
    with tempfile.TemporaryDirectory() as scratch:
        warm = Path(scratch, "warm")
        warm.mkdir()
        shutil.copy(Path(__file__).parent.parent / "asr" / "sample.flac", warm)
        for system in (ours, peer):  # downloads, the choice of kernels and the disk cache are not what is measured
            run_measured([*system, *settings, warm, "--output-dir", Path(scratch, "unused")])
        for subset in flags.subsets:
            faults: list[str] = []
            utterances = read_corpus(flags.librispeech / subset, faults)
            refuse(faults)
            joined = partial(write_joined, repeat=subset == flags.subsets[0])
            for name, write, size in (("joined", joined, flags.minutes), ("clips", write_clips, flags.clips)):
                if not size:
                    continue
                audio = Path(scratch, f"{subset}-{name}")
                audio.mkdir()
                references = write(utterances, size, audio)
                minutes = sum(soundfile.info(path).duration for path in audio.iterdir()) / 60
                costs, errors = [], []
                for system, outputs in ((ours, Path(f"{audio}-ours")), (peer, Path(f"{audio}-peer"))):
                    costs.append(run_measured([*system, *settings, audio, "--output-dir", outputs]))
                    counts, words = errors_by_utterance(references, outputs)
                    errors.append(100 * counts)
                low, high = bootstrap_interval(errors[0] - errors[1], words)
                print_row(
                    f"{subset}, {'one file' if name == 'joined' else f'{len(references)} clips'}",
                    f"{minutes:.1f} min",
                    ", ".join(f"{cost.seconds:.1f} s" for cost in costs),
                    f"{costs[1].seconds / costs[0].seconds:.2f}",
                    ", ".join(f"{counts.sum() / words.sum():.2f}" for counts in errors),
                    f"{(errors[0] - errors[1]).sum() / words.sum():+.2f} ({low:+.2f} to {high:+.2f})",
                    ", ".join(f"{cost.peak_megabytes:.0f}" for cost in costs),
                )


if __name__ == "__main__":
    main()
