"""The candidates for the speech that Parakeet cannot take: their errors with no options, and their time."""

import time
from collections.abc import Iterator, Sequence

from asr.audio import SAMPLE_RATE
from asr.text.normalise import fold, scoring_words
from benchmarks.bench import Bench, Row
from benchmarks.scoring import errors, wer
from benchmarks.speech import drawn, fleurs, on_a_bad_line


def measure(bench: Bench, models: Sequence[str] = ("turbo", "small"), clips: int = 20) -> Iterator[Row]:
    foreign = fleurs(bench.data, "de", "es")[:: max(1, 40 // clips)]
    sets = {
        "Mandarin": drawn(bench.data / "aishell", clips, "zh-CN"),
        "German, Spanish": foreign,
        "The same, bad line": [on_a_bad_line(each, 3) for each in foreign],
    }
    for model in models:
        recognizer, row, began = bench.load(model), {"Model": f"`{model}`"}, time.perf_counter()
        for name, speech in sets.items():
            language = "zh-CN" if name == "Mandarin" else None  # for the script of its reference
            found = recognizer.transcribe_many([(each.samples, SAMPLE_RATE) for each in speech], language=language)
            row[name] = wer(errors(speech, [each.text for each in found], lambda it: " ".join(scoring_words(fold(it)))))
        seconds = sum(each.seconds for speech in sets.values() for each in speech)
        yield row | {"Seconds for a minute": f"{60 * (time.perf_counter() - began) / seconds:.0f}"}
