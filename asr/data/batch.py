"""Examples as padded tensors. Shapes: B examples, N samples, U tokens."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from asr.audio import SAMPLE_RATE
from asr.model.memory import length_mask


@dataclass(frozen=True)
class Batch:
    samples: Tensor  # [B, N], or what a frozen encoder made of them, [B, frames, channels]
    inputs: Tensor  # [B, U + 1]: the start token, then the transcript
    labels: Tensor  # [B, U + 1]: the transcript, then the stop token, which is also the padding
    label_lengths: Tensor  # [B], with the stop token
    # These stay on the host, so that no step waits for the device to learn a length.
    sample_counts: list[int]
    transcripts: list[list[int]]
    speeds: list[float]

    @property
    def is_label(self) -> Tensor:
        """Mask [B, U + 1]. By length, never by value: the first stop token is a label and the rest are padding."""
        return length_mask(self.label_lengths, self.labels.shape[1])

    @property
    def label_count(self) -> int:
        return sum(len(tokens) + 1 for tokens in self.transcripts)

    @property
    def is_encoded(self) -> bool:
        return self.samples.ndim == 3

    @property
    def padded_samples(self) -> int:
        """In each row."""
        return max(self.sample_counts) if self.is_encoded else self.samples.shape[1]

    def split(self, limit_seconds: float) -> list["Batch"]:
        """Micro-batches of at most so much padded audio, or of one example."""
        size = max(1, int(limit_seconds * SAMPLE_RATE / max(self.padded_samples, 1)))
        firsts = range(0, len(self.samples), size)
        return [Batch(**{name: rows[first : first + size] for name, rows in vars(self).items()}) for first in firsts]

    def pinned(self) -> "Batch":
        """In page-locked memory, from which a CUDA device copies while it computes."""
        return self._with_tensors(lambda tensor: tensor.pin_memory())

    def to(self, device: torch.device) -> "Batch":
        return self._with_tensors(lambda tensor: on_device(tensor, device))

    def _with_tensors(self, change: Callable[[Tensor], Tensor]) -> "Batch":
        tensors = {name: change(value) for name, value in vars(self).items() if isinstance(value, Tensor)}
        return replace(self, **tensors)  # type: ignore[arg-type]


def on_device(values: Tensor | Sequence[int], device: torch.device) -> Tensor:
    """To a CUDA device, a copy that the host does not wait for. A tensor that is pinned already is not pinned again."""
    tensor = torch.as_tensor(values)
    is_upload = tensor.is_cpu and device.type == "cuda"
    return tensor.pin_memory().to(device, non_blocking=True) if is_upload else tensor.to(device)
