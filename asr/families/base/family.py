"""What is known of a family before torch is imported, so that wrong use is refused at once."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from torch import nn

    from asr.families.base.model import SpeechModel

MODEL_FILE, INDEX_FILE = "model.safetensors", "model.safetensors.index.json"


@dataclass(frozen=True)
class Family:
    """A family's `__init__.py` defines one, as `FAMILY`."""

    title: str  # in messages
    model_types: tuple[str | None, ...]  # as in its checkpoints' config.json; None for a folder without that file
    load: Callable[[Path], "SpeechModel"]
    names: Mapping[str, str] = field(default_factory=dict)  # for `--model`, each with its hub id
    files: tuple[str, ...] = ()  # beside the config and the weights; a cached download without them is incomplete
    optional_files: tuple[str, ...] = ()  # downloaded too, where a repository has them
    # A module with `config`, `filterbank` and `encoder`, from `SpeechModel.description`, for models on its encoder.
    build: Callable[[Mapping[str, Any]], "nn.Module"] | None = None
    languages: Callable[[Path], list[str]] = lambda _: []  # a checkpoint's codes, if they can be had without loading it
