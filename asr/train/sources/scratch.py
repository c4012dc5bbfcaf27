"""A new model, with a vocabulary learned from the corpus."""

import math
import random
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import torch

from asr.cluster import Cluster
from asr.data.dataset import AsrDataset
from asr.data.sampler import BucketingSampler
from asr.errors import AsrError
from asr.families.native.build import NativeNetwork, build_network
from asr.families.native.features import NormalisedFilterbank
from asr.families.native.model import DecodingDefaults, native_model
from asr.families.native.tokenizer import PieceTokenizer
from asr.model.config import LEARNED_PIECES, DecoderConfig, ModelConfig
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
    model: NativeNetwork
    tokenizer: PieceTokenizer
    pretrained: Mapping[str, Any] | None = None  # as `NativeModel` takes it

    def __init__(self, recipe: Recipe, splits: Splits, derived: bytes | None, cluster: Cluster) -> None:
        def vocabulary() -> bytes:
            if config.pieces not in LEARNED_PIECES:
                return PieceTokenizer.read(Path(config.pieces)).serialized
            texts = [self.text(clip.utterance.text) for clip in splits.train]
            return PieceTokenizer.train(texts, config.vocabulary, config.pieces).serialized

        self._recipe, self._cluster, config = recipe, cluster, recipe.model
        self.derived = derived or cluster.on_rank_zero(vocabulary)
        self.tokenizer = PieceTokenizer(self.derived)
        config = replace(config, vocabulary=self.tokenizer.size, pieces=Path(config.pieces).name)
        self.model = self.build(replace(config, decoder=DecoderConfig(0, 1)) if recipe.is_ctc_alone else config)

    def build(self, config: ModelConfig) -> NativeNetwork:
        return build_network(config)

    def described(self, sampler: BucketingSampler) -> dict[str, Any]:
        return super().described(sampler) | {"config": asdict(self.model.config), "window": self._window(sampler)}

    def text(self, transcript: str) -> str:
        return transcript if self._recipe.data.keep_punctuation else fold(transcript)

    def adapt(self, train: AsrDataset, dev: AsrDataset) -> tuple[AsrDataset, AsrDataset]:
        assert isinstance(self.model.filterbank, NormalisedFilterbank)
        self.model.filterbank.fit(_sample_of_audio(train))
        return train, dev

    def save(self, out: Path, validator: Validator, sampler: BucketingSampler) -> dict[str, Any]:
        heads, decode = validator.best_heads(), self._recipe.decode
        alignment = sum(heads.values()) / max(len(heads), 1)
        can_guard = alignment >= _MIN_ALIGNMENT_TO_GUARD
        defaults = DecodingDefaults(decode.beam_size, decode.ctc_weight, self._window(sampler), tuple(heads), can_guard)
        self._cluster.on_rank_zero(
            lambda: native_model(self.model, self.tokenizer, defaults, self.pretrained).save(out)
        )
        return {"alignment": alignment} if heads else {}

    def _window(self, sampler: BucketingSampler) -> float:
        return min(max(1.0, math.ceil(sampler.longest / min(1.0, *sampler.speeds))), self.max_seconds)


def _sample_of_audio(data: AsrDataset) -> Iterator[torch.Tensor]:
    drawn = random.Random(0).sample(range(len(data.clips)), min(len(data.clips), _CLIPS_FOR_STATISTICS))
    for clip in (data.clips[index] for index in sorted(drawn)):  # in order, since a shard is read in large pieces
        with suppress(AsrError):  # the step that needs this clip will say so, or skip it
            yield torch.from_numpy(clip.samples())
