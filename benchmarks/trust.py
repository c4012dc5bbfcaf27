"""Invented text, lost speech, word times, confidence, hotwords, repetition and languages.

A Whisper model runs beside batched int8 faster-whisper, unless `--alone` is given.
"""

import argparse
import json
import random
import re
import shutil
import sys
import tempfile
from collections.abc import Iterator
from functools import cached_property
from itertools import count
from pathlib import Path

import numpy as np

from asr.data.corpus import read_corpus
from asr.data.utterance import Utterance
from asr.text.error_rates import Errors, bootstrap_interval, count_errors, word_edits
from asr.text.normalise import fold, normalise_english
from benchmarks import trust_audio
from benchmarks.measure import describe_machine, print_header, print_row, run_measured
from benchmarks.peer import converted_model
from benchmarks.speed import errors_by_utterance
from benchmarks.trust_audio import DIGITS, Timed

_KEPT_FOR_TUNING = 130  # of the shuffled utterances with word times; the settings were chosen on these
_DOUBTFUL = 0.8  # a word's probability
ENGLISH = ["--language", "en"]
Row = tuple[str, list[str]]  # the work, and the figure for each system


def matched(reference: list[Timed], words: list[str]) -> list[tuple[Timed, int]]:
    """Each word of the reference that was recognised, with its index in `words`."""
    pairs, said, heard = [], 0, 0
    keys = (fold(word).replace(" ", "") or "." for word in words)
    for kind, ours, theirs in word_edits(" ".join(word for word, _, _ in reference), " ".join(keys)):
        pairs += [(reference[said + step], heard + step) for step in range(len(ours) * (kind == "equal"))]
        said, heard = said + len(ours), heard + len(theirs)
    return pairs


def read_words(path: Path) -> list[dict]:
    return [word for segment in json.loads(path.read_text(encoding="utf-8"))["segments"] for word in segment["words"]]


def error_rate(counts: np.ndarray) -> str:
    errors, words = counts
    return f"{100 * errors.sum() / words.sum():.2f}"


def listed_errors(reference: str, hypothesis: str, listed: set[str]) -> np.ndarray:
    """[errors, words] for listed words, and the same for the others. An insertion goes by the inserted word."""
    counts = np.zeros((2, 2))
    for kind, said, heard in word_edits(normalise_english(reference), normalise_english(hypothesis)):
        for word in said or heard:
            counts[int(word not in listed)] += kind != "equal", kind != "insert"
    return counts


