"""What is known of a family before torch is imported, so that wrong use is refused at once."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from asr.families.base.model import SpeechModel
    from asr.model.network import Network

MODEL_FILE, INDEX_FILE = "model.safetensors", "model.safetensors.index.json"
CARD_FILE = "model-card.md"
RUN_FILE, CHECKPOINT_FILE, VOCABULARY_FILE = "run.json", "checkpoint.safetensors", "vocabulary.model"  # of a run
START_FOLDER = ".start"  # in a run that began from another's checkpoint; hidden, since it is written before the run


@dataclass(frozen=True)
class Card:
    """What helps someone to choose a published model before it is downloaded."""

    purpose: str
    megabytes: int
    languages: Collection[str]


@dataclass(frozen=True)
class Family:
    """A family's `__init__.py` defines one, as `FAMILY`."""

    title: str  # in messages
    model_types: tuple[str | None, ...]  # as in its checkpoints' config.json; None for a folder without that file
    load: Callable[[Path], "SpeechModel"]
    names: Mapping[str, str] = field(default_factory=dict)  # for `--model`, each with its hub id
    cards: Mapping[str, Card] = field(default_factory=dict)  # for some of those names
    files: tuple[str, ...] = ()  # beside the config and the weights; a cached download without them is incomplete
    optional_files: tuple[str, ...] = ()  # downloaded too, where a repository has them
    # From `SpeechModel.description`, without its weights. With this, a recipe can put a model on its encoder.
    build: Callable[[Mapping[str, Any]], "Network"] | None = None
    languages: Callable[[Path], list[str]] = lambda _: []  # a checkpoint's codes, if they can be had without loading it
