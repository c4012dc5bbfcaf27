"""A new decoder and vocabulary on another model's encoder."""

import random
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any

from torch import Tensor, from_numpy

from asr.audio.filterbank import HOP_SAMPLES
from asr.backends.base import Backend
from asr.cluster import Cluster
from asr.data.dataset import AsrDataset
from asr.data.feature_cache import FeatureCache
from asr.errors import AsrError, UsageError
from asr.families import family_of
from asr.families.base.weights import weight_files
from asr.families.native.build import NativeNetwork, on_pretrained
from asr.files import cache_folder, file_identity
from asr.model.config import ModelConfig, PretrainedFrontend
from asr.model.network import Network
from asr.model.pretrained import PretrainedSubsampling
from asr.train.recipe import Recipe
from asr.train.sources.frozen import FrozenEncoder, Played, reserve
from asr.train.sources.scratch import FromScratch
from asr.train.splits import Splits, report_faults

_CLIPS_FOR_STATISTICS = 32  # thousands of frames


class OnPretrainedEncoder(FromScratch):
    def __init__(
        self,
        recipe: Recipe,
        splits: Splits,
        derived: bytes | None,
        cluster: Cluster,
        start: Path,
        backend: Backend,
        shortcuts: Mapping[str, Any] | None,
    ) -> None:
        frontend = recipe.model.frontend
        assert isinstance(frontend, PretrainedFrontend)
        self._folder, self._backend = start, backend
        self._stored_shortcuts = shortcuts
        super().__init__(recipe, splits, derived, cluster)
        assert isinstance(self.model.encoder.stem, PretrainedSubsampling)
        self._stem, self.max_seconds = self.model.encoder.stem, self.model.encoder.stem.max_seconds
        if max(clip.seconds for clip in (*splits.train, *splits.dev)) > self.max_seconds:
            raise UsageError(f"{frontend.model} takes {self.max_seconds:g} s at most, so lower data.max_seconds")
        for parameter in self.model.float().parameters():
            if parameter.requires_grad:  # a copy, apart from the mapped file
                parameter.data = parameter.data.clone()

    def build(self, config: ModelConfig) -> NativeNetwork:
        source = self.load_start(self._folder, self._stored_shortcuts)
        if not (family_of(self._folder).build and isinstance(source.module, Network)):
            raise UsageError(f"{self._folder}: is {family_of(self._folder).title}, whose encoder cannot be used alone")
        self.pretrained = source.description
        return on_pretrained(config, source.module)

    def adapt(self, train: AsrDataset, dev: AsrDataset) -> tuple[AsrDataset, AsrDataset]:
        cache = None
        if self._recipe.data.feature_gigabytes:
            played = product(train.clips, dict.fromkeys(self._recipe.augment.speeds))
            fitting = [(clip, speed) for clip, speed in played if clip.seconds / speed <= self.max_seconds]
            cache = self.cached([*fitting, *((clip, 1.0) for clip in dev.clips)])
        self._stem.eval().fit(self._some_outputs(train, cache))
        return replace(train, features=cache), replace(dev, features=cache)

    def cached(self, clips: Sequence[Played]) -> FeatureCache:
        """The cache, once it holds the frozen layers' output for these clips."""
        files = [file_identity(path) for path in weight_files(self._folder)]
        identity = files, self.shortcuts, self._stem.frozen_layers
        cache = FeatureCache(cache_folder() / "features", repr(identity), self._stem.stride * HOP_SAMPLES)
        clips = list({cache.path(*each): each for each in clips}.values())  # a clip may be in two splits
        reserve(cache, clips, self._stem.channels, self._recipe.data.feature_gigabytes)
        encoder = FrozenEncoder(lambda: self.build(self.model.config), self._backend)
        report_faults(encoder.fill(cache, clips, self._cluster), self._recipe.data)
        return cache

    def _some_outputs(self, data: AsrDataset, cache: FeatureCache | None) -> Iterator[Tensor]:
        encoder = FrozenEncoder(lambda: self.build(self.model.config), self._backend)
        speed = max(self._recipe.augment.speeds)
        for clip in random.Random(0).sample(data.clips, min(len(data.clips), _CLIPS_FOR_STATISTICS)):
            with suppress(AsrError):  # the step that needs this clip will say so, or skip it
                yield from_numpy(cache.read(clip, speed)).float() if cache else encoder.encode([(clip, speed)])[0]
