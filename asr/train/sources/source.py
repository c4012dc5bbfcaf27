"""What the pipeline needs from the source of a run's model."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from asr.data.dataset import AsrDataset
from asr.data.sampler import BucketingSampler
from asr.families import load_model
from asr.families.base.model import SpeechModel
from asr.model.network import Network
from asr.text.tokenizer import Tokenizer
from asr.train.validation import Validator


class ModelSource(ABC):
    model: Network
    tokenizer: Tokenizer
    derived: bytes  # whatever it worked out from the data, which a resumed run gets back
    languages: Sequence[str] = ()  # to score in
    start: Path | None = None  # the folder of its starting model
    max_seconds = math.inf  # of audio that the model can take at once
    shortcuts: Mapping[str, Any] = {}  # that its starting model takes, if it has one

    def load_start(self, folder: Path, shortcuts: Mapping[str, Any] | None) -> SpeechModel:
        """A run that resumes keeps the `shortcuts` that it began with."""
        model, self.start = load_model(folder), folder
        if shortcuts is not None:
            model.restore_training_shortcuts(shortcuts)
        self.shortcuts = model.training_shortcuts()
        return model

    def described(self, sampler: BucketingSampler) -> dict[str, Any]:
        """What a run stores, beside its recipe, so that its checkpoints can be loaded as models."""
        return {"start": str(self.start.absolute())} if self.start else {}

    @abstractmethod
    def text(self, transcript: str) -> str:
        """As it is checked and tokenized."""

    @abstractmethod
    def adapt(self, train: AsrDataset, dev: AsrDataset) -> tuple[AsrDataset, AsrDataset]:
        """The slow preparations, once the corpus is known to be sound."""

    @abstractmethod
    def save(self, out: Path, validator: Validator, sampler: BucketingSampler) -> dict[str, Any]:
        """Every process calls it. Returns further entries for results.json."""
