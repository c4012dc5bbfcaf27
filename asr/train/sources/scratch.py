"""A new model, with a vocabulary learned from the corpus."""

import math
import random
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from asr.cluster import Cluster
from asr.data.dataset import AsrDataset
from asr.data.sampler import BucketingSampler
from asr.errors import AsrError
from asr.families.native.features import NormalisedFilterbank
from asr.families.native.model import DecodingDefaults, NativeModel, build_transformer
from asr.families.native.tokenizer import PieceTokenizer
from asr.model.config import ModelConfig
from asr.model.transformer import Transformer
from asr.text.normalise import fold
from asr.train.recipe import Recipe
from asr.train.sources.source import ModelSource
from asr.train.splits import Splits
from asr.train.validation import Validator

_CLIPS_FOR_STATISTICS = 500  # many thousands of frames, which fix a mean and a variance well enough
# The share of the alignment heads' attention that lies on the spoken token. With less, the guard would
# penalise sound hypotheses.
_MIN_ALIGNMENT_TO_GUARD = 0.7


class FromScratch(ModelSource):
    model: Transformer
    tokenizer: PieceTokenizer
    pretrained: Mapping[str, Any] | None = None  # as `NativeModel` takes it

    def __init__(self, recipe: Recipe, splits: Splits, derived: bytes | None, cluster: Cluster) -> None:
        def vocabulary() -> bytes:
            texts = [self.text(clip.utterance.text) for clip in splits.train]
            return PieceTokenizer.train(texts, recipe.model.vocabulary, recipe.model.pieces).serialized

        self._recipe, self._cluster = recipe, cluster
        self.derived = derived or cluster.on_rank_zero(vocabulary)
        self.tokenizer = PieceTokenizer(self.derived)
        self.model = self.build(replace(recipe.model, vocabulary=self.tokenizer.size))

    def build(self, config: ModelConfig) -> Transformer:
        return build_transformer(config)

    def text(self, transcript: str) -> str:
        return transcript if self._recipe.data.keep_punctuation else fold(transcript)

    def adapt(self, train: AsrDataset, dev: AsrDataset) -> tuple[AsrDataset, AsrDataset]:
        assert isinstance(self.model.filterbank, NormalisedFilterbank)
        self.model.filterbank.fit(_sample_of_audio(train))
        return train, dev

    def save(self, out: Path, validator: Validator, sampler: BucketingSampler) -> dict[str, Any]:
        heads, decode = validator.best_heads(), self._recipe.decode
        longest = min(max(1.0, math.ceil(sampler.longest / min(1.0, *sampler.speeds))), self.max_seconds)
        alignment = sum(heads.values()) / len(heads)
        can_guard = alignment >= _MIN_ALIGNMENT_TO_GUARD
        defaults = DecodingDefaults(decode.beam_size, decode.ctc_weight, longest, tuple(heads), can_guard)
        self._cluster.on_rank_zero(lambda: NativeModel(self.model, self.tokenizer, defaults, self.pretrained).save(out))
        return {"alignment": alignment}


def _sample_of_audio(data: AsrDataset) -> Iterator[torch.Tensor]:
    for clip in random.Random(0).sample(data.clips, min(len(data.clips), _CLIPS_FOR_STATISTICS)):
        with suppress(AsrError):  # the step that needs this clip will say so, or skip it
            yield torch.from_numpy(clip.samples())
