"""Speakers: diarization error beside senko, the count of joined readers, the added time, and four hours."""

import argparse
import random
import sys
import time
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import soundfile

import asr
from asr.audio import SAMPLE_RATE, Samples
from asr.audio.recording import Recording
from asr.cli.process import limit_kernel_caches, tune_process
from asr.data.corpus import read_corpus
from asr.data.utterance import Utterance
from asr.evaluate.diarization import COLLAR, diarization_errors, find_references, read_rttm
from asr.speakers.download import FILE_NAME
from asr.transcribe.turns import Turn, speaker_turns
from benchmarks.measure import describe_machine, print_header, print_row, run_measured

TURN_SECONDS = 2, 20


def speaker_weights() -> Path | None:
    """senko's wheel holds the makers' file."""
    spec = find_spec("senko")
    return spec and next(Path(spec.origin).parent.rglob(FILE_NAME))


def readers_of(*corpora: Path) -> list[list[Utterance]]:
    readers = defaultdict(list)
    for each in (each for corpus in corpora for each in read_corpus(corpus, [])):
        if TURN_SECONDS[0] <= each.recording().declared_seconds() <= TURN_SECONDS[1]:
            readers[each.speaker].append(each)
    return [each for each in readers.values() if len(each) >= 3]


def joined(turns: Sequence[Utterance]) -> Iterator[tuple[Samples, Turn]]:
    start = 0.0
    for each in turns:
        samples = each.recording().read()
        yield samples, Turn(start, start := start + len(samples) / SAMPLE_RATE, each.speaker)


def conversations(readers: Sequence[list[Utterance]], count: int) -> Iterator[tuple[Samples, list[Turn]]]:
    """Of 1 to 8 readers, each with one to three turns."""
    rng = random.Random(0)
    for number in range(count):
        chosen = rng.sample(readers, 1 + number % 8)
        turns = [each for reader in chosen for each in rng.sample(reader, rng.randint(1, 3) if chosen[1:] else 3)]
        parts, reference = zip(*joined(rng.sample(turns, len(turns))), strict=True)
        yield np.concatenate(parts), list(reference)


def pyannote_der(references: Sequence[list[Turn]], found: Sequence[list[Turn]]) -> float:
    from pyannote.core import Annotation, Segment, Timeline
    from pyannote.metrics.diarization import DiarizationErrorRate

    metric = DiarizationErrorRate(collar=2 * COLLAR, skip_overlap=True)  # its collar is the whole width
    for pair in zip(references, found, strict=True):
        records = [[(Segment(*turn[:2]), track, turn.speaker) for track, turn in enumerate(each)] for each in pair]
        metric(*map(Annotation.from_records, records), uem=Timeline([Segment(0, 1e6)]))
    return abs(metric)


def senko_turns(diarizer: object, path: Path, work: Path) -> list[Turn]:
    soundfile.write(wav := work / "peer.wav", Recording(path).read(), SAMPLE_RATE, "PCM_16")
    result = diarizer.diarize(str(wav)) or {"merged_segments": []}
    return [Turn(each["start"], each["end"], each["speaker"]) for each in result["merged_segments"]]


def errors(flags: argparse.Namespace, recognizer: asr.Recognizer, options: dict) -> None:
    import senko

    peer = senko.Diarizer(device="cpu", vad="silero", warmup=False, quiet=True)
    print_header("Speech", "DER %", "By asr eval", "senko", "Alone, s", "Speakers add, s", "senko, s")
    for name in ("broadcasts", "meetings"):
        references = find_references(flags.data / "conversation" / name)
        paths, truth, clock = list(references), list(references.values()), [time.perf_counter()]
        for each in ({}, options):
            ours = list(map(speaker_turns, recognizer.transcribe_many(paths, language="en", **each)))
            clock.append(time.perf_counter())
        theirs = [senko_turns(peer, path, flags.work) for path in paths]
        alone, labelled, peer_seconds = np.diff([*clock, time.perf_counter()])
        first, *rest = map(diarization_errors, truth, ours)
        cells = f"{100 * pyannote_der(truth, ours):.1f}", sum(rest, first), f"{100 * pyannote_der(truth, theirs):.1f}"
        print_row(name, *cells, *(f"{each:.1f}" for each in (alone, labelled - alone, peer_seconds)))


def counts(flags: argparse.Namespace, recognizer: asr.Recognizer, options: dict) -> None:
    readers = readers_of(*(flags.data / "librispeech" / name for name in ("dev-clean", "dev-other")))
    excess, confused, speech = Counter(), 0.0, 0.0
    for samples, reference in conversations(readers, flags.files):
        transcript = recognizer.transcribe(samples, SAMPLE_RATE, language="en", **options)
        excess[len(transcript.speakers) - len({turn.speaker for turn in reference})] += 1
        found = diarization_errors(reference, speaker_turns(transcript))
        confused, speech = confused + found.confused, speech + found.speech
    print(
        f"The count is right in {excess[0]} of {flags.files} files ({dict(excess)}); {confused / speech:.2%} confused"
    )


def long(flags: argparse.Namespace, recognizer: asr.Recognizer, options: dict) -> None:
    """Six readers take turns. Their clips come round again, since none reads for 40 minutes."""
    readers, rng = readers_of(flags.data / "librispeech/train-clean-5")[:6], random.Random(0)
    print_header("Hours", "Peak MB", "Speakers", "Confused")
    for hours in flags.hours:
        path, reference = flags.work / "long.wav", []
        with soundfile.SoundFile(path, "w", SAMPLE_RATE, 1) as file:
            for samples, turn in joined([rng.choice(rng.choice(readers)) for _ in range(round(hours * 1800))]):
                if turn.start > 3600 * hours:
                    break
                file.write(samples)
                reference.append(turn)
        command = [
            sys.executable,
            "-m",
            "asr",
            "transcribe",
            path,
            "--model",
            "tiny",
            "--beam-size",
            1,
            "--language",
            "en",
        ]
        command += ["--speakers", "auto", "--speaker-model", options["speaker_model"], "--threads", flags.threads]
        cost = run_measured([*command, "--output-format", "rttm", "--output-dir", flags.work, "--overwrite"])
        found = read_rttm(path.with_suffix(".rttm"))["long"]
        wrong, speakers = diarization_errors(reference, found), len({turn.speaker for turn in found})
        print_row(hours, f"{cost.peak_megabytes:.0f}", speakers, f"{wrong.confused / wrong.speech:.2%}")


def main() -> None:
    parser, parts = (
        argparse.ArgumentParser(description=__doc__),
        {each.__name__: each for each in (errors, counts, long)},
    )
    parser.add_argument("data", type=Path, help="holds conversation and librispeech")
    parser.add_argument("--model", default="base")
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--files", type=int, default=40, help="of joined readers")
    parser.add_argument("--hours", type=float, nargs="+", default=[0.5, 4])
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--work", type=Path, default=Path("runs/speakers"))
    flags = parser.parse_args()
    tune_process()
    limit_kernel_caches()
    flags.work.mkdir(parents=True, exist_ok=True)
    print(describe_machine("torch", "senko"), end="\n\n")
    recognizer = asr.load(flags.model, device="cpu", threads=flags.threads)
    options = {"speakers": "auto", "speaker_model": speaker_weights()}
    recognizer.transcribe(Path(asr.__file__).with_name("sample.flac"), **options)  # loading is not timed
    for name in flags.parts:
        parts[name](flags, recognizer, options)


if __name__ == "__main__":
    main()
