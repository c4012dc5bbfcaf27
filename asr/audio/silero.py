"""Silero VAD, run from the weights in its package. Shapes: N frames of 32 ms.

The package's own runners convolve one frame at a time. As one matmul over all the frames it is twice as fast.
"""

from functools import cache
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file
from torch import Tensor
from torch.nn import functional

from asr.audio import Samples

FRAME_SAMPLES, CONTEXT_SAMPLES = 512, 64
State = tuple[Tensor, ...]
NO_STATE: State = tuple(torch.from_numpy(np.zeros((2, 1, 1, 128), np.float32)))


@cache
def _weights() -> dict[str, Tensor]:
    # The package is located, not imported: importing it sets torch to one thread.
    package = find_spec("silero_vad")
    assert package is not None and package.origin is not None
    return load_file(Path(package.origin).parent / "data" / "silero_vad_16k.safetensors")


@torch.inference_mode()
def frame_features(samples: Samples) -> Tensor:
    """[N, 1, 128], from `CONTEXT_SAMPLES` of left context followed by N whole frames."""
    weights, frames = _weights(), torch.from_numpy(samples).unfold(0, CONTEXT_SAMPLES + FRAME_SAMPLES, FRAME_SAMPLES)
    stft_frames = functional.pad(frames, (0, CONTEXT_SAMPLES), "reflect").unfold(1, 256, 128).contiguous()
    real, imaginary = functional.linear(stft_frames, weights["stft_conv.weight"][:, 0]).square_().chunk(2, -1)
    x = (real + imaginary).sqrt_()  # [N, 4 STFT frames, 129 bins]
    for name, stride in (("conv1", 1), ("conv2", 2), ("conv3", 2), ("conv4", 1)):
        taps = functional.pad(x, (0, 0, 1, 1)).unfold(1, 3, stride).flatten(2)
        x = functional.linear(taps, weights[f"{name}.weight"].flatten(1), weights[f"{name}.bias"]).relu_()
    return x


@torch.inference_mode()
def speech_probabilities(features: Tensor, state: State) -> tuple[Samples, State]:
    weights = _weights()
    cell = [weights[f"lstm_cell.{name}"] for name in ("weight_ih", "weight_hh", "bias_ih", "bias_hh")]
    # With biases, one layer and no dropout; not training, not bidirectional, and not batch-first.
    outputs, *next_state = torch.lstm(features, state, cell, True, 1, 0.0, False, False, False)
    logits = functional.linear(outputs.relu(), weights["final_conv.weight"][..., 0], weights["final_conv.bias"])
    return np.array(logits.sigmoid().flatten().numpy()), tuple(next_state)
