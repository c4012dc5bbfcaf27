"""What choosing the model costs on a long English file: the whole process's time, the best of a few runs."""

import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from benchmarks.bench import ASR, Bench, Row, run_measured
from benchmarks.scoring import errors, wer
from benchmarks.speech import recording, write_all


def measure(
    bench: Bench, files: Sequence[str] = ("dev-other", "call"), minutes: float = 15.0, runs: int = 2
) -> Iterator[Row]:
    for name in files:
        with tempfile.TemporaryDirectory() as scratch:
            audio = write_all(Path(scratch, "audio"), [speech := recording(bench.data, name, minutes)])
            costs, rates = {"auto": [], "parakeet": []}, {}
            for model in [*costs] * runs:
                out = Path(scratch, model)
                command = [*ASR, "transcribe", audio, "--model", model, "--output-dir", out, *bench.flags]
                costs[model].append(run_measured(command))
                rates[model] = wer(errors([speech], [(out / "0.txt").read_text(encoding="utf-8")]))
        best = list(map(min, costs.values()))
        yield {
            "Speech": name,
            "Minutes": f"{speech.seconds / 60:.1f}",
            "Seconds: `auto`, `parakeet`": ", ".join(f"{each.seconds:.1f}" for each in best),
            "Ratio": f"{best[0].seconds / best[1].seconds:.2f}",
            "WER %": ", ".join(rates.values()),
            "Peak MB": ", ".join(f"{each.peak_megabytes:.0f}" for each in best),
        }
