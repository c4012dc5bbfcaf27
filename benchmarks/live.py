"""The live stream on joined dev-clean: lag on the audio's clock, WER beside the file's, and compute."""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np

import asr
from asr.audio import SAMPLE_RATE
from asr.audio.recording import Recording
from asr.data.corpus import read_corpus
from asr.text.error_rates import count_errors
from asr.text.normalise import whisper_english
from benchmarks.measure import describe_machine, print_header, print_row
from benchmarks.trust import matched
from benchmarks.trust_audio import read_ctm, write_timed

_CHUNK = SAMPLE_RATE // 10


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds librispeech/dev-clean and words/dev-clean.ctm")
    parser.add_argument("--model", default="base")
    parser.add_argument("--minutes", type=float, default=10)
    flags = parser.parse_args()
    times, chosen, seconds = read_ctm(flags.data / "words/dev-clean.ctm"), [], 0.0
    for utterance in read_corpus(flags.data / "librispeech/dev-clean", []):
        if utterance.id in times and seconds < 60 * flags.minutes:
            chosen.append(utterance)
            seconds += utterance.recording().declared_seconds()
    with tempfile.TemporaryDirectory() as scratch:
        reference = write_timed(chosen, times, Path(scratch, "joined.flac"))
        audio = Recording(Path(scratch, "joined.flac")).read()

    recognizer, committed = asr.load(flags.model, device="cpu", threads=2), []
    stream, began = recognizer.stream(language="en", realtime=False), time.perf_counter()
    for first in range(0, len(audio), _CHUNK):
        update = stream.feed(audio[first : first + _CHUNK])
        committed += [(word.word, (first + _CHUNK) / SAMPLE_RATE) for word in update.words]
    committed += [(word.word, seconds) for word in stream.finish().words]
    share = (time.perf_counter() - began) / seconds

    lags = [committed[index][1] - end for (_, _, end), index in matched(reference, [word for word, _ in committed])]
    said = whisper_english(" ".join(utterance.text for utterance in chosen))
    texts = stream.transcript.text, recognizer.transcribe(audio, SAMPLE_RATE, language="en").text
    print(describe_machine("torch"), end="\n\n")
    print_header("Audio", "Lag: median, 95th percentile", "WER %: live, file", "Share of real time")
    print_row(
        f"{seconds / 60:.1f} min",
        "{:.2f} s, {:.2f} s".format(*np.percentile(lags, [50, 95])),
        ", ".join(f"{100 * count_errors(said, whisper_english(text)).wer:.2f}" for text in texts),
        f"{share:.2f}",
    )


if __name__ == "__main__":
    main()
