"""What fine-tuning on speechocean gains on its other speakers, and what it costs on other speech."""

import json
from collections.abc import Iterator

from asr.audio import SAMPLE_RATE
from asr.train.recipe_files import load_recipe
from benchmarks.bench import Bench, Row
from benchmarks.measures.recipes import trained
from benchmarks.scoring import difference, errors, wer
from benchmarks.speech import drawn, recording


def measure(
    bench: Bench, recipe: str = "finetune/parakeet", precision: str = "auto", count: int = 120
) -> Iterator[Row]:
    run = trained(bench, recipe, "speechocean", precision)
    results, models = json.loads((run / "results.json").read_text()), (str(run), load_recipe(recipe).finetune.model)
    rates = (100 * results[when]["dev"]["wer"] for when in ("before", "scores"))
    minutes = results["training"]["seconds"] / 60
    yield {
        "Speech": f"speechocean dev, after {minutes:.0f} minutes of steps",
        "WER %: before, after": "{:.1f}, {:.1f}".format(*rates),
    }
    speech = {name: drawn(bench.data / "librispeech" / name, count) for name in ("dev-clean", "dev-other")}
    recognizers = list(map(bench.load, models))
    for name, clips in (speech | {"meeting": [recording(bench.data, "meeting", 0)]}).items():
        audio = [(clip.samples, SAMPLE_RATE) for clip in clips]
        texts = ([each.text for each in it.transcribe_many(audio, language="en", verbatim=True)] for it in recognizers)
        after, before = (errors(clips, each) for each in texts)
        yield {
            "Speech": f"{name}, {before[1].sum():,.0f} words",
            "WER %: before, after": f"{wer(before)}, {wer(after)}",
            "Difference (95%)": difference(after, before),
        }
