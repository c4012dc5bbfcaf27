"""Keeps a large model's packed weights on disk, so that a later start only maps them."""

import hashlib
import logging
import zlib
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import torch
from torch import Tensor, nn

from asr.backends.cpu.compiler import machine_key
from asr.backends.cpu.linear import PackedLinear
from asr.errors import AsrError
from asr.files import cache_folder, file_identity, replacing

_MIN_BYTES = 256 << 20  # less is packed in a fraction of a second
_KEPT_FILES = 4  # the most recently used, so that the cache does not grow with every checkpoint that is tried
_PAGE = 4096  # bytes. Each layer begins on a page of its own, and a last page holds the checksum of all the others.


def install_packed(model: nn.Module, kind: type[PackedLinear], sources: Sequence[Path]) -> None:
    """Swaps the linear layers of a model that holds just what its `sources` do. It may leave them for `install`."""
    sizes = {name: kind.packed_bytes(x.weight) for name, x in model.named_modules() if isinstance(x, nn.Linear)}
    if not sources or sum(sizes.values()) < _MIN_BYTES:
        return
    # With a full disk, a read-only home or a file that another process has just removed, they are packed in memory.
    with suppress(OSError, AsrError, RuntimeError):
        identity = machine_key(), kind.__name__, list(map(file_identity, sources)), sizes
        path = cache_folder() / f"weights-{hashlib.sha256(repr(identity).encode()).hexdigest()[:16]}.bin"
        spans = [_whole_pages(size) for size in sizes.values()]
        if (mapped := _mapped(path, sum(spans))) is None:
            logging.getLogger("asr").info("packing the weights for this processor, once")
            _write(model, kind, sizes, path)
            mapped = _mapped(path, sum(spans))
        if mapped is not None:
            for (name, size), pages in zip(sizes.items(), mapped.split(spans), strict=True):
                _swap(model, kind, name, pages[:size])
            path.touch()
            for old in sorted(path.parent.glob("weights-*.bin"), key=lambda each: each.stat().st_mtime)[:-_KEPT_FILES]:
                old.unlink()


def _mapped(path: Path, size: int) -> Tensor | None:
    """None if the file is missing or damaged."""
    if not path.exists() or path.stat().st_size != size + _PAGE:
        return None
    content, last = torch.from_file(str(path), shared=False, size=size + _PAGE, dtype=torch.uint8).split([size, _PAGE])
    return content if bytes(last.numpy()) == _last_page(_checksum(content)) else None


def _write(model: nn.Module, kind: type[PackedLinear], sizes: Mapping[str, int], path: Path) -> None:
    """Each layer is swapped as it is written, which lets go of its stored weight."""
    with replacing(path) as scratch, scratch.open("wb") as file:
        checksum = 0
        for name, size in sizes.items():
            pages = torch.zeros(_whole_pages(size), dtype=torch.uint8)
            kind.pack(model.get_parameter(f"{name}.weight").detach(), pages[:size])
            _swap(model, kind, name, pages[:size])
            file.write(pages.numpy().data)
            checksum = _checksum(pages, checksum)
        file.write(_last_page(checksum))


def _swap(model: nn.Module, kind: type[PackedLinear], name: str, packed: Tensor) -> None:
    layer = model.get_submodule(name)
    if isinstance(layer, PackedLinear):
        layer.packed = packed
    else:
        assert isinstance(layer, nn.Linear)
        model.set_submodule(name, kind(layer.weight, None if layer.bias is None else layer.bias.detach(), packed))


def _checksum(pages: Tensor, earlier: int = 0) -> int:
    """Of each page's sum, which takes a tenth of the time that the bytes themselves would."""
    return zlib.crc32(pages.view(torch.int64).view(-1, _PAGE // 8).sum(1).numpy().data, earlier)


def _last_page(checksum: int) -> bytes:
    return checksum.to_bytes(_PAGE)


def _whole_pages(size: int) -> int:
    return -(-size // _PAGE) * _PAGE
