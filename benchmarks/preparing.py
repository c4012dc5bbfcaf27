"""`asr prepare` on joined chapters whose text has a tenth deleted or replaced: what it keeps, and how right that is."""

import argparse
import json
import random
import sys
import tempfile
from collections.abc import Sequence
from itertools import groupby
from pathlib import Path

from asr.data.corpus import read_corpus
from asr.data.utterance import Utterance
from asr.text.error_rates import Errors, count_errors
from asr.text.normalise import fold
from benchmarks.measure import describe_machine, print_header, print_row, run_measured
from benchmarks.trust_audio import Timed, read_ctm, write_timed
from benchmarks.word_times import Clip, pocketsphinx_labels

DAMAGED = 0.1
PASSAGES = {"passages": (8, 40), "phrases": (1, 8), "words": (1, 1)}  # the least and the most words in each


def damaged(words: Sequence[str], others: Sequence[str], lengths: tuple[int, int], rng: random.Random) -> str:
    """Passages of it are deleted, or replaced by as many words from elsewhere."""
    written, touched = [[word] for word in words], set[int]()
    while len(touched) < DAMAGED * len(words):
        size = rng.randint(*lengths)
        first, source, is_deleted = (
            rng.randrange(len(words) - size),
            rng.randrange(len(others) - size),
            rng.random() < 0.5,
        )
        written[first : first + size] = ([] if is_deleted else [word] for word in others[source : source + size])
        touched.update(range(first, first + size))
    return " ".join(word for each in written for word in each)


def write_chapters(
    utterances: Sequence[Utterance], labels: dict[str, list[Timed]], folder: Path
) -> dict[str, list[Timed]]:
    chapters = groupby((each for each in utterances if labels.get(each.id)), lambda each: each.id.rpartition("-")[0])
    return {name: write_timed(list(group), labels, folder / f"{name}.flac") for name, group in chapters}


def errors_of(corpus: Path, truth: dict[str, list[Timed]]) -> tuple[Errors, float, int]:
    """Each clip's text against the words that are mostly inside it; and their seconds, and how many they are."""
    rows = [json.loads(line) for name in ("train", "dev") for line in (corpus / f"{name}.jsonl").open(encoding="utf-8")]
    total = Errors()
    for row in rows:
        first, last = row["recording_offset"], row["recording_offset"] + row["duration"]
        said = [word for word, start, end in truth[row["recording"]] if first <= (start + end) / 2 <= last]
        total += count_errors(fold(" ".join(said)), fold(row["text"]))
    return total, sum(row["duration"] for row in rows), len(rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path, help="a subset of LibriSpeech")
    parser.add_argument(
        "--labels", type=Path, help="a CTM; by default PocketSphinx aligns the clips whose words it knows"
    )
    parser.add_argument("--damage", nargs="+", choices=PASSAGES, default=["passages"])
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--work", type=Path, help="keeps the recordings and the corpora")
    flags = parser.parse_args()
    utterances = read_corpus(flags.corpus, [])
    clips = (Clip(each, each.recording().read()) for each in utterances)
    labels = read_ctm(flags.labels) if flags.labels else pocketsphinx_labels(list(clips))
    print(describe_machine("torch"), end="\n\n")
    print_header("Damaged in", "Audio, min", "Kept", "Word errors in it", "Mean clip, s", "Minutes for an hour")
    with tempfile.TemporaryDirectory() as scratch:
        (folder := (flags.work or Path(scratch)) / "recordings").mkdir(parents=True)
        truth, rng = write_chapters(utterances, labels, folder), random.Random(0)
        seconds = sum(each.recording().declared_seconds() for each in utterances if labels.get(each.id))
        for damage in flags.damage:
            for name, words in truth.items():
                others = [word for other, timed in truth.items() if other != name for word, _, _ in timed]
                (folder / f"{name}.txt").write_text(
                    damaged([word for word, _, _ in words], others, PASSAGES[damage], rng)
                )
            out = folder.with_name(damage)
            cost = run_measured(
                [sys.executable, "-m", "asr", "prepare", folder, "--out", out, "--threads", flags.threads]
            )
            errors, kept, count = errors_of(out, truth)
            cells = (
                f"{kept / seconds:.1%}",
                f"{errors.wer:.2%}",
                f"{kept / count:.1f}",
                f"{60 * cost.seconds / seconds:.1f}",
            )
            print_row(damage, f"{seconds / 60:.0f}", *cells)


if __name__ == "__main__":
    main()
