"""The share of recognised words that are timed to within 100 ms of a forced aligner's labels."""

import argparse
import csv
import json
import random
import re
import subprocess
import sys
import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import numpy as np
import soundfile

import asr
from asr.audio import SAMPLE_RATE, Samples
from asr.audio.recording import Recording
from asr.data.corpus import read_corpus
from asr.data.utterance import Utterance
from asr.text.error_rates import word_edits
from asr.text.normalise import fold
from benchmarks.measure import print_header, print_row
from benchmarks.peer import converted_model
from benchmarks.trust_audio import Timed, read_ctm, with_noise

TOLERANCE = 0.1001  # seconds; times are rounded, so exactly 100 ms must pass
LONG = 0.4999  # seconds
Labels = dict[str, list[Timed]]  # for each utterance, in order; some or all of its words


class Clip(NamedTuple):
    utterance: Utterance
    samples: Samples


def read_labels(path: Path) -> Labels:
    """From a CTM, or a CSV with the columns `filename`, `word`, `start` and `end`."""
    if path.suffix != ".csv":
        return read_ctm(path)
    labels = defaultdict(list)
    with path.open(encoding="utf-8") as file:
        for row in sorted(csv.DictReader(file), key=lambda row: float(row["start"])):
            labels[row["filename"]].append((row["word"], float(row["start"]), float(row["end"])))
    return dict(labels)


def pocketsphinx_labels(clips: Sequence[Clip]) -> Labels:
    """For the clips whose words are all in its dictionary."""
    from pocketsphinx import Decoder

    decoder, labels = Decoder(samprate=SAMPLE_RATE, bestpath=False, lm=None, loglevel="FATAL"), {}
    for utterance, samples in clips:
        words = utterance.text.lower().split()
        if all(map(decoder.lookup_word, words)):
            decoder.set_align_text(" ".join(words))
            decoder.start_utt()
            decoder.process_raw((samples * 32768).clip(-32768, 32767).astype(np.int16).tobytes(), full_utt=True)
            decoder.end_utt()
            labels[utterance.id] = [
                (re.sub(r"\(\d+\)", "", each.word), each.start_frame / 100, (each.end_frame + 1) / 100)
                for each in decoder.seg() or ()
                if each.word[0] not in "<[("  # silences and fillers
            ]
    return labels


def opening_clips(corpus: Path, seconds: float) -> list[list[Clip]]:
    """For each speaker, the first clips that add up to so many seconds."""
    speakers = []
    utterances = sorted(read_corpus(corpus, []), key=lambda utterance: (utterance.speaker or "", utterance.id))
    for _, group in groupby(utterances, key=lambda utterance: utterance.speaker):
        clips = list[Clip]()
        for utterance in group:
            if sum(len(clip.samples) for clip in clips) < seconds * SAMPLE_RATE:
                clips.append(Clip(utterance, utterance.recording().read()))
        speakers.append(clips)
    return speakers


def key(word: str) -> str:
    return fold(word).replace(" ", "") or "."


def placed(clips: Sequence[Clip], labels: Labels) -> Iterator[tuple[str, tuple[float, float] | None]]:
    """Each word of the joined clips, with its times if the labels leave no doubt which word they mean."""
    offset = 0.0
    for utterance, samples in clips:
        words, spans = list(map(key, utterance.text.split())), defaultdict(list)
        for word, start, end in labels.get(utterance.id, ()):
            spans[key(word)].append((offset + start, offset + end))
        certain = {word: iter(spans[word]) for word, count in Counter(words).items() if len(spans[word]) == count}
        yield from ((word, next(certain[word]) if word in certain else None) for word in words)
        offset += len(samples) / SAMPLE_RATE


def edge_errors(clips: Sequence[Clip], labels: Labels, heard: Sequence[Timed]) -> list[tuple[float, float, float]]:
    """For each labelled word that was recognised: its length, and how late its start and its end are."""
    words, spans = zip(*placed(clips, labels), strict=True)
    errors, said, found = [], 0, 0
    for kind, ours, theirs in word_edits(" ".join(words), " ".join(key(word) for word, _, _ in heard)):
        for step in range(len(ours) * (kind == "equal")):
            if span := spans[said + step]:
                _, start, end = heard[found + step]
                errors.append((span[1] - span[0], start - span[0], end - span[1]))
        said, found = said + len(ours), found + len(theirs)
    return errors


