"""`finetune/tiny` on speechocean: its gain, what it costs elsewhere, its step beside transformers', and its export."""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import torch
from transformers import WhisperForConditionalGeneration, WhisperProcessor
from transformers.utils import logging

import asr
from asr.backends.cpu.backend import CpuBackend
from asr.cli.process import tune_process
from asr.cluster import Cluster
from asr.data.corpus import read_corpus
from asr.data.utterance import Utterance
from asr.families import model_names
from asr.text.error_rates import Errors, count_errors
from asr.text.normalise import normalise_english
from asr.train.loader import Shard
from asr.train.objectives.criterion import Criterion
from asr.train.pipeline import prepare
from asr.train.recipe_files import load_recipe
from asr.train.run_folder import RunFolder
from asr.train.step import TrainStep
from benchmarks.measure import describe_machine, print_header, print_row, run_measured
from benchmarks.peer import convert

_ASR = [sys.executable, "-m", "asr"]


def wer(utterances: Sequence[Utterance], texts: Sequence[str]) -> str:
    pairs = (map(normalise_english, (u.text, text)) for u, text in zip(utterances, texts, strict=True))
    return f"{100 * sum((count_errors(*pair) for pair in pairs), Errors()).wer:.2f}"


def our_texts(model: object, utterances: Sequence[Utterance], **options: object) -> list[str]:
    recognizer = asr.load(model, device="cpu", threads=2)
    return [each.text for each in recognizer.transcribe_many([u.audio for u in utterances], language="en", **options)]


def gain(data: Path, out: Path) -> None:
    command = [
        "train",
        "finetune/tiny",
        "--data",
        data / "speechocean",
        "--out",
        out,
        "--device",
        "cpu",
        "--threads",
        2,
    ]
    cost, results = run_measured([*_ASR, *command]), json.loads((out / "results.json").read_text())
    print(f"The whole command took {cost.seconds / 60:.1f} min and {cost.peak_megabytes:.0f} MB.\n")
    print_header("Model", "speechocean dev, WER %", "dev-clean, WER %", "dev-clean clips with capitals and marks")
    clean = read_corpus(data / "librispeech/dev-clean", [])
    for model, scores in (("tiny", results["before"]), (out, results["scores"])):
        texts = our_texts(model, clean)
        styled = sum(text[:1].isupper() and not text.isupper() and not text[-1].isalnum() for text in texts)
        print_row(model, f"{100 * scores['dev']['wer']:.2f}", wer(clean, texts), f"{styled} of {len(texts)}")


def exported(data: Path, out: Path) -> None:
    from faster_whisper import WhisperModel

    clips = read_corpus(data / "speechocean/dev", [])[::3]
    audios, greedy = [clip.recording().read() for clip in clips], {"language": "en", "beam_size": 1}
    print_header(f"The export, greedy, on {len(clips)} clips", "WER %")
    print_row("Lockstep", wer(clips, our_texts(out, clips, beam_size=1)))
    with tempfile.TemporaryDirectory() as scratch:
        folder, texts = Path(scratch, "exported"), []
        subprocess.run([*_ASR, "export", out, "--out", folder], check=True)
        model, processor = (
            kind.from_pretrained(folder) for kind in (WhisperForConditionalGeneration, WhisperProcessor)
        )
        for first in range(0, len(audios), 8):
            features = processor(audios[first : first + 8], sampling_rate=16000, return_tensors="pt").input_features
            texts += processor.batch_decode(model.generate(features, language="en"), skip_special_tokens=True)
        print_row("transformers", wer(clips, texts))
        peer = WhisperModel(str(convert(folder, Path(scratch, "converted"))), "cpu", cpu_threads=2)
        texts = ["".join(segment.text for segment in peer.transcribe(audio, **greedy)[0]) for audio in audios]
        print_row("faster-whisper", wer(clips, texts))


def step_speed(data: Path, steps: int = 5) -> None:
    """All weights, on the same unjoined clips and labels, from samples to the end of Adam's update."""
    plain = [
        "finetune.weights=all",
        "finetune.distil=0",
        "finetune.language=en",
        "finetune.restyle=false",
        "train.peak_rate=1e-5",
    ]
    clips = ["data.train=dev", "data.dev=[]", "data.test=[]", "augment.join=0", "augment.speeds=[1]", "augment.tempo=1"]
    recipe = load_recipe("finetune/tiny", [*plain, *clips])
    with tempfile.TemporaryDirectory() as scratch:
        prepared = prepare(recipe, data / "speechocean", RunFolder(Path(scratch)), Cluster())
    CpuBackend().prepare_training(prepared.model)
    train_step = TrainStep(
        Criterion(prepared.model, recipe, prepared.train), recipe.train, steps + 1, "fp32", Cluster()
    )
    model = WhisperForConditionalGeneration.from_pretrained(model_names()["tiny"]).train()
    model.model.encoder.embed_positions.requires_grad_(False)
    processor = WhisperProcessor.from_pretrained(model_names()["tiny"])
    adam = torch.optim.AdamW([each for each in model.parameters() if each.requires_grad], lr=1e-5, fused=True)

    def ours() -> None:
        train_step.backward(number, Shard([batch], batch.label_count, 0))
        train_step.update(number)

    def theirs() -> None:
        audios = [row[:count].numpy() for row, count in zip(batch.samples, batch.sample_counts, strict=True)]
        features = processor(audios, sampling_rate=16000, return_tensors="pt").input_features
        model(features, labels=batch.labels.masked_fill(~batch.is_label, -100)).loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), recipe.train.clip)
        adam.step()
        adam.zero_grad()

    seconds, sizes = [], []
    for number, examples in enumerate(prepared.sampler.epoch(0)[: steps + 1], start=1):  # noqa: B007
        batch = prepared.train.batch(examples)
        seconds.append([_timed(ours), _timed(theirs)])
        sizes.append(len(examples))
    own, peer = torch.tensor(seconds[1:]).mean(0).tolist()  # the first step allocates Adam's state
    print_header("Clips in a step", "Lockstep", "transformers", "Speed-up")
    print_row(f"{sum(sizes[1:]) / steps:.0f}", f"{own:.2f} s", f"{peer:.2f} s", f"{peer / own:.1f}")


def _timed(work: Callable[[], None]) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def main() -> None:
    parser, parts = argparse.ArgumentParser(description=__doc__), ["gain", "export", "step"]
    parser.add_argument("data", type=Path, help="holds speechocean and librispeech/dev-clean")
    parser.add_argument("--out", type=Path, default=Path("runs/finetune-tiny"), help="new, if the run is to be timed")
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts)
    flags = parser.parse_args()
    tune_process()
    torch.set_num_threads(2)
    logging.set_verbosity_error()
    print(describe_machine("torch", "transformers", "faster-whisper"), end="\n\n")
    if "gain" in flags.parts:
        gain(flags.data, flags.out)
    if "export" in flags.parts:
        exported(flags.data, flags.out)
    if "step" in flags.parts:
        step_speed(flags.data)


if __name__ == "__main__":
    main()
