"""A stream that is fed in tenths of a second, without waiting: its WER beside the file's, and its lag."""

import time
from collections.abc import Iterator, Sequence

import numpy as np

from asr import Recognizer
from asr.audio import SAMPLE_RATE
from asr.text.normalise import fold
from benchmarks.bench import Bench, Row
from benchmarks.scoring import difference, errors, wer
from benchmarks.speech import Speech, recording
from tests.support import matched, words_of

_CHUNK = SAMPLE_RATE // 10


def measure(
    bench: Bench,
    models: Sequence[str] = ("parakeet", "base"),
    files: Sequence[str] = ("dev-clean", "dev-other", "call"),
    minutes: float = 5.0,
    timed: int = 1,
) -> Iterator[Row]:
    for model in models:
        recognizer = bench.load(model, remembers=not timed)
        for name in files:
            speech, began = recording(bench.data, name, minutes), time.process_time()
            commits, cost = streamed(recognizer, speech), time.process_time() - began
            whole = recognizer.transcribe(speech.samples, SAMPLE_RATE, language="en")
            reference = [(fold(word.word).replace(" ", "") or ".", word.start, word.end) for word in words_of(whole)]
            lags = [commits[place][1] - end for (_, _, end), place in matched(reference, [word for word, _ in commits])]
            counts = [errors([speech], [text]) for text in ("".join(word for word, _ in commits), whole.text)]
            yield {
                "Model": f"`{model}`",
                "Speech": name,
                "Lag, s: median, 95th percentile": "{:.2f}, {:.2f}".format(*np.percentile(lags, [50, 95])),
                "WER %: live, as a file": ", ".join(map(wer, counts)),
                "Difference (95%)": difference(*counts),
            } | ({"Processor seconds for one of audio": f"{cost / speech.seconds:.2f}"} if timed else {})


def streamed(recognizer: Recognizer, speech: Speech) -> list[tuple[str, float]]:
    """Each word, and the seconds that had been fed when it was committed."""
    stream, commits = recognizer.stream(language=speech.language, realtime=False), []
    for end in range(_CHUNK, len(speech.samples) + _CHUNK, _CHUNK):
        commits += [(word.word, end / SAMPLE_RATE) for word in stream.feed(speech.samples[end - _CHUNK : end]).words]
    return commits + [(word.word, speech.seconds) for word in stream.finish().words]
