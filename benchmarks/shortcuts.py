"""What the encoder's shortcuts cost each Whisper checkpoint, beside its full window."""

import argparse
import hashlib
import random
import time
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from opencc import OpenCC

import asr
from asr.audio import SAMPLE_RATE, Samples
from asr.audio.recording import Recording
from asr.audio.windows import Window, cut_windows
from asr.cli.process import limit_kernel_caches, tune_process
from asr.data.corpus import read_corpus
from asr.data.utterance import Utterance
from asr.families.whisper import shortcuts
from asr.families.whisper.model import WhisperModel
from asr.model.memory import Memory
from asr.text.error_rates import bootstrap_interval, count_errors
from asr.text.normalise import fold, normalise_english
from benchmarks.measure import describe_machine, print_header, print_row

CANDIDATES = {
    "merged": shortcuts.Shortcuts(shortcuts._COARSE, shortcuts._TWICE),
    "merged-top": shortcuts.Shortcuts(shortcuts._COARSE, shortcuts._TOP),
    "coarse": shortcuts.Shortcuts(shortcuts._COARSE),
    "fine": shortcuts.Shortcuts(shortcuts._FINE),
}
SETS = ["dev-other", "words", "meetings", "fleurs", "mandarin"]
_MEETING_SECONDS = 20
_SIMPLIFIED = OpenCC("t2s")


class Clip(NamedTuple):
    samples: Samples
    text: str
    is_english: bool


