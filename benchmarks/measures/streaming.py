"""The streaming recipes: each clip as a stream, and whole. A run that is in `--work` is used again."""

from collections.abc import Iterator, Sequence

import numpy as np

from asr.data.corpus import read_corpus
from asr.text.normalise import fold
from benchmarks.bench import Bench, Row
from benchmarks.measures.live import compared
from benchmarks.measures.recipes import trained
from benchmarks.scoring import wer_with_interval
from benchmarks.speech import Speech, drawn, joined, recording, spoken


def measure(
    bench: Bench,
    recipes: Sequence[str] = ("an4/streaming", "librispeech/mini-streaming"),
    precision: str = "auto",
    count: int = 150,
) -> Iterator[Row]:
    for name in recipes:
        corpus = name.partition("/")[0]
        recognizer = bench.load(str(trained(bench, name, corpus, precision)))
        for title, clips in _speech(bench, corpus, count).items():
            found, whole, lags = compared(recognizer, [clip._replace(language=None) for clip in clips], fold)
            yield {
                "Recipe": f"`{name}`",
                "Speech": title,
                "Streamed, WER % (95%)": wer_with_interval(found),
                "Whole": wer_with_interval(whole),
                "Ratio": f"{found[0].sum() / whole[0].sum():.2f}",
                "Lag, s: median, 95th percentile": "{:.2f}, {:.2f}".format(*np.percentile(lags, [50, 95])),
            }


def _speech(bench: Bench, corpus: str, count: int) -> dict[str, list[Speech]]:
    if corpus == "an4":
        clips = list(map(spoken, read_corpus(bench.data / "an4/test.jsonl", [])))
        return {"test": clips, "test, joined into one stream": [joined(clips)]}
    subsets = {name: drawn(bench.data / corpus / name, count) for name in ("dev-clean", "dev-other")}
    return {f"{name}, {len(it)} clips": it for name, it in subsets.items()} | {
        "meeting": [recording(bench.data, "meeting", 0)]
    }