class Bench:
    def __init__(self, data: Path, systems: list[list[object]], scratch: Path, is_tuning: bool) -> None:
        """`systems` has our command, and then the peer's if there is one."""
        self.data, self.systems, self.scratch, self.numbers = data, systems, scratch, count()
        self.sounds = sorted((data / "nonspeech").glob("*.opus"))
        self.times = trust_audio.read_ctm(data / "words/dev-clean.ctm")
        self.timed = [u for u in read_corpus(data / "librispeech/dev-clean", []) if u.id in self.times]
        random.Random(0).shuffle(self.timed)
        self.chosen = self.timed[:_KEPT_FOR_TUNING] if is_tuning else self.timed[_KEPT_FOR_TUNING:]

    def folder(self) -> Path:
        (folder := self.scratch / str(next(self.numbers))).mkdir()
        return folder

    def run(self, audio: Path, *flags: object) -> list[tuple[Path, float]]:
        """For each system, the folder of its outputs and its wall time."""
        results = []
        for system in self.systems:
            command = [*system, audio, "--output-dir", out := self.folder(), *flags]
            results.append((out, run_measured(command).seconds))
        return results

    def invention(self) -> Iterator[Row]:
        trust_audio.write_non_speech(self.sounds, audio := self.folder())
        texts = [[path.read_text(encoding="utf-8") for path in out.glob("*.txt")] for out, _ in self.run(audio)]
        yield f"Words in {len(texts[0])} clips without speech", [f"{sum(map(bool, map(fold, t)))}" for t in texts]

    def hard_speech(self) -> Iterator[Row]:
        noisy, quiet, utterances = self.folder(), self.folder(), self.chosen[:60]
        for name, audio, said in (
            ("noise at 10 dB", noisy, trust_audio.write_noisy(utterances, self.sounds, noisy)),
            ("turned down 40 dB", quiet, trust_audio.write_quiet(utterances, quiet)),
        ):
            counts = [errors_by_utterance(said, out) for out, _ in self.run(audio, *ENGLISH)]
            rates = list(map(error_rate, counts))
            for peer, words in counts[1:]:
                low, high = bootstrap_interval(100 * (counts[0][0] - peer), words)
                rates[0] += f" (against the peer: {low:+.2f} to {high:+.2f})"
            yield f"WER %, {name}", rates

    @cached_property
    def joined(self) -> tuple[Path, list[Utterance], list[Timed], list[tuple[Path, float]]]:
        """One long file: its folder, its utterances, its words, and each system's plain run on it."""
        utterances, audio = sorted(self.chosen, key=lambda utterance: utterance.id), self.folder()
        reference = trust_audio.write_timed(utterances, self.times, audio / "joined.flac")
        return audio, utterances, reference, self.run(audio, *ENGLISH)

    @cached_property
    def with_words(self) -> list[tuple[Path, float]]:
        """Each system's run on the long file, asked for word times."""
        return self.run(self.joined[0], *ENGLISH, "--word-timestamps")

    def joins(self) -> Iterator[Row]:
        _, utterances, reference, plain = self.joined
        said, clips = {utterance.id: [utterance.text] for utterance in utterances}, self.folder()
        for utterance in utterances:
            shutil.copyfile(utterance.audio, clips / f"{utterance.id}{Path(utterance.audio).suffix}")
        whole = {"joined": [utterance.text for utterance in utterances]}
        yield (
            f"WER %, a file of {reference[-1][2] / 60:.1f} min",
            [error_rate(errors_by_utterance(whole, out)) for out, _ in plain],
        )
        yield (
            f"WER %, its {len(utterances)} clips one by one",
            [error_rate(errors_by_utterance(said, out)) for out, _ in self.run(clips, *ENGLISH)],
        )

    def word_times(self) -> Iterator[Row]:
        (_, _, reference, plain), timed, shares = self.joined, self.with_words, []
        for out, _ in timed:
            words = read_words(out / "joined.json")
            pairs = matched(reference, [word["word"] for word in words])
            hits = [max(abs(words[i]["start"] - a), abs(words[i]["end"] - b)) <= 0.1001 for (_, a, b), i in pairs]
            shares.append(f"{np.mean(hits):.1%} ({sum(hits) / len(reference):.1%} of all {len(reference)})")
        yield "Recognised words with both edges within 100 ms", shares
        yield (
            f"Time for {reference[-1][2] / 60:.1f} min, without and with word times",
            [f"{a[1]:.0f} s, {b[1]:.0f} s" for a, b in zip(plain, timed, strict=True)],
        )

    def confidence(self) -> Iterator[Row]:
        """A word is wrong if it differs from the text, as a numeral or another spelling does too."""
        areas, doubts = [], []
        for out, _ in self.with_words:
            words = read_words(out / "joined.json")
            probabilities, is_right = np.array([word["probability"] for word in words]), np.zeros(len(words), bool)
            is_right[[index for _, index in matched(self.joined[2], [word["word"] for word in words])]] = True
            right, wrong = probabilities[is_right], probabilities[~is_right]
            areas.append(f"{(1 + np.sign(right[:, None] - wrong).mean()) / 2:.2f}")
            doubts.append(f"{np.mean(wrong < _DOUBTFUL):.0%} of {len(wrong)}, {np.mean(right < _DOUBTFUL):.1%}")
        yield "Confidence: area under the ROC curve for wrong words", areas
        yield f"Wrong words, and right ones, with a probability under {_DOUBTFUL}", doubts

    def hotwords(self) -> Iterator[Row]:
        audio, utterances, _, plain = self.joined
        text, rare = " ".join(u.text for u in utterances), (self.data / "words/all_rare_words.txt").read_text().split()
        spoken = set(fold(text).split()) & set(rare)
        listed = [*sorted(spoken), *random.Random(0).sample([word for word in rare if word not in spoken], 500)]
        random.Random(0).shuffle(listed)
        (hotwords := self.scratch / "hotwords.txt").write_text("\n".join(listed))
        forms, changes = {normalise_english(word) for word in listed}, []
        for runs in zip(plain, self.run(audio, *ENGLISH, "--hotwords", hotwords), strict=True):
            changes.append([listed_errors(text, (out / "joined.txt").read_text("utf-8"), forms) for out, _ in runs])
        for kind, name in enumerate((f"rare words ({len(spoken)} listed, with 500 distractors)", "other words")):
            cells = [
                f"{before[kind, 0]:.0f}, {after[kind, 0]:.0f} of {before[kind, 1]:.0f}" for before, after in changes
            ]
            yield f"Errors without and with hotwords: {name}", cells

    def repetition(self) -> Iterator[Row]:
        said, cells = trust_audio.write_repeats(self.timed, self.times, audio := self.folder()), []
        for out, _ in self.run(audio, *ENGLISH):
            texts = [(out / f"{stem}.txt").read_text(encoding="utf-8").lower() for stem in said]
            counts = [len(re.findall(r"\d|[a-z']+", text)) for text in texts]
            found = [
                len(re.findall(rf"{DIGITS.index(d)}|\b{d}\b", t)) for d, t in zip(said.values(), texts, strict=True)
            ]
            cells.append(f"{counts.count(10)} ({found.count(10)} with the right digit)")
        yield f"Of {len(said)} files of one digit ten times, those with ten words", cells

    def languages(self) -> Iterator[Row]:
        for code, name in (("de", "German"), ("es", "Spanish")):
            paths, audio = sorted((self.data / "fleurs").glob(f"*-{code}-*.ogg")), self.folder()
            for path in paths:
                shutil.copyfile(path, audio / path.name)
            cells = []
            for out, _ in self.run(audio):
                texts = ([(p.parent / f"{p.stem}.txt"), out / f"{p.stem}.txt"] for p in paths)
                total = sum((count_errors(*(fold(t.read_text("utf-8")) for t in pair)) for pair in texts), Errors())
                cells.append(f"{100 * total.wer:.1f}")
            yield f"WER %, {name}, language detected ({total.words} words)", cells


