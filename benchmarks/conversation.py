"""WER on hard speech, by default and with --full-window: dev-other, and conversation of three kinds."""

import argparse
import json
import re
import time
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

import asr
from asr.audio import SAMPLE_RATE, Samples
from asr.audio.recording import Recording
from asr.cli.process import limit_kernel_caches, tune_process
from asr.data.corpus import read_corpus
from asr.text.error_rates import bootstrap_interval
from benchmarks.measure import describe_machine, print_header, print_row
from benchmarks.speed import errors_in

_GAP_AUDIO = "browser-beta/Audio/MP4 Group 2 Feb 8 553.mp4.mp3"
_GAP_TEXT = "Final-Corpus-Transcripts-Annotations-Data/Transcripts/Transcripts (txt)/Transcript Group 2 Feb 8 553.txt"
CALL = "Twitter, Inc._20170209"


class Speech(NamedTuple):
    samples: Samples
    texts: list[str]  # of each utterance in it


def read_dev_other(data: Path) -> list[Speech]:
    return [Speech(u.recording().read(), [u.text]) for u in read_corpus(data / "librispeech/dev-other", [])]


def read_labelled(data: Path, labeller: str, threads: int, work: Path) -> list[Speech]:
    """The meetings and broadcasts, which have no text. Theirs is model-labelled, once, and kept in `work`."""
    paths = sorted(path for path in data.glob("conversation/*/*") if path.suffix in (".flac", ".opus"))
    kept = work / f"labels-{re.sub(r'[^a-zA-Z0-9.]+', '-', labeller)}.json"
    labels = json.loads(kept.read_text(encoding="utf-8")) if kept.exists() else {}
    if missing := [path for path in paths if path.stem not in labels]:
        transcripts = asr.load(labeller, device="cpu", threads=threads).transcribe_many(missing, language="en")
        for path, transcript in zip(missing, transcripts, strict=True):
            labels[path.stem] = [segment.text for segment in transcript.segments]
        work.mkdir(parents=True, exist_ok=True)
        kept.write_text(json.dumps(labels, indent=1), encoding="utf-8")
    return [Speech(Recording(path).read(), labels[path.stem]) for path in paths]


def read_gap(clone: Path) -> list[Speech]:
    """Two people who often talk at once. Their utterances are in the order that they begin."""
    rows = (clone / _GAP_TEXT).read_text(encoding="utf-8").splitlines()[1:]
    texts = [re.sub(r'\[.*?]|["$]', "", row.split("\t")[3]) for row in rows if row.strip()]  # $ is laughter
    return [Speech(Recording(clone / _GAP_AUDIO).read(), texts)]


def read_call(clone: Path, count: int) -> list[Speech]:
    """The last `count` sentences of one speaker, who by then answers questions, joined. The text is edited."""
    paths = sorted((clone / CALL).glob("Audio/*.mp3"), key=lambda path: [*map(int, path.stem.split("_")[-2:])])
    texts = (clone / CALL / "Text.txt").read_text(encoding="utf-8").splitlines()
    return [Speech(np.concatenate([Recording(path).read() for path in paths[-count:]]), texts[-count:])]


def score(recognizer: asr.Recognizer, speech: Sequence[Speech], full_window: bool) -> tuple[np.ndarray, float]:
    """The errors and the words [2, utterances], and the processor seconds for a second of audio."""
    began, audios = time.process_time(), [(each.samples, SAMPLE_RATE) for each in speech]
    transcripts = recognizer.transcribe_many(audios, language="en", full_window=full_window)
    cost = (time.process_time() - began) / sum(transcript.duration for transcript in transcripts)
    counts = [errors_in(each.texts, transcript.text) for each, transcript in zip(speech, transcripts, strict=True)]
    return np.concatenate(counts, 1), cost


def _print_scores(model: str, title: str, counts: Sequence[np.ndarray], costs: Sequence[float]) -> None:
    words, difference = counts[0][1], ""
    if len(counts) > 1:
        excess = 100 * (counts[0][0] - counts[1][0])
        difference = "{:+.2f} ({:+.2f} to {:+.2f})".format(
            excess.sum() / words.sum(), *bootstrap_interval(excess, words)
        )
    rates = ", ".join(f"{100 * errors.sum() / words.sum():.2f}" for errors, _ in counts)
    print_row(model, title, int(words.sum()), rates, difference, ", ".join(f"{cost:.3f}" for cost in costs))


def main() -> None:
    parser, names = argparse.ArgumentParser(description=__doc__), ["dev-other", "labelled", "gap", "call"]
    parser.add_argument("data", type=Path, help="holds librispeech/dev-other and conversation")
    parser.add_argument("--models", nargs="+", default=["base"])
    parser.add_argument("--sets", nargs="+", choices=names, default=names, help="gap and call need their clones")
    parser.add_argument("--gap", type=Path, help="a clone of gmfraser/gap-corpus, for a meeting with verbatim text")
    parser.add_argument("--earnings", type=Path, help="a clone of GeminiLn/EarningsCall_Dataset, for a call")
    parser.add_argument("--sentences", type=int, default=40, help="of the call, which has 113")
    parser.add_argument("--labeller", default="parakeet", help="the model whose text stands in where there is none")
    parser.add_argument("--default-only", action="store_true", help="leave out --full-window, which takes longest")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--work", type=Path, default=Path("runs/benchmarks"), help="keeps the labeller's text")
    flags = parser.parse_args()
    tune_process()
    limit_kernel_caches()
    readers = {
        "dev-other": lambda: read_dev_other(flags.data),
        "labelled": lambda: read_labelled(flags.data, flags.labeller, flags.threads, flags.work),
        "gap": lambda: flags.gap and read_gap(flags.gap),
        "call": lambda: flags.earnings and read_call(flags.earnings, flags.sentences),
    }
    sets = {name: speech for name in flags.sets if (speech := readers[name]())}
    modes = [False] if flags.default_only else [False, True]
    print(describe_machine("torch"), end="\n\n")
    print_header("Model", "Speech", "Words", "WER %: default, full window", "Difference (95%)", "Processor s for 1 s")
    for model in flags.models:
        recognizer, conversation = asr.load(model, device="cpu", threads=flags.threads), []
        for name, speech in sets.items():
            counts, costs = zip(*(score(recognizer, speech, full_window) for full_window in modes), strict=True)
            _print_scores(model, name, counts, costs)
            conversation += [counts] * (name != "dev-other")
        if len(conversation) > 1:
            _print_scores(model, "all conversation", np.concatenate(conversation, -1), [])
        del recognizer  # before the next one loads


if __name__ == "__main__":
    main()
