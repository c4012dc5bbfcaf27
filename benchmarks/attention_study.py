"""Kinds of cross attention on a frozen encoder, to convergence and with several seeds.

Long audio is the encoder's frames for a chapter's clips, joined, so it tries only what is trained on top of them.
"""

import argparse
import json
import statistics
import time
from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch.nn.utils.rnn import pad_sequence

from asr.align.words import group_words
from asr.audio import SAMPLE_RATE
from asr.audio.windows import Window
from asr.backends.cpu.backend import CpuBackend
from asr.cli.process import tune_process
from asr.cluster import Cluster
from asr.data.clips import Clip, measure
from asr.data.feature_cache import FeatureCache
from asr.families.base.model import Encoded, SearchOptions
from asr.families.native.model import DecodingDefaults, NativeModel
from asr.text.error_rates import Errors, count_errors
from asr.text.normalise import fold
from asr.train.pipeline import fit, prepare
from asr.train.recipe import Recipe
from asr.train.recipe_files import load_recipe, shipped_recipes
from asr.train.run_folder import RunFolder
from benchmarks.measure import describe_machine, print_header, print_row
from benchmarks.trust_audio import Timed, read_ctm

RECIPES = "librispeech/attention/"
ACCURACY = 0.75  # of dev tokens, at which a decoder counts as having learned to attend
TOLERANCE = 0.1  # seconds outside a word, for its attention's peak
_BATCH = 16


class Speech(NamedTuple):
    frames: torch.Tensor
    text: str
    clips: Sequence[Clip]


def speech_of(clips: Sequence[Clip], cache: FeatureCache, seconds: float = 0) -> Iterator[Speech]:
    """Runs of clips, each at least so long."""
    run = list[Clip]()
    for clip in clips:
        run.append(clip)
        if sum(each.seconds for each in run) >= seconds:
            frames = torch.from_numpy(np.concatenate([cache.read(each, 1.0) for each in run])).float()
            yield Speech(frames, " ".join(fold(each.utterance.text) for each in run), run)
            run = []


def encoded(model: NativeModel, batch: Sequence[Speech]) -> Encoded:
    encoder, counts = model.module.encoder, [len(each.frames) for each in batch]
    frames = pad_sequence([each.frames for each in batch], batch_first=True)
    silence = (np.zeros(round(count * model.frame_seconds * SAMPLE_RATE), np.float32) for count in counts)
    memory = encoder.run_layers(encoder.stem.after_frozen(frames, torch.tensor(counts)))
    return Encoded([Window(0.0, each, each[:0]) for each in silence], memory, lambda: None)


def errors(model: NativeModel, speech: Sequence[Speech], ctc_weight: float) -> Errors:
    model.ctc_weight, total, ordered = ctc_weight, Errors(), sorted(speech, key=lambda each: len(each.frames))
    for batch in (ordered[first : first + _BATCH] for first in range(0, len(ordered), _BATCH)):
        prompts = [[model.tokenizer.start]] * len(batch)
        found = model.search(encoded(model, batch), prompts, SearchOptions(model.beam_size))
        for each, hypothesis in zip(batch, found, strict=True):
            total += count_errors(each.text, fold(model.tokenizer.decode(hypothesis.tokens)))
    return total


def words_in_place(model: NativeModel, speech: Sequence[Speech], labels: dict[str, list[Timed]]) -> float:
    """The share of the reference's words whose tokens' attention peaks, on average, within the word."""
    hits, tokenizer = [], model.tokenizer
    for each in speech:
        tokens, spans = tokenizer.encode(each.text), labels.get(each.clips[0].utterance.id, ())
        if len(words := group_words(list(map(tokenizer.piece, tokens)))) == len(spans):
            attention = model.force_align(encoded(model, [each]), [tokenizer.start], tokens).attention
            peaks = (attention.argmax(1) + 0.5) * model.frame_seconds
            for word, (_, start, end) in zip(words, spans, strict=True):
                hits.append(start - TOLERANCE <= peaks[word.first : word.spoken_end].mean() <= end + TOLERANCE)
    return sum(map(bool, hits)) / max(len(hits), 1)


def study(recipe: Recipe, data: Path, out: Path, labels: dict[str, list[Timed]]) -> dict[str, Any]:
    """`asr train`, but scored from the cached frames, and with no gigabyte of model saved for each run."""
    backend, cluster, folder = CpuBackend(), Cluster(), RunFolder(out)
    prepared = prepare(recipe, data, folder, cluster)
    trainer, validator = fit(prepared, recipe, backend, "fp32", folder, cluster)
    trainer.take_best_weights()
    defaults = DecodingDefaults(recipe.decode.beam_size, alignment_heads=tuple(validator.best_heads()))
    model = NativeModel(prepared.model.eval(), prepared.source.tokenizer, defaults)
    model.backend, model.lengths = backend, replace(model.lengths, tokens_per_second=10)
    results: dict[str, Any] = {"validation": trainer.history, "training": trainer.spent}
    with torch.inference_mode():
        for name, utterances in prepared.splits.scored.items():
            clips = measure(utterances, 0, [])
            cache = prepared.source.cached([(clip, 1.0) for clip in clips])
            short, long = (list(speech_of(clips, cache, each)) for each in (0, 3 * prepared.sampler.longest))
            results[name] = {
                "attention": asdict(errors(model, short, 0)),
                "joint": asdict(errors(model, short, recipe.decode.ctc_weight)),
                "long": asdict(errors(model, long, 0)),
                "in_place": words_in_place(model, short, labels),
            }
    return results


def _spread(values: Sequence[float]) -> str:
    return f"{100 * statistics.mean(values):.1f} ({100 * min(values):.1f} to {100 * max(values):.1f})"


def main() -> None:
    shipped = [name.removeprefix(RECIPES) for name in shipped_recipes() if name.startswith(RECIPES)]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("librispeech", type=Path, help="holds train-clean-5, dev-clean and dev-other")
    parser.add_argument("labels", type=Path, help="a CTM for dev-clean")
    parser.add_argument("--variants", nargs="+", default=shipped)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--work", type=Path, default=Path("runs/attention"), help="keeps the runs, which resume")
    flags = parser.parse_args()
    tune_process()
    torch.set_num_threads(1)
    print(describe_machine("torch"), end="\n\n")
    kinds = "With CTC", "Attention alone", "Long audio"
    print_header("Variant", *(f"{kind}, dev-clean / other" for kind in kinds), "Words in place", "Steps", "Minutes")
    for variant in flags.variants:
        runs = []
        for seed in flags.seeds:
            path = flags.work / f"{variant}-{seed}.json"
            if not path.exists():
                recipe, began = load_recipe(RECIPES + variant, [f"train.seed={seed}"]), time.process_time()
                results = study(recipe, flags.librispeech, path.with_suffix(""), read_ctm(flags.labels))
                path.write_text(json.dumps(results | {"seconds": time.process_time() - began}))
            runs.append(json.loads(path.read_text()))
        wers = (
            " / ".join(
                _spread([Errors(**run[split][kind]).wer for run in runs]) for split in ("dev-clean", "dev-other")
            )
            for kind in ("joint", "attention", "long")
        )
        steps = (
            next((each["step"] for each in run["validation"] if each["accuracy"] >= ACCURACY), "never") for run in runs
        )
        minutes = statistics.mean(run["seconds"] for run in runs) / 60
        in_place = _spread([run["dev-clean"]["in_place"] for run in runs])
        print_row(variant, *wers, in_place, ", ".join(map(str, steps)), f"{minutes:.1f}")


if __name__ == "__main__":
    main()
