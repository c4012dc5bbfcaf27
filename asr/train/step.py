"""One training step: this process's passes forward and backward, then the update."""

import logging
from collections.abc import Sequence
from contextlib import nullcontext

import numpy as np
import torch

from asr.audio import SAMPLE_RATE
from asr.backends.base import is_out_of_memory, release_memory
from asr.backends.kernels import DTYPES
from asr.cluster import Cluster
from asr.data.batch import Batch
from asr.errors import AsrError
from asr.train.compiled import CompiledBlocks
from asr.train.gradients import Gradients
from asr.train.half_weights import HalfWeights
from asr.train.loader import Shard
from asr.train.metrics import MetricsTracker
from asr.train.objectives.criterion import Criterion
from asr.train.objectives.forward import LossTerm
from asr.train.optimiser import Optimiser
from asr.train.recipe import TrainConfig

logger = logging.getLogger(__name__)


class TrainStep:
    def __init__(self, criterion: Criterion, config: TrainConfig, steps: int, precision: str, cluster: Cluster) -> None:
        self.criterion, self.steps, self.metrics = criterion, steps, MetricsTracker(only_finite=True)
        model = criterion.model.train()
        self._half_weights = HalfWeights(model, DTYPES[precision])
        self._compiled = CompiledBlocks(model).in_use if config.compile else nullcontext
        trainable = [parameter for parameter in model.parameters() if parameter.requires_grad]
        self._gradients = Gradients(trainable, list(map(self._half_weights.leaf, trainable)), cluster)
        self.optimiser = Optimiser(model, self._gradients.flat, config, steps, precision)
        self.device_seconds = self._configured_seconds = config.device_seconds  # lowered when memory runs out
        self._seed, self._precision, self._rank = config.seed, precision, cluster.rank

    def autocast(self) -> torch.autocast:
        is_half = self._precision != "fp32"
        return torch.autocast(self.criterion.device.type, DTYPES[self._precision] if is_half else None, is_half)

    def backward(self, number: int, shard: Shard) -> None:
        """A step's gradients, summed over the processes, which must all call this. Steps count from 1."""
        with self._gradients.step(), self._half_weights.in_use(), self._compiled():
            while not self._fits(number, passes := self._passes(shard), shard.labels):
                self._halve(passes)
                self._gradients.start_again()
                release_memory()

    def update(self, number: int) -> None:
        self.metrics.add({"gradient_norm": LossTerm(self.optimiser.update(number), 1)})

    def _passes(self, shard: Shard) -> list[Batch]:
        if self.device_seconds == self._configured_seconds:
            return shard.passes
        return [piece for batch in shard.passes for piece in batch.split(self.device_seconds)]

    def _fits(self, number: int, passes: Sequence[Batch], labels: int) -> bool:
        """The exception ends here, since its traceback holds the memory of the failed pass."""
        try:
            self._accumulate(number, passes, labels)
        except RuntimeError as error:
            if not is_out_of_memory(error):
                raise
            return False
        return True

    def _halve(self, passes: Sequence[Batch]) -> None:
        divisible = [rows * batch.padded_samples / SAMPLE_RATE for batch in passes if (rows := len(batch.samples)) > 1]
        if not divisible:
            raise AsrError("out of memory on a single clip; lower data.max_seconds or model.width, with a new --out")
        self.device_seconds = min(self.device_seconds, max(divisible)) / 2
        logger.error("out of memory; going on with train.device_seconds=%.0f", self.device_seconds)

    def _accumulate(self, number: int, passes: Sequence[Batch], labels: int) -> None:
        # The random state is a function of the step, so a resumed run draws what an unbroken one would.
        torch.manual_seed(int(np.random.SeedSequence([self._seed, number, self._rank]).generate_state(1)[0]))
        if not self.criterion.model.training:  # walking a pretrained encoder's modules takes as long as a small step
            self.criterion.model.train()
        for count, batch in enumerate(passes, start=1):
            with self.autocast():
                terms = self.criterion.terms(batch, (number - 1) / self.steps)
            loss = torch.stack([term.weight * term.total.float() for term in terms.values() if term.weight]).sum()
            self._gradients.backward(self.optimiser.scaler.scale(loss / labels), is_last_pass=count == len(passes))
            self.metrics.add(terms)
