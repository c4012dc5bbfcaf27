"""One training step: this process's passes forward and backward, then the update."""

import logging
from collections.abc import Sequence

import numpy as np
import torch

from asr.data.batch import Batch, Labelled
from asr.data.plan import pack
from asr.errors import AsrError
from asr.kernels.swap import DTYPES
from asr.train.cluster import Cluster
from asr.train.loader import Share
from asr.train.objectives.criterion import Criterion
from asr.train.objectives.forward import Term
from asr.train.optimiser import Optimiser
from asr.train.recipe import TrainConfig
from asr.train.tally import Tally

logger = logging.getLogger(__name__)


class Stepper:
    def __init__(
        self, criterion: Criterion, data: Labelled, config: TrainConfig, steps: int, precision: str, cluster: Cluster
    ) -> None:
        self.criterion, self.steps, self.tally = criterion, steps, Tally()
        self.optimiser = Optimiser(criterion.model, config, steps, cluster, scale_loss=precision == "fp16")
        self.device_seconds = config.device_seconds  # lowered when memory runs out
        self._data, self._config, self._precision, self._rank = data, config, precision, cluster.rank

    def autocast(self) -> torch.autocast:
        is_half = self._precision != "fp32"
        return torch.autocast(self.criterion.device.type, DTYPES[self._precision] if is_half else None, is_half)

    def step(self, number: int, share: Share) -> None:
        """Steps count from 1."""
        while True:
            parts = pack(share.examples, self.device_seconds)
            was_read_so = self.device_seconds == self._config.device_seconds
            passes = share.passes if was_read_so else [self._data.batch(part) for part in parts]
            try:
                self._accumulate(number, passes, share.labels)
                break
            except RuntimeError as error:
                if not isinstance(error, torch.OutOfMemoryError) and "can't allocate memory" not in str(error):
                    raise
            if len(parts) == len(share.examples):
                longest = max(example.seconds for example in share.examples)
                raise AsrError(
                    f"out of memory on a single clip of {longest:.0f} s; lower data.max_seconds or model.width"
                )
            self.device_seconds = max(sum(example.seconds for example in part) for part in parts if len(part) > 1) / 2
            logger.warning("out of memory; going on with train.device_seconds=%.0f", self.device_seconds)
        self.tally.add({"gradient_norm": Term(self.optimiser.update(number), 1)})

    def _accumulate(self, number: int, passes: Sequence[Batch], labels: int) -> None:
        # The random state is a function of the step, so a resumed run draws what an unbroken one would.
        torch.manual_seed(int(np.random.SeedSequence([self._config.seed, number, self._rank]).generate_state(1)[0]))
        self.optimiser.gradients.zero_()
        self.criterion.model.train()
        for batch in passes:
            with self.autocast():
                terms = self.criterion.terms(batch, (number - 1) / self.steps)
            loss = torch.stack([term.weight * term.total.float() for term in terms.values() if term.weight]).sum()
            (loss * self.optimiser.loss_scale / labels).backward()
            self.tally.add(terms)
