"""From safetensors files to a module that holds them."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeVar

from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from asr.errors import AsrError, cause
from asr.families.base.family import INDEX_FILE, MODEL_FILE
from asr.files import read_json

Module = TypeVar("Module", bound=nn.Module)


def read_weights(folder: Path) -> dict[str, Tensor]:
    """In the Hugging Face layout: one file, or shards with their index."""
    names = [MODEL_FILE]
    if not (folder / MODEL_FILE).exists():
        if not (folder / INDEX_FILE).exists():
            raise AsrError(f"{folder}: has no {MODEL_FILE} (pickled weights are never loaded)")
        names = sorted(set(read_json(folder / INDEX_FILE)["weight_map"].values()))
    weights: dict[str, Tensor] = {}
    for name in names:
        try:
            weights |= load_file(folder / name)
        except (SafetensorError, OSError) as error:
            raise AsrError(f"{folder / name}: cannot be read: {cause(error)}") from error
    return weights


def assemble(build: Callable[[], Module], weights: Mapping[str, Tensor], source: Path) -> Module:
    """A module that takes `weights` as they are, without a copy."""
    with _WithoutInitialisation():
        module = build()
    for name, expected in module.state_dict().items():
        if name not in weights or weights[name].shape != expected.shape:
            raise AsrError(f"{source}: its weights do not fit its config, at {name}")
    module.load_state_dict({name: weights[name] for name in module.state_dict()}, assign=True)
    return module.eval().requires_grad_(False)


class _WithoutInitialisation(TorchFunctionMode):
    """Drawing random weights only to replace them would take longer than loading does."""

    def __torch_function__(self, func: Callable, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if getattr(func, "__module__", None) == "torch.nn.init":
            return kwargs["tensor"]
        return func(*args, **(kwargs or {}))
