"""A run's tensors on disk: the checkpoint that it resumes from, and snapshots of its best weights."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from torch import Tensor

from asr.tensor_files import load_tensors, save_tensors
from asr.train.run_folder import RunFolder


class Checkpoints:
    def __init__(self, folder: RunFolder) -> None:
        self._checkpoint, self._snapshots = folder.checkpoint, folder.path / "best"

    def save_checkpoint(self, parts: Mapping[str, Mapping[str, Tensor]], header: Mapping[str, Any]) -> None:
        tensors = {f"{part}:{name}": tensor for part, named in parts.items() for name, tensor in named.items()}
        save_tensors(self._checkpoint, "checkpoint", tensors, header)

    def load_checkpoint(self) -> tuple[dict[str, dict[str, Tensor]], dict[str, Any]] | None:
        if not self._checkpoint.exists():
            return None
        tensors, header = load_tensors(self._checkpoint, "checkpoint")
        parts: dict[str, dict[str, Tensor]] = {}
        for key, tensor in tensors.items():
            part, _, name = key.partition(":")
            parts.setdefault(part, {})[name] = tensor
        return parts, header

    def save_snapshot(self, step: int, weights: Mapping[str, Tensor]) -> None:
        save_tensors(self.snapshot(step), "snapshot", weights, {"step": step})

    def keep_snapshots(self, steps: Sequence[int]) -> None:
        for path in set(self._snapshots.glob("step-*.safetensors")) - set(map(self.snapshot, steps)):
            path.unlink()

    def average_snapshots(self, steps: Sequence[int]) -> dict[str, Tensor]:
        sums: dict[str, Tensor] = {}
        for step in steps:
            for name, tensor in load_tensors(self.snapshot(step), "snapshot")[0].items():
                sums[name] = sums.get(name, 0) + tensor.double()
        return {name: (total / len(steps)).float() for name, total in sums.items()}

    def snapshot(self, step: int) -> Path:
        return self._snapshots / f"step-{step}.safetensors"
