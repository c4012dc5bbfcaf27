"""Each model's WER on long recordings with no options, and how many sounds without speech get words."""

from collections.abc import Iterator, Sequence

from asr.audio import SAMPLE_RATE
from benchmarks.bench import Bench, Row
from benchmarks.scoring import errors, wer_with_interval
from benchmarks.speech import recording, sounds


def measure(
    bench: Bench,
    models: Sequence[str] = ("auto", "small", "base"),
    files: Sequence[str] = ("dev-clean", "dev-other", "call", "meeting"),
    minutes: float = 15.0,
) -> Iterator[Row]:
    speech = {name: recording(bench.data, name, minutes) for name in files}
    noises = [(each, SAMPLE_RATE) for each in sounds(bench.data)]
    for model in models:
        recognizer, row = bench.load(model, remembers=True), {"Model": f"`{model}`"}
        for name, each in speech.items():
            counts = errors([each], [recognizer.transcribe(each.samples, SAMPLE_RATE, verbatim=name == "meeting").text])
            row[f"{name}, {counts[1].sum():,.0f} words"] = wer_with_interval(counts)
        yield row | {
            f"Of {len(noises)} sounds, with words": sum(bool(x.text) for x in recognizer.transcribe_many(noises))
        }
