"""Kinds of cross attention on a frozen encoder, to convergence and with several seeds.

Long audio is the encoder's frames for a chapter's clips, joined, so it tries only what is trained on top of them.
"""

from collections.abc import Iterator, Sequence
from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch.nn.utils.rnn import pad_sequence

from asr.align.words import group_words
from asr.audio import SAMPLE_RATE
from asr.audio.windows import Window
from asr.backends.cpu.backend import CpuBackend
from asr.cluster import Cluster
from asr.data.clips import Clip
from asr.data.clips import measure as measure_clips
from asr.data.feature_cache import FeatureCache
from asr.families.base.model import Encoded, SearchOptions
from asr.families.native.model import DecodingDefaults, NativeModel
from asr.text.error_rates import Errors, count_errors
from asr.text.normalise import fold
from asr.train.pipeline import fit, prepare
from asr.train.recipe import Recipe
from asr.train.recipe_files import load_recipe
from asr.train.run_folder import RunFolder
from benchmarks.bench import Bench, Row
from tests.support import Timed, read_ctm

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
    return Encoded([Window(0.0, each, each[:0]) for each in silence], memory)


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


def study(recipe: Recipe, data: Path, out: Path, labels: dict[str, list[Timed]]) -> Row:
    """`asr train`, but scored from the cached frames, and with no gigabyte of model saved for each run."""
    backend, cluster, folder = CpuBackend(), Cluster(), RunFolder(out)
    prepared = prepare(recipe, data, folder, cluster)
    trainer, validator = fit(prepared, recipe, backend, "fp32", folder, cluster)
    trainer.take_best_weights()
    defaults = DecodingDefaults(recipe.decode.beam_size, alignment_heads=tuple(validator.best_heads()))
    model = NativeModel(prepared.model.eval(), prepared.source.tokenizer, defaults)
    model.backend, model.max_tokens_per_second = backend, 10
    steps = next((each["step"] for each in trainer.history if each["accuracy"] >= ACCURACY), "never")
    row: Row = {}
    with torch.inference_mode():
        for name, utterances in prepared.splits.scored.items():
            clips = measure_clips(utterances, 0, [])
            cache = prepared.source.cached([(clip, 1.0) for clip in clips])
            short, long = (list(speech_of(clips, cache, each)) for each in (0, 3 * prepared.sampler.longest))
            ways = (short, recipe.decode.ctc_weight), (short, 0), (long, 0)
            row[f"{name}: with CTC, alone, long"] = ", ".join(f"{100 * errors(model, *way).wer:.1f}" for way in ways)
            row |= {"Words in place": f"{words_in_place(model, short, labels):.1%}"} if name == "dev-clean" else {}
    return row | {"Steps to 75%": steps}


def measure(
    bench: Bench, variants: Sequence[str] = ("plain", "guided", "location", "monotonic"), seeds: Sequence[int] = (0, 1)
) -> Iterator[Row]:
    torch.set_num_threads(bench.threads)
    for variant, seed in product(variants, seeds):
        recipe, labels = (
            load_recipe(RECIPES + variant, [f"train.seed={seed}"]),
            read_ctm(bench.data / "words/dev-clean.ctm"),
        )
        yield {"Attention": variant, "Seed": seed} | study(
            recipe, bench.data / "librispeech", bench.work / f"{variant}-{seed}", labels
        )
