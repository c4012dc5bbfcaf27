"""Our files: safetensors with a versioned JSON header. Nothing is ever pickled."""

import json
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor

from asr.errors import AsrError, cause
from asr.files import replacing

_VERSIONS = {"model": 1, "checkpoint": 1, "snapshot": 1}
_PROBES, _ZEROED_BYTES = 512, 1 << 16  # trained weights hold no run of zeros that is nearly so long


def save_tensors(path: Path, kind: str, tensors: Mapping[str, Tensor], header: Mapping[str, Any]) -> None:
    write_tensors(path, tensors, {"lockstep": json.dumps({"kind": kind, "version": _VERSIONS[kind], **header})})


def write_tensors(path: Path, tensors: Mapping[str, Tensor], metadata: dict[str, str]) -> None:
    with replacing(path) as scratch:
        try:
            save_file({name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}, scratch, metadata)
        except SafetensorError as error:
            raise OSError(cause(error)) from error
        scratch.chmod(path.parent.stat().st_mode & 0o666)  # the library leaves it readable by its owner alone


def load_tensors(path: Path, *kinds: str) -> tuple[dict[str, Tensor], dict[str, Any]]:
    with _opened(path, *kinds) as (file, header):
        if header["kind"] == "model":  # a checkpoint's moments may well be zero
            refuse_zeroed(path)
        return {name: file.get_tensor(name) for name in file.keys()}, header  # noqa: SIM118


def refuse_zeroed(path: Path) -> None:
    """A copy that broke off can keep its full size. Only some places are read, since most of a file may never be."""
    with path.open("rb") as file:
        last = file.seek(0, os.SEEK_END) - _ZEROED_BYTES
        for place in (last * probe // _PROBES for probe in range(_PROBES + 1) if last >= 0):
            file.seek(place)
            if not any(file.read(64)) and file.read(_ZEROED_BYTES - 64).count(0) == _ZEROED_BYTES - 64:
                raise AsrError(
                    f"{path}: is damaged: its weights are zeros at byte {place:,}; copy or download it again"
                )


def load_header(path: Path, kind: str) -> dict[str, Any]:
    with _opened(path, kind) as (_, header):
        return header


@contextmanager
def _opened(path: Path, *kinds: str) -> Iterator[tuple[Any, dict[str, Any]]]:
    try:
        with safe_open(path, "pt") as file:
            header = json.loads((file.metadata() or {}).get("lockstep", "{}"))
            if (kind := header.get("kind")) not in kinds:
                raise AsrError(f"{path}: not a Lockstep {kinds[0]}")
            if header["version"] > _VERSIONS[kind]:
                raise AsrError(f"{path}: format version {header['version']} needs a newer Lockstep")
            yield file, header
    except (SafetensorError, OSError, ValueError) as error:
        raise AsrError(f"{path}: cannot be read: {cause(error)}") from error
