"""Keeps a large model's packed weights on disk, so that a later start only maps them."""

import hashlib
import logging
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import accumulate
from pathlib import Path

import torch
from torch import Tensor, nn

from asr.backends.cpu.compiler import machine_key
from asr.backends.cpu.tiled import TiledLinear, pack, packed_bytes
from asr.errors import AsrError
from asr.files import cache_folder, file_identity, replacing

_MIN_BYTES = 256 << 20  # less is packed in a fraction of a second
_KEPT_FILES = 4  # the most recently used, so that the cache does not grow with every checkpoint that is tried
_ABANDONED_SECONDS = 600  # a part-written file that is left for so long belongs to a process that was killed


def install_packed(model: nn.Module, sources: Sequence[Path]) -> None:
    """Swaps the linear layers of a model that holds just what its `sources` do. It may leave them for `install`."""
    sizes = {name: packed_bytes(part.weight) for name, part in model.named_modules() if isinstance(part, nn.Linear)}
    if not sources or sum(sizes.values()) < _MIN_BYTES:
        return
    # With a full disk, a read-only home or a file that another process has just removed, they are packed in memory.
    with suppress(OSError, AsrError, RuntimeError):
        files = list(map(file_identity, sources))
        key = hashlib.sha256(repr((machine_key(), files, sizes)).encode()).hexdigest()[:16]
        path = cache_folder() / f"weights-{key}.bin"
        if not path.exists() or path.stat().st_size != sum(sizes.values()):
            logging.getLogger("asr").info("packing the weights for this processor, once")
            _write(model, sizes, path)
        mapped = torch.from_file(str(path), shared=False, size=sum(sizes.values()), dtype=torch.uint8)
        for (name, size), end in zip(sizes.items(), accumulate(sizes.values()), strict=True):
            _swap(model, name, mapped[end - size : end])
        path.touch()
        _evict(path.parent)


def _evict(folder: Path) -> None:
    for old in sorted(folder.glob("weights-*.bin"), key=lambda each: each.stat().st_mtime)[:-_KEPT_FILES]:
        old.unlink()
    for scratch in folder.glob(".*.bin.partial"):
        if time.time() - scratch.stat().st_mtime > _ABANDONED_SECONDS:
            scratch.unlink()


def _write(model: nn.Module, sizes: Mapping[str, int], path: Path) -> None:
    """Each layer is swapped as it is written, which lets go of its stored weight."""
    with replacing(path) as scratch, scratch.open("wb") as file:
        for name, size in sizes.items():
            packed = pack(model.get_parameter(f"{name}.weight").detach(), torch.zeros(size, dtype=torch.uint8))
            _swap(model, name, packed)
            file.write(packed.numpy().data)


def _swap(model: nn.Module, name: str, packed: Tensor) -> None:
    layer = model.get_submodule(name)
    if isinstance(layer, TiledLinear):
        layer.packed = packed
    else:
        assert isinstance(layer, nn.Linear)
        model.set_submodule(
            name, TiledLinear(layer.weight, None if layer.bias is None else layer.bias.detach(), packed)
        )
