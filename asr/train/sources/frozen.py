"""Runs a frozen encoder over a corpus once, at the speed of transcription, into the feature cache."""

import logging
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import soxr
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from tqdm import tqdm

from asr.audio import SAMPLE_RATE, Samples
from asr.audio.filterbank import FRAME_RATE
from asr.backends.base import Backend
from asr.cluster import Cluster
from asr.data.batch import on_device
from asr.data.clips import Clip
from asr.data.feature_cache import FeatureCache
from asr.data.order import row_group
from asr.errors import AsrError, UsageError
from asr.model.conformer import tabulate_relative_keys
from asr.model.network import Network
from asr.model.pretrained import PretrainedSubsampling
from asr.train.recipe import DataConfig

Played = tuple[Clip, float]  # a clip, and its speed
_BATCHES_AT_ONCE = 16  # shared between a CPU's workers
_LOG_INTERVAL_SECONDS = 60

logger = logging.getLogger(__name__)


@dataclass
class FrozenEncoder:
    build: Callable[[], Network]  # a copy of the model, since one that is made fast can no longer be trained
    backend: Backend

    def encode(self, clips: Sequence[Played]) -> list[Tensor]:
        """[frames, channels] for each."""
        model, device = self._model, self.backend.device
        audio = [torch.from_numpy(_at_speed(*each)) for each in clips]
        samples = on_device(pad_sequence(audio, batch_first=True), device)
        assert isinstance(model.encoder.stem, PretrainedSubsampling)
        with torch.no_grad():
            features, frames = model.filterbank(samples, on_device(list(map(len, audio)), device))
            output, frames = model.encoder.stem.frozen(features, frames, len(clips) > 1)
        return [row[:count] for row, count in zip(output.cpu(), frames.tolist(), strict=True)]

    def fill(self, cache: FeatureCache, clips: Sequence[Played], cluster: Cluster) -> list[str]:
        """Computes what the cache lacks. Returns a line for each clip that cannot be read."""

        def missing(some: Sequence[Played]) -> list[Played]:
            lacking = (each for each in some if not cache.path(*each).exists())
            return sorted(lacking, key=lambda each: (row_group(each[0]) or (), _seconds(each)))

        if cluster.world_size > 1:  # machines that share no cache folder each do the rest below
            cluster.all_gather(self._compute(cache, missing(cluster.shard(clips))))
        return self._compute(cache, missing(clips))

    @cached_property
    def _model(self) -> Network:
        model = self.build().eval().requires_grad_(False)
        self.backend.prepare_inference(model, self.backend.kernels(self.backend.wide_precision()))
        tabulate_relative_keys(model, round(DataConfig.max_seconds * FRAME_RATE / model.encoder.stem.stride))
        return model

    def _compute(self, cache: FeatureCache, clips: Sequence[Played]) -> list[str]:
        def compute(batch: Sequence[Played]) -> list[str]:
            try:
                outputs = self.encode(batch)
            except AsrError as error:
                return [str(error)] if len(batch) == 1 else [line for each in batch for line in compute([each])]
            for each, output in zip(batch, outputs, strict=True):
                cache.write(*each, output.clamp(-65504, 65504).half().numpy())
            return []

        if not clips:
            return []
        size, total, faults = self.backend.encoder_batch, sum(map(_seconds, clips)), list[str]()
        logger.info(
            "running the frozen encoder over %.1f h, once; its output is kept in %s", total / 3600, cache.folder
        )
        batches, _ = [clips[first : first + size] for first in range(0, len(clips), size)], self._model
        logged, done = time.monotonic(), 0.0
        with tqdm(total=round(total), unit="s", leave=False, disable=None) as bar:
            for first in range(0, len(batches), _BATCHES_AT_ONCE):
                some = batches[first : first + _BATCHES_AT_ONCE]
                faults += [line for lines in self.backend.map(compute, some) for line in lines]
                done += sum(_seconds(each) for batch in some for each in batch)
                bar.update(round(done) - bar.n)
                if bar.disable and time.monotonic() - logged >= _LOG_INTERVAL_SECONDS:
                    logged = time.monotonic()
                    logger.info("the frozen encoder has done %.0f%%", 100 * done / total)
        return faults


def reserve(cache: FeatureCache, clips: Sequence[Played], channels: int, gigabytes: float) -> None:
    """Refuses a corpus that is too large for the cache, and otherwise makes room for it."""
    size = sum(2 * channels * (_seconds(each) * SAMPLE_RATE / cache.frame_samples + 1) for each in clips)
    if size > gigabytes * 1e9:
        raise UsageError(
            f"the frozen encoder's output would take {size / 1e9:.3g} GB, over data.feature_gigabytes ({gigabytes:g}); "
            "raise that, or set it to 0 to run the encoder in every step"
        )
    cache.make_room({cache.path(*each) for each in clips}, gigabytes * 1e9 - size)


def _seconds(played: Played) -> float:
    return played[0].seconds / played[1]


def _at_speed(clip: Clip, speed: float) -> Samples:
    return clip.samples() if speed == 1 else soxr.resample(clip.samples(), SAMPLE_RATE * speed, SAMPLE_RATE)