def read_sets(data: Path, mandarin: Path, count: int, work: Path) -> dict[str, list[Clip]]:
    """Each is drawn in a fixed order, so that a smaller `count` gives the first clips of a larger one."""

    def drawn(utterances: Sequence[Utterance], size: int, is_english: bool = True) -> list[Clip]:
        chosen = random.Random(0).sample(utterances, len(utterances))[:size]
        return [Clip(each.recording().read(), each.text, is_english) for each in chosen]

    words = [each for each in read_corpus(data / "an4/train.jsonl", []) if each.text.isalpha() and len(each.text) > 1]
    meetings = sorted(data.glob("conversation/meetings/*.flac"))[: -(-count // 4)]
    return {
        "dev-other": drawn(read_corpus(data / "librispeech/dev-other", []), 2 * count),
        "words": drawn(words, count),
        "meetings": [_labelled(path, work) for path in meetings],
        "fleurs": drawn(read_corpus(data / "fleurs", []), count, False),
        "mandarin": drawn(read_corpus(mandarin, []), count, False),
    }


def _labelled(path: Path, work: Path) -> Clip:
    """It has no text, so Parakeet writes one, once."""
    samples, label = Recording(path, seconds=_MEETING_SECONDS).read(), work / f"{path.stem}.txt"
    if not label.exists():
        label.write_text(asr.load("parakeet", device="cpu").transcribe(samples, SAMPLE_RATE, language="en").text)
    return Clip(samples, label.read_text(), True)


class TimedEncoder:
    """Stands in for a model's `encode_part`. Full windows are kept on disk, since they take most of the time."""

    def __init__(self, model: WhisperModel, folder: Path) -> None:
        self._encode, self._folder, self.known, self.seconds = model.encode_part, folder, {}, 0.0
        folder.mkdir(parents=True, exist_ok=True)

    def __call__(self, windows: Sequence[Window], full_window: bool) -> Memory:
        key = hashlib.sha256(windows[0].samples.tobytes()).hexdigest()[:16]
        path = self._folder / f"{key}.pt"
        if full_window and path.exists():
            fields, seconds = torch.load(path)
            self.seconds += seconds
            return Memory(**fields)
        if full_window or key not in self.known:
            began, memory = time.process_time(), self._encode(windows, full_window)
            self.seconds += (seconds := time.process_time() - began)
            if full_window:
                torch.save((vars(memory), seconds), path)
                return memory
            self.known[key] = memory
        return self.known[key]


def errors(clips: Sequence[Clip], transcripts: Sequence[asr.Transcript]) -> np.ndarray:
    """The errors and the words [2, clips]. In Mandarin a character counts as a word."""
    counts = []
    for clip, transcript in zip(clips, transcripts, strict=True):
        normalise = normalise_english if clip.is_english else lambda text: fold(_SIMPLIFIED.convert(text))
        found = count_errors(normalise(clip.text), normalise(transcript.text))
        counts.append((found.word_errors, found.words))
    return np.array(counts).T


@torch.inference_mode()
def divergence(model: WhisperModel, clips: Sequence[Clip], exact: Sequence[asr.Transcript]) -> float:
    """Of the next token's distribution from the full window's, along that one's text: the mean, in nats."""
    decoder, nats = model.module.decoder, []
    for clip, transcript in zip(clips, exact, strict=True):
        for window in cut_windows([clip.samples], model.max_seconds) if transcript.segments else ():
            inside = (x for x in transcript.segments if 0 <= (x.start + x.end) / 2 - window.start < window.seconds)
            prompt = model.tokenizer.prompt(transcript.language, "transcribe", "")
            tokens = torch.tensor([[prompt + [token for segment in inside for token in segment.tokens]]])
            expected, found = (
                decoder.logits(decoder(tokens, decoder.start(memory)).hidden[0, 0, len(prompt) - 1 :]).log_softmax(-1)
                for memory in (model.encode_part([window], full_window) for full_window in (True, False))
            )
            nats += (expected.exp() * (expected - found)).sum(-1).tolist()
    return float(np.mean(nats))


def compare(name: str, sets: dict[str, list[Clip]], candidates: Sequence[str], work: Path) -> None:
    recognizer = asr.load(name, device="cpu", threads=1)
    model, default = recognizer._model, recognizer._model.shortcuts
    model.encode_part = encoder = TimedEncoder(model, work / name)

    def transcribe(clips: Sequence[Clip], full_window: bool) -> tuple[list[asr.Transcript], float]:
        encoder.known, encoder.seconds = {}, 0.0
        audios = [(clip.samples, SAMPLE_RATE) for clip in clips]
        return recognizer.transcribe_many(audios, full_window=full_window), encoder.seconds

    for title, clips in sets.items():
        if not (clips[0].is_english or model.tokenizer.languages):
            continue
        exact, exact_seconds = transcribe(clips, True)
        expected, words = errors(clips, exact)
        for candidate in candidates:
            model.use_shortcuts(CANDIDATES.get(candidate, default))
            transcripts, seconds = transcribe(clips, False)
            found, _ = errors(clips, transcripts)
            excess = 100 * (found - expected)
            print_row(
                name,
                candidate,
                title,
                f"{len(clips)}, {words.sum()}",
                f"{found.sum()}, {expected.sum()}",
                "{:+.1f} ({:+.1f} to {:+.1f})".format(excess.sum() / words.sum(), *bootstrap_interval(excess, words)),
                f"{divergence(model, clips, exact):.3f}",
                f"{exact_seconds / seconds:.1f}",
            )
            with (work / "differences.txt").open("a", encoding="utf-8") as file:
                for ours, theirs in zip(transcripts, exact, strict=True):
                    if fold(ours.text) != fold(theirs.text):
                        print(f"{name}, {candidate}: {ours.text}\n{name}, full window: {theirs.text}\n", file=file)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds librispeech/dev-other, an4, fleurs and conversation/meetings")
    parser.add_argument("mandarin", type=Path, help="a corpus of short clips, such as AISHELL's sample")
    parser.add_argument("--models", nargs="+", default=["base"])
    parser.add_argument("--clips", type=int, default=32, help="of each set; twice that of dev-other")
    parser.add_argument("--sets", nargs="+", choices=SETS, default=SETS)
    parser.add_argument("--shortcuts", nargs="+", choices=["default", *CANDIDATES], default=["default"])
    parser.add_argument("--work", type=Path, default=Path("runs/benchmarks/shortcuts"), help="gets differences.txt")
    flags = parser.parse_args()
    tune_process()
    limit_kernel_caches()
    flags.work.mkdir(parents=True, exist_ok=True)
    sets = read_sets(flags.data, flags.mandarin, flags.clips, flags.work)
    print(describe_machine("torch"), end="\n\n")
    columns = "Clips, words", "Errors: ours, full window", "WER difference (95%)", "KL", "Encoder's speed-up"
    print_header("Model", "Shortcuts", "Speech", *columns)
    for name in flags.models:
        compare(name, {title: sets[title] for title in flags.sets}, flags.shortcuts, flags.work)


if __name__ == "__main__":
    main()
