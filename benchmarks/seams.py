"""Sentences that are broken in mid-phrase where two windows meet, with and without the bridges that mend them.

A break is a sentence's end, or a stray capital, at a seam where a stronger model that hears both sides writes neither.
It is in mid-phrase if that model writes no comma or other mark there either.
"""

import argparse
from collections.abc import Iterator, Sequence
from itertools import groupby, pairwise
from pathlib import Path

import numpy as np

import asr
from asr.audio import SAMPLE_RATE, Samples
from asr.audio.recording import Recording
from asr.audio.windows import cut_windows
from asr.cli.process import limit_kernel_caches, tune_process
from asr.data.corpus import read_corpus
from asr.files import find_files, is_audio
from asr.text.borrowing import Parts
from asr.text.normalise import fold
from asr.text.punctuation import ends_sentence
from asr.transcribe.batching import BatchingConfig, BatchTranscriber
from asr.transcribe.options import Options
from asr.transcribe.seams import bridge_between, meet
from asr.transcribe.transcript import Transcript, Word
from benchmarks.measure import describe_machine, print_header, print_row

BEFORE, AFTER = 7, 5  # seconds that the judge hears


def chapters(corpus: Path) -> Iterator[Samples]:
    for _, clips in groupby(read_corpus(corpus, []), lambda each: each.id.rpartition("-")[0]):
        yield np.concatenate([each.recording().read() for each in clips])


def around(transcript: Transcript, time: float) -> Sequence[Word]:
    """The last word before that time, and the first after it."""
    words = (word for segment in transcript.segments for word in segment.words)
    return next((pair for pair in pairwise(words) if pair[1].start + pair[1].end > 2 * time), ())


def is_break(ours: Sequence[Word], judged: Sequence[Word]) -> bool:
    if not (ours and judged) or ends_sentence(judged[0].word):
        return False
    initial, right = (Parts.of(pair[1].word).spelling[:1] for pair in (ours, judged))
    is_stray = fold(ours[1].word) == fold(judged[1].word) and initial.isupper() and right.islower()
    return ends_sentence(ours[0].word) or is_stray


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds librispeech and conversation")
    parser.add_argument("--sets", nargs="+", default=["librispeech/dev-clean", "librispeech/dev-other", "conversation"])
    parser.add_argument("--model", default="base")
    parser.add_argument("--judge", default="parakeet")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--verbose", action="store_true", help="print each seam that is wrong either way")
    flags = parser.parse_args()
    tune_process()
    limit_kernel_caches()
    print(describe_machine("torch"), end="\n\n")
    model, judge = (asr.load(name, device="cpu", threads=flags.threads) for name in (flags.model, flags.judge))
    print_header("Speech", "Seams", "Breaks, before / after", "In mid-phrase", "True ends lost", "Audio in bridges")
    for name in flags.sets:
        files = (Recording(path).read() for path in find_files(flags.data / name) if is_audio(path))
        audio = list(chapters(flags.data / name) if name.startswith("librispeech") else files)
        pairs = [
            (i, *pair) for i, each in enumerate(audio) for pair in pairwise(cut_windows([each], 30)) if meet(*pair)
        ]
        seams = [(index, b.start) for index, _, b in pairs]
        bridged = sum(len(each.samples) for _, a, b in pairs if (each := bridge_between(a, b))) / sum(map(len, audio))
        clips = [audio[i][round((at - BEFORE) * SAMPLE_RATE) : round((at + AFTER) * SAMPLE_RATE)] for i, at in seams]
        heard = judge.transcribe_many([(clip, SAMPLE_RATE) for clip in clips], language="en")
        judged, found = [around(each, BEFORE) for each in heard], []
        for config in (BatchingConfig(mends_seams=False), BatchingConfig()):
            transcriber = BatchTranscriber(model._model, Options("en"), config=config)
            transcripts = list(transcriber.transcribe(Recording((each, SAMPLE_RATE)) for each in audio))
            found.append([around(transcripts[index], at) for index, at in seams])
        rows = [row for row in zip(*found, judged, strict=True) if all(row)]
        lost = [row for row in rows if [ends_sentence(pair[0].word) for pair in row] == [True, False, True]]
        breaks = [[row for row in rows if is_break(row[side], row[2])] for side in (0, 1)]
        inner = [[row for row in each if not Parts.of(row[2][0].word).closing] for each in breaks]
        counts = (f"{len(before)} / {len(after)}" for before, after in (breaks, inner))
        print_row(name, len(seams), *counts, len(lost), f"{bridged:.0%}")
        for row in (*breaks[1], *lost) if flags.verbose else ():
            print([a.word + b.word for a, b in row], f"pause {row[0][1].start - row[0][0].end:.2f} s", flush=True)


if __name__ == "__main__":
    main()
