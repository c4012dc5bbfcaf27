"""What the pipeline needs from a way of starting."""

from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any

from asr.data.batch import Labelled
from asr.data.plan import Plan
from asr.model.transformer import Transformer
from asr.text.tokenizer import Tokenizer
from asr.train.validation import Validator


class Origin(ABC):
    model: Transformer
    tokenizer: Tokenizer
    derived: bytes  # whatever it worked out from the data, which a resumed run gets back
    language: str | None = None  # to score in

    @abstractmethod
    def text(self, transcript: str) -> str:
        """As it is checked and tokenized."""

    @abstractmethod
    def adapt(self, train: Labelled, dev: Labelled) -> tuple[Labelled, Labelled]:
        """The slow preparations, once the corpus is known to be sound."""

    @abstractmethod
    def save(self, out: Path, validator: Validator, plan: Plan) -> dict[str, Any]:
        """Every process calls it. Returns further entries for results.json."""
