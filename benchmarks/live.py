"""The live stream on joined LibriSpeech: latency, WER and RTF beside LocalAgreement, and how it lasts an hour."""

import argparse
import os
import time
from collections.abc import Iterator
from itertools import cycle
from pathlib import Path

import numpy as np

import asr
from asr.audio import SAMPLE_RATE
from asr.cli.process import limit_kernel_caches, tune_process
from asr.data.corpus import read_corpus
from asr.text.error_rates import count_errors
from asr.text.normalise import fold, normalise_english
from benchmarks.local_agreement import Commit, LocalAgreement
from benchmarks.measure import describe_machine, print_header, print_row
from benchmarks.peer import converted_model
from benchmarks.trust import matched
from benchmarks.trust_audio import Timed, read_ctm

_CHUNK = SAMPLE_RATE // 10


class Speech:
    """Utterances in order, over and over, joined in stretches. Their words have times if the subset has a CTM file."""

    def __init__(self, data: Path, subset: str = "dev-clean") -> None:
        ctm = data / f"words/{subset}.ctm"
        self._times = read_ctm(ctm) if ctm.exists() else {}
        utterances = read_corpus(data / "librispeech" / subset, [])
        self._utterances = cycle(u for u in utterances if not self._times or u.id in self._times)

    def take(self, minutes: float) -> tuple[np.ndarray, list[Timed], str]:
        parts, words, texts, seconds = [np.zeros(0, np.float32)], [], [], 0.0
        while seconds < 60 * minutes:
            utterance = next(self._utterances)
            words += [(word, seconds + start, seconds + end) for word, start, end in self._times.get(utterance.id, [])]
            parts.append(utterance.recording().read())
            texts.append(utterance.text)
            seconds += len(parts[-1]) / SAMPLE_RATE
        return np.concatenate(parts), words, " ".join(texts)


class Feeder:
    def __init__(self, recognizer: asr.Recognizer, at_real_speed: bool) -> None:
        self._stream, self._waits = recognizer.stream(language="en", realtime=at_real_speed), at_real_speed
        self.busy_seconds = 0.0

    def commits(self, audio: np.ndarray, is_last: bool = True) -> Iterator[Commit]:
        origin = time.perf_counter()
        for first in range(0, len(audio), _CHUNK):
            received = min(first + _CHUNK, len(audio)) / SAMPLE_RATE
            time.sleep(max(0.0, origin + received - time.perf_counter()) * self._waits)
            began = time.perf_counter()
            words = self._stream.feed(audio[first : first + _CHUNK]).words
            words += self._stream.finish().words if is_last and first + _CHUNK >= len(audio) else []
            self.busy_seconds += time.perf_counter() - began
            yield from (Commit(word.word, received, time.perf_counter() - origin) for word in words)


def lag(reference: list[Timed], commits: list[Commit], clock: str) -> str:
    pairs = matched(reference, [commit.word for commit in commits])
    lags = [getattr(commits[index], clock) - end for (_, _, end), index in pairs]
    return "{:.2f} s, {:.2f} s".format(*np.percentile(lags, [50, 95]))


def wer(said: str, heard: str) -> str:
    return f"{100 * count_errors(normalise_english(said), normalise_english(heard)).wer:.2f}"


def compare(recognizer: asr.Recognizer, flags: argparse.Namespace) -> None:
    speech = Speech(flags.data, flags.subset)
    speech.take(flags.skip)
    audio, reference, said = speech.take(flags.minutes)
    seconds, whole = len(audio) / SAMPLE_RATE, recognizer.transcribe(audio, SAMPLE_RATE, language="en")
    own_words = (word for segment in whole.segments for word in segment.words)
    reference = reference or [(fold(word.word).replace(" ", "") or ".", word.start, word.end) for word in own_words]
    print_header(f"{seconds / 60:.1f} min", "Latency in audio", "Latency by wall clock", "WER %", "RTF")
    print_row("The file", "", "", wer(said, whole.text), "")
    systems = {
        "unpaced": lambda: Feeder(recognizer, at_real_speed=False),
        "paced": lambda: Feeder(recognizer, at_real_speed=True),
        "peer": lambda: LocalAgreement(converted_model(flags.model, flags.work), flags.threads),
    }
    for name in (name for name in systems if name in flags.parts):
        system = systems[name]()
        commits = list(system.commits(audio))
        lags = lag(reference, commits, "received"), "" if name == "unpaced" else lag(reference, commits, "shown")
        heard = "".join(commit.word for commit in commits)
        print_row(name, *lags, wer(said, heard), f"{system.busy_seconds / seconds:.2f}")


def hour(recognizer: asr.Recognizer, data: Path) -> None:
    print_header("Minute", "Latency in audio", "WER %", "Resident MB")
    speech, feeder = Speech(data), Feeder(recognizer, at_real_speed=False)
    for minute in range(10, 61, 10):
        reference, commits, said, elapsed = [], [], "", 0.0
        while elapsed < 600:  # a little at a time, so that this script's own audio is not what is measured
            audio, words, text = speech.take(0.1)
            reference += [(word, elapsed + start, elapsed + end) for word, start, end in words]
            commits += [each._replace(received=elapsed + each.received) for each in feeder.commits(audio, False)]
            said, elapsed = f"{said} {text}", elapsed + len(audio) / SAMPLE_RATE
        resident = int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE") >> 20
        print_row(minute, lag(reference, commits, "received"), wer(said, "".join(c.word for c in commits)), resident)


def main() -> None:
    parser, parts = argparse.ArgumentParser(description=__doc__), ["unpaced", "paced", "peer", "hour"]
    parser.add_argument("data", type=Path, help="holds librispeech/dev-clean and words/dev-clean.ctm")
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts, help="the peer runs only Whisper")
    parser.add_argument("--subset", default="dev-clean", help="without a CTM file, latency is by the file's word times")
    parser.add_argument("--skip", type=float, default=0, help="minutes at the start of the subset to leave out")
    parser.add_argument("--model", default="base")
    parser.add_argument("--minutes", type=float, default=10)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--work", type=Path, default=Path("runs/benchmarks"), help="keeps the peer's converted model")
    flags = parser.parse_args()
    tune_process()
    limit_kernel_caches()
    recognizer = asr.load(flags.model, device="cpu", threads=flags.threads)
    print(describe_machine("torch", *["faster-whisper"] * ("peer" in flags.parts)), end="\n\n")
    if flags.parts != ["hour"]:
        compare(recognizer, flags)
    if "hour" in flags.parts:
        hour(recognizer, flags.data)


if __name__ == "__main__":
    main()
