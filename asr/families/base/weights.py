"""From safetensors files to a module that holds them."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeVar

from safetensors import SafetensorError, safe_open
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from asr.errors import AsrError, cause
from asr.families.base.family import INDEX_FILE, MODEL_FILE
from asr.files import read_json
from asr.tensor_files import refuse_zeroed

Module = TypeVar("Module", bound=nn.Module)
Weights = Mapping[str, Tensor]
_PART_BYTES = 256 << 20


def weight_files(folder: Path) -> list[Path]:
    """In the Hugging Face layout: one file, or shards with their index."""
    if (folder / MODEL_FILE).exists():
        return [folder / MODEL_FILE]
    if not (folder / INDEX_FILE).exists():
        raise AsrError(f"{folder}: has no {MODEL_FILE} (pickled weights are never loaded)")
    return [folder / name for name in sorted(set(read_json(folder / INDEX_FILE)["weight_map"].values()))]


def read_weights(folder: Path) -> dict[str, Tensor]:
    """Mapped in parts: what was read of a mapping counts as memory until its last tensor is dropped."""
    weights: dict[str, Tensor] = {}
    for path in weight_files(folder):
        try:
            refuse_zeroed(path)
            with safe_open(path, "pt") as file:
                names = file.keys()
            size = max(1, len(names) * _PART_BYTES // path.stat().st_size)
            for first in range(0, len(names), size):
                with safe_open(path, "pt") as file:
                    weights |= {name: file.get_tensor(name) for name in names[first : first + size]}
        except (SafetensorError, OSError) as error:
            raise AsrError(f"{path}: cannot be read: {cause(error)}") from error
    return weights


def assemble(build: Callable[[], Module], source: Weights | Callable[[Module], Weights], path: Path) -> Module:
    """A module that takes its weights as they are, without a copy. They may be chosen by what it is made of."""
    with _WithoutInitialisation():
        module = build()
    weights = source(module) if callable(source) else source
    for name, expected in module.state_dict().items():
        if name not in weights or weights[name].shape != expected.shape:
            raise AsrError(f"{path}: its weights do not fit its config, at {name}")
    module.load_state_dict({name: weights[name] for name in module.state_dict()}, assign=True)
    return module.eval().requires_grad_(False)


class _WithoutInitialisation(TorchFunctionMode):
    """Drawing random weights only to replace them would take longer than loading does."""

    def __torch_function__(self, func: Callable, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if getattr(func, "__module__", None) == "torch.nn.init":
            return kwargs["tensor"]
        return func(*args, **(kwargs or {}))