def main() -> None:
    parts = ["invention", "hard_speech", "joins", "word_times", "confidence", "hotwords", "repetition", "languages"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds librispeech/dev-clean, words, nonspeech and fleurs")
    parser.add_argument("--model", default="base")
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts)
    parser.add_argument("--alone", action="store_true", help="without the peer, as Parakeet always is")
    parser.add_argument("--tuning", action="store_true", help="on the utterances that are kept for choosing settings")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--work", type=Path, default=Path("runs/benchmarks"), help="keeps the peer's converted model")
    flags = parser.parse_args()

    is_whisper = "parakeet" not in flags.model
    has_peer = is_whisper and not flags.alone
    settings = ["--threads", flags.threads, *(["--beam-size", 5] if is_whisper else [])]
    ours = [sys.executable, "-m", "asr", "transcribe", "--device=cpu", "--output-format=txt,json"]
    systems = {"Lockstep": [*ours, "--model", flags.model, *settings]}
    if has_peer:
        peer = [sys.executable, "-m", "benchmarks.peer", "--model", converted_model(flags.model, flags.work)]
        systems["faster-whisper"] = [*peer, *settings]
    print(describe_machine("torch", *(["faster-whisper", "ctranslate2"] if has_peer else [])), end="\n\n")
    print_header("Work", *systems)
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(flags.data, list(systems.values()), Path(scratch), flags.tuning)
        for part in flags.parts:
            for work, cells in getattr(bench, part)():
                print_row(work, *cells)


if __name__ == "__main__":
    main()