def joined(clips: Sequence[Clip]) -> Samples:
    return np.concatenate([clip.samples for clip in clips])


def our_words(recognizer: asr.Recognizer, files: Sequence[Sequence[Clip]], aligns: bool) -> list[list[Timed]]:
    audios = [(joined(clips), SAMPLE_RATE) for clips in files]
    if aligns:
        texts = ("\n".join(clip.utterance.text for clip in clips) for clips in files)
        transcripts = [recognizer.align(*each, language="en") for each in zip(audios, texts, strict=True)]
    else:
        transcripts = recognizer.transcribe_many(audios, language="en")
    return [[(w.word, w.start, w.end) for segment in each.segments for w in segment.words] for each in transcripts]


def peer_words(model: Path, files: Sequence[Sequence[Clip]], threads: int) -> list[list[Timed]]:
    with tempfile.TemporaryDirectory() as audio, tempfile.TemporaryDirectory() as out:
        for number, clips in enumerate(files):
            soundfile.write(Path(audio, f"{number}.wav"), joined(clips), SAMPLE_RATE)
        options = ["--model", model, "--threads", threads, "--beam-size", 5, "--language", "en", "--output-dir", out]
        command = [sys.executable, "-m", "benchmarks.peer", audio, "--word-timestamps", *options]
        subprocess.run(list(map(str, command)), check=True)
        results = [json.loads(Path(out, f"{number}.json").read_text())["segments"] for number in range(len(files))]
    return [[(w["word"], w["start"], w["end"]) for segment in each for w in segment["words"]] for each in results]


def print_shares(part: str, reference: str, errors: np.ndarray) -> None:
    is_long = errors[:, 0] >= LONG
    kinds = {"long": is_long} if is_long.all() else {"all": is_long | True, "short": ~is_long, "long": is_long}
    for kind, chosen in kinds.items():
        if chosen.any():
            hits = np.abs(errors[chosen, 1:]) <= TOLERANCE
            shares = (f"{share:.1%}" for share in (*hits.mean(0), hits.all(1).mean()))
            print_row(part, reference, f"{len(hits)} {kind}", *shares, f"{np.percentile(errors[chosen, 2], 5):+.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path, help="English clips with their text, such as a subset of LibriSpeech")
    parser.add_argument("references", nargs="+", help="a CTM, a CSV, or `pocketsphinx` to label the clips now")
    parser.add_argument("--model", default="base")
    parser.add_argument("--parts", nargs="+", choices=["joined", "clips", "align", "peer"], default=["joined", "clips"])
    parser.add_argument("--seconds", type=float, default=45.0, help="of each speaker")
    parser.add_argument("--noise", type=Path, help="a folder of sounds, one of which is added to each clip at 10 dB")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--work", type=Path, default=Path("runs/benchmarks"), help="keeps the peer's converted model")
    flags = parser.parse_args()

    speakers = opening_clips(flags.corpus, flags.seconds)
    clean = [clip for clips in speakers for clip in clips]
    references = {
        Path(name).name: pocketsphinx_labels(clean) if name == "pocketsphinx" else read_labels(Path(name))
        for name in flags.references
    }
    if flags.noise:
        sounds, choose = sorted(flags.noise.glob("*.opus")), random.Random(0).choice
        speakers = [
            [Clip(utterance, with_noise(samples, Recording(choose(sounds)).read())) for utterance, samples in clips]
            for clips in speakers
        ]
    minutes = sum(len(clip.samples) for clip in clean) / SAMPLE_RATE / 60
    print(f"{flags.model}: {len(clean)} clips of {len(speakers)} speakers, {minutes:.1f} min\n")
    print_header("Part", "Reference", "Words", "Start", "End", "Both", "End's error in s, 5th percentile")
    recognizer = asr.load(flags.model, threads=flags.threads)
    for part in flags.parts:
        files = [[clip] for clips in speakers for clip in clips] if part == "clips" else speakers
        if part == "peer":
            heard = peer_words(converted_model(flags.model, flags.work), files, flags.threads)
        else:
            heard = our_words(recognizer, files, aligns=part == "align")
        for name, labels in references.items():
            errors = [e for clips, words in zip(files, heard, strict=True) for e in edge_errors(clips, labels, words)]
            print_shares(part, name, np.reshape(errors, (-1, 3)))


if __name__ == "__main__":
    main()
