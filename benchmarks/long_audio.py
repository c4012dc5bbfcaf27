"""AN4 utterances joined to three times the training length, decoded by attention alone: no CTC, and no cutting."""

import random
from pathlib import Path

import numpy as np
import torch

from asr.audio import SAMPLE_RATE, Samples
from asr.data.clips import measure
from asr.data.corpus import read_corpus
from asr.families import load_model
from asr.search.beam import beam_search
from asr.search.incremental import IncrementalDecoder
from asr.search.scorers import SuppressTokens
from asr.search.state import SearchState
from asr.text.error_rates import Errors, count_errors
from asr.text.normalise import fold
from benchmarks.an4 import parser_for, train_all
from benchmarks.measure import print_header, print_row

# The same for every variant.
SETTINGS = [
    # Sinusoids beyond the training length would be new to all of them.
    "model.frontend.positions=none",
    "model.decoder.positions=none",
    "model.vocabulary=200",  # whole words: without positions, a decoder cannot keep its place in a spelling
    "augment.join=0.7",  # so that a long pause is not always the end
    "loss.ctc_weight=0.5",
    "train.validations=10",
]
VARIANTS = ["plain", "guided-location", "guided-monotonic"]


def joined(manifest: Path, seconds: float) -> list[tuple[Samples, str]]:
    """Runs of utterances in random order, each at least `seconds` long."""
    clips, pending, runs = measure(read_corpus(manifest, []), 1, []), [], []
    for clip in random.Random(0).sample(clips, len(clips)):
        pending.append(clip)
        if sum(each.seconds for each in pending) >= seconds:
            text = " ".join(fold(each.utterance.text) for each in pending)
            runs.append((np.concatenate([each.samples() for each in pending]), text))
            pending = []
    return runs


@torch.inference_mode()
def errors_of(folder: Path, runs: list[tuple[Samples, str]]) -> Errors:
    model, total = load_model(folder), Errors()
    decoder, tokenizer = model.module.decoder, model.tokenizer
    for samples, text in runs:
        memory = model.module.encode(torch.from_numpy(samples)[None], torch.tensor([len(samples)]))
        start, limit = torch.tensor([[tokenizer.start]]), 12 * len(samples) // SAMPLE_RATE
        steps, scorers = IncrementalDecoder(decoder, decoder.start(memory)), [SuppressTokens(tokenizer.suppressed)]
        (found,) = beam_search(SearchState(steps, memory, start, tokenizer.stop, [limit], scorers), model.beam_size)
        total += count_errors(text, fold(tokenizer.decode(found.tokens)))
    return total


def main() -> None:
    parser = parser_for(__doc__, VARIANTS, 3500, "runs/long-audio")
    parser.add_argument("--seeds", type=int, default=3)
    flags = parser.parse_args()
    pairs = [(variant, seed) for variant in flags.variants for seed in range(flags.seeds)]
    train_all(flags, {f"{variant}-{seed}": (variant, [*SETTINGS, f"train.seed={seed}"]) for variant, seed in pairs})

    longest = max(clip.seconds for clip in measure(read_corpus(flags.an4 / "train.jsonl", []), 0, []))
    runs = joined(flags.an4 / "test.jsonl", 3 * longest)
    print_header("Variant", "WER %", "By seed", "Substituted %", "Skipped %", "Repeated or inserted %")
    for variant in flags.variants:
        by_seed = [errors_of(flags.work / f"{variant}-{seed}", runs) for seed in range(flags.seeds)]
        total = sum(by_seed, Errors())
        kinds = (
            f"{100 * count / total.words:.1f}" for count in (total.substitutions, total.deletions, total.insertions)
        )
        print_row(variant, f"{100 * total.wer:.1f}", ", ".join(f"{100 * each.wer:.1f}" for each in by_seed), *kinds)


if __name__ == "__main__":
    main()
