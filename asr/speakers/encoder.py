"""CAM++ (Wang et al., 2023), for inference: a dense time-delay network that maps speech to its speaker's embedding.

Shapes: B clips of one length, F frames of 10 ms, T frames of 20 ms, C channels.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from asr.audio import SAMPLE_RATE
from asr.audio.filterbank import FFT_SAMPLES, HOP_SAMPLES

FRAME_SECONDS = 2 * HOP_SAMPLES / SAMPLE_RATE
_MELS, _PLANES, _BOTTLENECK, _GROWTH, _EMBEDDING = 80, 32, 128, 32, 192
BLOCKS = (12, 1), (24, 2), (16, 2)  # layers, and their dilation
_CONTEXT_FRAMES = 100


class KaldiFilterbank(nn.Module):
    """Kaldi's log-mel features with its defaults and no dither, less their mean over the clip."""

    taper: Tensor
    filters: Tensor

    def __init__(self) -> None:
        super().__init__()
        mels = 1127 * torch.log1p(torch.linspace(0, SAMPLE_RATE / 2, 257, device="cpu") / 700)
        lowest = 1127 * torch.log1p(torch.tensor(20 / 700, device="cpu"))
        place = (mels - lowest) / (mels[-1] - lowest) * (_MELS + 1)  # filter m peaks at m + 1
        triangles = (1 - (place[:, None] - torch.arange(1, _MELS + 1, device="cpu")).abs()).clamp(min=0)
        self.register_buffer("filters", triangles, persistent=False)
        self.register_buffer("taper", torch.hann_window(FFT_SAMPLES, False, device="cpu") ** 0.85, persistent=False)

    def forward(self, samples: Tensor) -> Tensor:
        """[B, samples] to [B, F, mels]."""
        frames = samples.unfold(1, FFT_SAMPLES, HOP_SAMPLES)
        frames = frames - frames.mean(2, keepdim=True)
        frames = frames - 0.97 * torch.cat([frames[..., :1], frames[..., :-1]], 2)
        spectrum = torch.fft.rfft(frames * self.taper, 512)
        power = spectrum.real.square() + spectrum.imag.square()
        features = (power @ self.filters).clamp_(min=torch.finfo().eps).log_()
        return features - features.mean(1, keepdim=True)


class Activation(nn.Module):
    """A batch norm that no layer before it can absorb, and a ReLU."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.weight, self.bias = nn.Parameter(torch.ones(channels)), nn.Parameter(torch.zeros(channels))

    def forward(self, x: Tensor) -> Tensor:
        return torch.addcmul(self.bias, x, self.weight).relu_()


class ResidualBlock(nn.Module):
    """Over [B, C, mels, F]. Its stride is in frequency."""

    def __init__(self, stride: int) -> None:
        super().__init__()
        self.first = nn.Conv2d(_PLANES, _PLANES, 3, (stride, 1), 1)
        self.second = nn.Conv2d(_PLANES, _PLANES, 3, 1, 1)
        self.shortcut = nn.Conv2d(_PLANES, _PLANES, 1, (stride, 1)) if stride > 1 else nn.Identity()

    def forward(self, x: Tensor) -> Tensor:
        return self.second(self.first(x).relu_()).add_(self.shortcut(x)).relu_()


class MaskedLayer(nn.Module):
    """Adds a few channels, each masked by what the whole clip and the two seconds around a frame sound like."""

    def __init__(self, channels: int, dilation: int) -> None:
        super().__init__()
        self.activation, self.narrow = Activation(channels), nn.Linear(channels, _BOTTLENECK)
        self.taps, self.dilation = nn.Linear(_BOTTLENECK, 3 * _GROWTH, bias=False), dilation  # a convolution's three
        self.squeeze, self.excite = nn.Linear(_BOTTLENECK, _BOTTLENECK // 2), nn.Linear(_BOTTLENECK // 2, _GROWTH)

    def forward(self, x: Tensor, pooling: Tensor, stretch: Tensor) -> Tensor:
        """`pooling` [S, T] gives each stretch's context, and `stretch` [T] is the one that each frame is in."""
        x = self.narrow(self.activation(x)).relu_()
        before, y, after = self.taps(x).chunk(3, 2)
        y[:, self.dilation :] += before[:, : -self.dilation]
        y[:, : -self.dilation] += after[:, self.dilation :]
        return y * self.excite(self.squeeze(pooling @ x).relu_()).sigmoid_()[:, stretch]


class DenseBlock(nn.Module):
    """Each layer reads the outputs of all before it."""

    def __init__(self, channels: int, layers: int, dilation: int) -> None:
        super().__init__()
        self.layers = nn.ModuleList(MaskedLayer(channels + index * _GROWTH, dilation) for index in range(layers))
        self.width = channels + layers * _GROWTH
        self.activation, self.transition = Activation(self.width), nn.Linear(self.width, self.width // 2)

    def forward(self, x: Tensor, pooling: Tensor, stretch: Tensor) -> Tensor:
        filled, x = x.shape[2], functional.pad(x, (0, self.width - x.shape[2]))
        for layer in self.layers:
            x[..., filled : filled + _GROWTH] = layer(x[..., :filled], pooling, stretch)
            filled += _GROWTH
        return self.transition(self.activation(x))


class SpeakerEncoder(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.filterbank = KaldiFilterbank()
        self.first, self.last = nn.Conv2d(1, _PLANES, 3, 1, 1), nn.Conv2d(_PLANES, _PLANES, 3, (2, 1), 1)
        self.residual = nn.Sequential(*map(ResidualBlock, (2, 1, 2, 1)))
        self.subsampling = nn.Conv1d(_PLANES * _MELS // 8, channels := 128, 5, 2, 2)
        self.blocks = nn.ModuleList()
        for layers, dilation in BLOCKS:
            self.blocks.append(block := DenseBlock(channels, layers, dilation))
            channels = block.width // 2
        self.projection = nn.Linear(2 * channels, _EMBEDDING)

    def trunk(self) -> nn.Module:
        """The layers that take the time, and that bear a lower precision."""
        return nn.ModuleList([self.first, self.residual, self.last, self.subsampling, self.blocks])

    def forward(self, samples: Tensor) -> Tensor:
        """[B, samples] to frames [B, T, C]."""
        x = self.filterbank(samples).mT[:, None].to(self.first.weight.dtype)
        x = self.first(x).contiguous(memory_format=torch.channels_last).relu_()
        x = self.subsampling(self.last(self.residual(x)).relu_().flatten(1, 2)).relu_().mT
        stretch = torch.arange(x.shape[1], device=x.device) // _CONTEXT_FRAMES
        members = functional.one_hot(stretch, -(-x.shape[1] // _CONTEXT_FRAMES)).T
        pooling = (members / members.sum(1, keepdim=True) + 1 / x.shape[1]).to(x.dtype)
        for block in self.blocks:
            x = block(x, pooling, stretch)
        return x.relu_().float()

    def embed(self, frames: Tensor, spans: Tensor) -> Tensor:
        """Unit vectors [B, N, 192], each from the frames that its row of `spans` [B, N, T] marks."""
        count = spans.sum(2, keepdim=True).clamp(min=2)
        mean, square = (spans.float() @ each / count for each in (frames, frames.square()))
        deviation = ((square - mean.square()).clamp(min=0) * count / (count - 1)).sqrt()
        return functional.normalize(self.projection(torch.cat([mean, deviation], 2)), dim=2)
