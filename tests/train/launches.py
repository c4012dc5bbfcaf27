"""What a training step of `librispeech/100h` asks of a CUDA device, counted on the stand-in.

The recipe's layers, batches, passes and augmentation are its own. Only widths, which change no count, are smaller.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import islice

import numpy as np
import torch

from asr.audio import SAMPLE_RATE
from asr.backends.select import select_backend
from asr.cluster import Cluster
from asr.data.batch import Batch
from asr.data.clips import Clip
from asr.data.dataset import AsrDataset
from asr.data.sampler import BucketingSampler, Example, split_evenly
from asr.data.utterance import Utterance
from asr.families.native.build import build_network
from asr.families.native.tokenizer import PieceTokenizer
from asr.train.loader import read_shards
from asr.train.pipeline import Prepared, build_step
from asr.train.recipe import Recipe
from asr.train.recipe_files import load_recipe
from asr.train.step import TrainStep
from tests.stand_in import Counts, stand_in_cuda

STEPS = 200
# No narrower: with 16 channels, oneDNN never finishes building a long depthwise convolution in bf16.
NARROW = ["model.width=32", "model.frontend.channels=1", "model.frontend.mels=8"]
NARROW += ["model.encoder.feed_forward=8", "model.decoder.feed_forward=8"]
NARROW += ["train.batch_seconds=400"]  # one pass, as in the recipe, whose further rows launch nothing more
# Seconds, and the share of clips up to there: like train-clean-100, with 28,539 clips of 12.7 s on average.
_LENGTHS = {1.4: 0.0, 5.0: 0.07, 10.0: 0.19, 12.0: 0.28, 14.0: 0.51, 15.0: 0.72, 16.0: 0.95, 17.2: 0.9998, 24.5: 1.0}
_CLIPS = 28539
_TOKENS_PER_SECOND = 3.4, 0.5  # the mean and deviation: 2.75 words a second, in 5,000 pieces


def synthetic_corpus(tokenizer: PieceTokenizer) -> AsrDataset:
    rng = np.random.default_rng(0)
    counts = (SAMPLE_RATE * np.interp(rng.random(_CLIPS), list(_LENGTHS.values()), list(_LENGTHS))).astype(int)
    noise, utterance = rng.normal(0, 0.1, counts.max()).astype(np.float16), Utterance("", "", "", "")
    lengths = (counts / SAMPLE_RATE * rng.normal(*_TOKENS_PER_SECOND, _CLIPS)).clip(min=1).astype(int)
    text = rng.integers(tokenizer.stop + 1, tokenizer.size, lengths.max()).tolist()
    clips = [Clip(utterance, count / SAMPLE_RATE, noise[:count]) for count in counts.tolist()]
    return AsrDataset(clips, [text[:length] for length in lengths], tokenizer)


def count_training() -> tuple[Counts, int, set[tuple]]:
    """The counts and the passes of the costliest of 200 steps, and the attention shapes of them all."""
    recipe, tokenizer = load_recipe("librispeech/100h", NARROW), PieceTokenizer.train(["abcdefgh"], 13)
    data, train = synthetic_corpus(tokenizer), recipe.train
    sampler = BucketingSampler([clip.seconds for clip in data.clips], train.batch_seconds, 0, recipe.augment.speeds)
    batches = list(islice(sampler.batches(0), STEPS))
    model = build_network(replace(recipe.model, vocabulary=tokenizer.size))

    def cost(batch: list[Example]) -> tuple[int, int]:
        """Launches grow with the passes, and then with the tokens that forced alignment goes through."""
        passes = split_evenly(batch, train.device_seconds)
        return len(passes), sum(max(data.label_count([example]) for example in each) for each in passes)

    with stand_in_cuda(only_counts=True) as counts:
        prepared = Prepared(None, None, model, data, data, sampler)
        step = build_step(prepared, recipe, select_backend("cuda"), 1000, "bf16", Cluster())
        shapes = _attention_shapes(step, data, batches, recipe)
        (shard,) = read_shards(data, iter([max(batches, key=cost)]), recipe, Cluster(), step.criterion.device)
        step.update(1)  # Adam makes its state in its first step
        counts.reset()
        step.backward(500, shard)  # half way, when guidance has joined in
        step.update(500)
    if not {(queries[0], queries[2], keys[2]) for queries, keys in counts.attention_shapes} <= shapes:
        raise AssertionError("attention got a shape that the buckets do not account for")
    return counts, len(shard.passes), shapes


def _attention_shapes(
    step: TrainStep, data: AsrDataset, batches: Sequence[list[Example]], recipe: Recipe
) -> set[tuple]:
    """(rows, queries, keys) in the encoder, in the decoder and between them, from the bucket of each pass."""
    shapes, criterion = set(), step.criterion
    for examples in (each for batch in batches for each in split_evenly(batch, recipe.train.device_seconds)):
        longest = int(np.ceil(SAMPLE_RATE * max(example.seconds for example in examples)))
        labels = max(data.label_count([example]) for example in examples)
        samples, inputs = (torch.empty(len(examples), size, device="meta") for size in (longest, labels))
        rows, padded, tokens = criterion.bucket(Batch(samples, inputs, inputs, inputs[:, 0], [], [], []))
        frames = criterion.model.encoded_frames(padded)
        shapes |= {(rows, frames, frames), (rows, tokens, tokens), (rows, tokens, frames)}
    return shapes
