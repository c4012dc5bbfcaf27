"""What the pipeline needs from the source of a run's model."""

import math
from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any

from asr.data.dataset import AsrDataset
from asr.data.sampler import BucketingSampler
from asr.model.network import Network
from asr.text.tokenizer import Tokenizer
from asr.train.validation import Validator


class ModelSource(ABC):
    model: Network
    tokenizer: Tokenizer
    derived: bytes  # whatever it worked out from the data, which a resumed run gets back
    language: str | None = None  # to score in
    max_seconds = math.inf  # of audio that the model can take at once

    @abstractmethod
    def text(self, transcript: str) -> str:
        """As it is checked and tokenized."""

    @abstractmethod
    def adapt(self, train: AsrDataset, dev: AsrDataset) -> tuple[AsrDataset, AsrDataset]:
        """The slow preparations, once the corpus is known to be sound."""

    @abstractmethod
    def save(self, out: Path, validator: Validator, sampler: BucketingSampler) -> dict[str, Any]:
        """Every process calls it. Returns further entries for results.json."""
