"""Adds a room's echo, from a user's impulse responses or generated ones. Shapes: B clips, N samples."""

from collections.abc import Iterator
from itertools import islice

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from asr.audio import SAMPLE_RATE
from asr.data.augment_config import AugmentConfig
from asr.data.sounds import read_sounds

_MAX_ROOMS, _GENERATED, _SECONDS = 4000, 256, 1
_FILE_SECONDS = 4  # since a measured response may begin with silence
_DECAY_SECONDS, _DIRECT_DECIBELS = (0.15, 0.8), (0.0, 15.0)  # RT60, and the direct sound's energy over the echo's


class Reverb(nn.Module):
    responses: Tensor  # [rooms, taps]

    def __init__(self, config: AugmentConfig) -> None:
        super().__init__()
        rooms = read_sounds(config.reverb_folders, _FILE_SECONDS) if config.reverb_folders else _generated()
        responses = list(map(_from_direct_sound, islice(rooms, _MAX_ROOMS)))
        self.register_buffer("responses", pad_sequence(responses, batch_first=True), persistent=False)

    def forward(self, samples: Tensor, mask: Tensor) -> Tensor:
        """[B, N], with zeros wherever the `mask` is false. Each clip keeps its length and its power."""
        (rows, size), (rooms, taps) = samples.shape, self.responses.shape
        responses = self.responses[torch.randint(rooms, (rows,), device=samples.device)]
        padded = 1 << (size + taps).bit_length()  # few sizes, since a GPU plans each
        heard = torch.fft.irfft(torch.fft.rfft(samples, padded) * torch.fft.rfft(responses, padded))[:, :size] * mask
        return heard * (samples.norm(dim=1, keepdim=True) / heard.norm(dim=1, keepdim=True).clamp(min=1e-9))


def _from_direct_sound(response: Tensor) -> Tensor:
    """So that no word comes later. A reflection may be louder than the direct sound, but not twice as loud."""
    level = response.abs()
    return response[int((level >= level.max() / 2).int().argmax()) :][: _SECONDS * SAMPLE_RATE] / level.max()


def _generated() -> Iterator[Tensor]:
    """An impulse, and then noise that dies away, faster at high frequencies (Polack's model, in three bands)."""
    generator, times = torch.Generator().manual_seed(0), torch.arange(_SECONDS * SAMPLE_RATE) / SAMPLE_RATE
    band = torch.bucketize(torch.fft.rfftfreq(len(times), 1 / SAMPLE_RATE), torch.tensor([1000.0, 3000.0]))
    lows, highs = torch.tensor([_DECAY_SECONDS, _DIRECT_DECIBELS]).T
    for decay, direct in lows + (highs - lows) * torch.rand(_GENERATED, 2, generator=generator):
        noise = torch.fft.rfft(torch.randn(len(times), generator=generator))
        bands = torch.fft.irfft(noise * (band == torch.arange(3)[:, None]))
        tail = (bands * 10 ** (-3 * times / (decay * torch.tensor([[1.0], [0.8], [0.55]])))).sum(0)
        response = tail / tail.norm() * 10 ** (-direct / 20)
        response[0] = 1
        yield response
