"""Beside faster-whisper, or for Parakeet beside ONNX Runtime: the whole process's time and memory, and WER."""

import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from benchmarks.bench import ASR, Bench, Row, run_measured
from benchmarks.peers import peer_command
from benchmarks.scoring import difference, errors, wer
from benchmarks.speech import Speech, drawn, recording, write_all


def measure(
    bench: Bench,
    models: Sequence[str] = ("parakeet", "base"),
    files: Sequence[str] = ("dev-clean", "dev-other", "call"),
    minutes: float = 15.0,
    clips: int = 100,
) -> Iterator[Row]:
    works = {f"{name}, one file": [recording(bench.data, name, minutes)] for name in files}
    works |= {f"dev-other, {clips} clips": drawn(bench.data / "librispeech/dev-other", clips)} if clips else {}
    for model in models:
        _run(bench, model, drawn(bench.data / "librispeech/dev-other", 1))  # downloads and first starts do not count
        for name, speech in works.items():
            costs, counts = zip(*_run(bench, model, speech), strict=True)
            yield {
                "Model": f"`{model}`",
                "Speech": name,
                "Minutes": f"{sum(each.seconds for each in speech) / 60:.1f}",
                "Seconds: ours, peer": ", ".join(f"{cost.seconds:.0f}" for cost in costs),
                "Speed-up": f"{costs[1].seconds / costs[0].seconds:.2f}",
                "WER %: ours, peer": ", ".join(map(wer, counts)),
                "Difference (95%)": difference(*counts),
                "Peak MB: ours, peer": ", ".join(f"{cost.peak_megabytes:.0f}" for cost in costs),
            }


def _run(bench: Bench, model: str, speech: Sequence[Speech]) -> list[tuple]:
    with tempfile.TemporaryDirectory() as scratch:
        audio, outs = write_all(Path(scratch, "audio"), speech), [Path(scratch, "ours"), Path(scratch, "peer")]
        ours = [*ASR, "transcribe", audio, "--model", model, "--language", "en", "--verbatim", "--output-dir", outs[0]]
        costs = list(map(run_measured, [ours + bench.flags, peer_command(bench, model, audio, outs[1])]))
        texts = ([(out / f"{number}.txt").read_text(encoding="utf-8") for number in range(len(speech))] for out in outs)
        return [(cost, errors(speech, heard)) for cost, heard in zip(costs, texts, strict=True)]
