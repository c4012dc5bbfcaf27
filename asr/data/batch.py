"""Examples as padded tensors. Shapes: B examples, N samples, U tokens."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from asr.audio import SAMPLE_RATE
from asr.data.clips import Clip
from asr.data.plan import Example
from asr.model.memory import leading
from asr.text.tokenizer import Tokenizer


@dataclass(frozen=True)
class Batch:
    samples: Tensor  # [B, N]
    inputs: Tensor  # [B, U + 1]: the start token, then the transcript
    labels: Tensor  # [B, U + 1]: the transcript, then the stop token, which is also the padding
    label_lengths: Tensor  # [B], with the stop token
    # These stay on the host, so that no step waits for the device to learn a length.
    sample_counts: list[int]
    transcripts: list[list[int]]
    speeds: list[float]

    @property
    def is_label(self) -> Tensor:
        """[B, U + 1]. By length, never by value: the first stop token is a label and the rest are padding."""
        return leading(self.label_lengths, self.labels.shape[1])

    @property
    def label_count(self) -> int:
        return sum(len(tokens) + 1 for tokens in self.transcripts)

    def split(self, limit_seconds: float) -> list["Batch"]:
        """In pieces of at most so much padded audio, or of one example."""
        size = max(1, int(limit_seconds * SAMPLE_RATE / max(self.samples.shape[1], 1)))
        firsts = range(0, len(self.samples), size)
        return [Batch(**{name: rows[first : first + size] for name, rows in vars(self).items()}) for first in firsts]

    def to(self, device: torch.device) -> "Batch":
        tensors = {name: on_device(value, device) for name, value in vars(self).items() if isinstance(value, Tensor)}
        return replace(self, **tensors)  # type: ignore[arg-type]


@dataclass(frozen=True)
class Labelled:
    """Clips with their tokens."""

    clips: Sequence[Clip]
    tokens: Sequence[Sequence[int]]
    tokenizer: Tokenizer
    prefix: Sequence[int] = ()  # between the start token and each example's text

    def label_count(self, examples: Sequence[Example]) -> int:
        return sum(len(self._transcript(example)) + 1 for example in examples)

    def batch(self, examples: Sequence[Example]) -> Batch:
        start, stop = self.tokenizer.start, self.tokenizer.stop
        audio = [np.concatenate([self.clips[clip].samples() for clip in example.clips]) for example in examples]
        transcripts = list(map(self._transcript, examples))
        rows = [torch.tensor([start, *tokens, stop]) for tokens in transcripts]
        sequences = pad_sequence(rows, batch_first=True, padding_value=stop)
        return Batch(
            samples=pad_sequence([torch.from_numpy(samples) for samples in audio], batch_first=True),
            inputs=sequences[:, :-1].clone(),
            labels=sequences[:, 1:].clone(),
            label_lengths=torch.tensor([len(tokens) + 1 for tokens in transcripts]),
            sample_counts=[len(samples) for samples in audio],
            transcripts=transcripts,
            speeds=[example.speed for example in examples],
        )

    def _transcript(self, example: Example) -> list[int]:
        return [*self.prefix, *(token for clip in example.clips for token in self.tokens[clip])]


def on_device(values: Tensor | Sequence[int], device: torch.device) -> Tensor:
    """A copy that the host does not wait for."""
    tensor = torch.as_tensor(values)
    return tensor.pin_memory().to(device, non_blocking=True) if device.type == "cuda" else tensor
