"""WER with and without --lm: novels for read speech, and the start of an earnings call for the end of it."""

import argparse
import time
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path

import numpy as np

from asr.audio import SAMPLE_RATE
from asr.cli.process import limit_kernel_caches, tune_process
from asr.data.corpus import read_corpus
from asr.families.base.model import SpeechModel
from asr.files import write_text
from asr.recognizer import Recognizer, load_for_inference
from asr.text.error_rates import bootstrap_interval
from asr.text.normalise import fold
from benchmarks.conversation import CALL, Speech, read_call
from benchmarks.measure import describe_machine, print_header, print_row
from benchmarks.speed import errors_in

RUN = 8  # words; a text that shares so many in a row with a dev set is left out, whole
CALL_SENTENCES = 40
SPLITS = ("dev-clean", "dev-other")


def runs_of(text: str) -> Iterator[tuple[str, ...]]:
    words = [word for written in text.split() for word in _folded(written)]
    return zip(*(words[place:] for place in range(RUN)), strict=False)


@cache
def _folded(written: str) -> list[str]:
    return fold(written).split()


def write_unseen(texts: Sequence[str], scored: Sequence[str], path: Path) -> None:
    seen = {run for text in scored for run in runs_of(text)}
    kept = [text for text in texts if seen.isdisjoint(runs_of(text))]
    write_text(path, "\n".join(kept))
    words = sum(len(text.split()) for text in kept)
    print(f"{path.name}: {words:,} words; {len(texts) - len(kept)} of {len(texts)} texts overlap, and are left out")


def remember_encoder(model: SpeechModel) -> None:
    """So that each further setting costs only its search."""
    encode, known = model.encode_part, {}

    def encode_part(windows, full_window):
        key = full_window, *(hash(window.samples.tobytes()) for window in windows)
        return known[key] if key in known else known.setdefault(key, encode(windows, full_window))

    model.encode_part = encode_part


def errors(model: SpeechModel, speech: Sequence[Speech], **options: object) -> np.ndarray:
    """The errors and the words, [2, utterances]."""
    heard = Recognizer(model).transcribe_many(
        [(each.samples, SAMPLE_RATE) for each in speech], language="en", **options
    )
    return np.concatenate([errors_in(each.texts, text.text) for each, text in zip(speech, heard, strict=True)], 1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("librispeech", type=Path)
    parser.add_argument("novels", type=Path, help="a folder of .txt files")
    parser.add_argument("call", type=Path, help="a clone of EarningsCall_Dataset")
    parser.add_argument("--models", nargs="+", default=["base"])
    parser.add_argument("--sets", nargs="+", choices=[*SPLITS, "call"], default=[*SPLITS, "call"])
    parser.add_argument("--weights", type=float, nargs="+", default=[None], help="default: each model's own")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--work", type=Path, default=Path("runs/language-model"))
    flags = parser.parse_args()
    tune_process()
    limit_kernel_caches()
    corpora = {name: read_corpus(flags.librispeech / name, []) for name in SPLITS}
    novels, call = flags.work / "novels.txt", flags.work / "call.txt"
    if not novels.exists():
        books = [path.read_text(encoding="utf-8", errors="replace") for path in sorted(flags.novels.glob("*.txt"))]
        write_unseen(books, [each.text for corpus in corpora.values() for each in corpus], novels)
    sentences = (flags.call / CALL / "Text.txt").read_text(encoding="utf-8").splitlines()
    write_unseen(sentences[:-CALL_SENTENCES], sentences[-CALL_SENTENCES:], call)

    print(describe_machine("torch"), end="\n\n")
    print_header("Model", "Speech", "Weight", "WER % without", "With", "Difference (95%)", "Search, s")
    for name in flags.models:
        remember_encoder(model := load_for_inference(name, "cpu", threads=flags.threads))
        for title in flags.sets:
            utterances = corpora.get(title, ())
            speech = [Speech(u.recording().read(), [u.text]) for u in utterances] or read_call(
                flags.call, CALL_SENTENCES
            )
            without, words = errors(model, speech)
            for weight in flags.weights:
                began = time.process_time()
                fused = errors(model, speech, lm=novels if utterances else call, lm_weight=weight)[0]
                low, high = bootstrap_interval(100 * (fused - without), words)
                before, after = (100 * each.sum() / words.sum() for each in (without, fused))
                cells = f"{before:.2f}", f"{after:.2f}", f"{after - before:+.2f} ({low:+.2f} to {high:+.2f})"
                print_row(name, title, weight or model.lm_weight, *cells, f"{time.process_time() - began:.0f}")


if __name__ == "__main__":
    main()
