"""Adds noise, from a user's folders or generated. Shapes: B clips, N samples."""

import math
from collections.abc import Iterator

import torch
from torch import Tensor, nn
from torch.nn import functional

from asr.audio import SAMPLE_RATE
from asr.data.augment_config import AugmentConfig
from asr.data.sounds import read_sounds

_TAPE_SECONDS, _FILE_SECONDS = 2 * 3600, 30  # of the user's noise; it stays on the device, in 230 MB
_GENERATED, _GENERATED_SECONDS = 160, 4
_QUIETEST = 0.25  # of a sound's mean power; a lull is not raised to the full level
_FFT_SAMPLES, _HOP_SAMPLES = 512, 256


class Noise(nn.Module):
    tape: Tensor  # sounds of one power, end to end

    def __init__(self, config: AugmentConfig) -> None:
        super().__init__()
        self._decibels, sounds, seconds = config.noise_snr, [], 0.0
        for sound in read_sounds(config.noise_folders, _FILE_SECONDS) if config.noise_folders else _generated():
            sounds.append(((sound - sound.mean()) / sound.std()).half())
            if (seconds := seconds + len(sound) / SAMPLE_RATE) >= _TAPE_SECONDS:
                break
        self.register_buffer("tape", torch.cat(sounds), persistent=False)

    def forward(self, samples: Tensor, mask: Tensor) -> Tensor:
        """[B, N], with zeros wherever the `mask` is false."""
        (rows, size), device, (low, high) = samples.shape, samples.device, self._decibels
        places = torch.randint(len(self.tape), (rows, 1), device=device) + torch.arange(size, device=device)
        noise = self.tape[places % len(self.tape)].float() * mask
        speech_energy, noise_energy = (each.square().sum(1, keepdim=True) for each in (samples, noise))
        noise_energy = noise_energy.maximum(_QUIETEST * mask.sum(1, keepdim=True))
        ratio = 10 ** ((low + (high - low) * torch.rand(rows, 1, device=device)) / 10)
        return samples + noise * (speech_energy / (noise_energy * ratio)).sqrt()


def _generated() -> Iterator[Tensor]:
    """Hiss or a gliding buzz, under a random spectrogram that may be steady, swell, or come in bursts."""
    generator, size = torch.Generator().manual_seed(0), _GENERATED_SECONDS * SAMPLE_RATE
    taper = torch.hann_window(_FFT_SAMPLES)

    def between(low: float, high: float) -> float:
        return low * (high / low) ** float(torch.rand((), generator=generator))

    def smooth(shape: tuple[int, ...], bands: float, swells: float) -> Tensor:
        knots = torch.randn(1, 1, round(bands), round(swells), generator=generator)
        return functional.interpolate(knots, shape, mode="bilinear", align_corners=True)[0, 0]

    for number in range(_GENERATED):
        source = torch.randn(size, generator=generator)
        if number % 3 == 0:  # pulses, as from an engine, a bell or an animal
            hertz = between(30, 1200) * (between(0.005, 0.3) * smooth((1, size), 1, between(2, 16))[0]).exp()
            cycles = (hertz.double() / SAMPLE_RATE).cumsum(0).floor().float()
            source = cycles.diff(prepend=cycles[:1]) + between(0.001, 0.03) * source
        spectrum = torch.stft(source, _FFT_SAMPLES, _HOP_SAMPLES, window=taper, return_complex=True)
        shape, octaves = tuple(spectrum.shape), torch.arange(3.0, len(spectrum) + 3).log2()[:, None]
        # In nepers: a fall of up to 9 dB an octave, resonances, changes of level, and changes of timbre.
        gains = math.log(between(0.35, 1)) * octaves + between(0.3, 1.2) * smooth(shape, between(3, 24), 1)
        gains = gains + between(0.1, 1.5) * smooth(shape, 1, between(2, 64))
        gains = gains + between(0.1, 0.8) * smooth(shape, between(2, 12), between(2, 24))
        yield torch.istft(spectrum * gains.exp(), _FFT_SAMPLES, _HOP_SAMPLES, window=taper)
