"""Which letter each moment of audio sounds like. Shapes: T hops of 20 ms, C classes.

The classifier is far too small to recognise speech. But it hears only a fifth of a second, so unlike a recogniser it
cannot be early or late. `python -m benchmarks letter_model` trains it.
"""

import re
import string
import unicodedata
from collections.abc import Mapping
from functools import cache
from itertools import groupby
from pathlib import Path

import torch
from safetensors.torch import load_file
from torch import Tensor
from torch.nn import functional

from asr.audio import SAMPLE_RATE, Samples
from asr.audio.filterbank import mel_filters

WEIGHTS_FILE = Path(__file__).with_suffix(".safetensors")
HOP_SECONDS = 0.02

# The stored weights depend on all of these.
_LETTERS = {letter: index for index, letter in enumerate([*string.ascii_lowercase, "ch", "sh", "th"])}
SILENCE = len(_LETTERS)  # the classifier's last class
ANY_SOUND = SILENCE + 1  # for a digit, or a letter of another script
_HOP, _FFT_SAMPLES, _MELS = round(HOP_SECONDS * SAMPLE_RATE), 400, 24
_CONTEXT = (-4, -2, -1, 0, 1, 2, 4)  # hops
_RANGE = 1e-6  # of the highest power; anything fainter is silence, whether digital or not
_LOUD = 2.5  # bels under the loudest hop; so that the silence around a lone word is not taken for the channel
FEATURES = _MELS * len(_CONTEXT)


def spoken_characters(text: str) -> str:
    """Letters, digits and symbols, in lower case and without accents."""
    plain = unicodedata.normalize("NFKD", text).casefold()
    return "".join(
        character for character in plain if unicodedata.category(character)[0] in "LNS" or character in "%&@"
    )


def letter_classes(text: str) -> list[int]:
    """A doubled letter is one sound."""
    return [_LETTERS.get(letter, ANY_SOUND) for letter, _ in groupby(re.findall("[cst]h|.", spoken_characters(text)))]


def letter_features(samples: Samples) -> Tensor:
    """[T, FEATURES]: log-mels around each hop, less their mean over the loud hops, which removes the channel."""
    hops, margin = max(1, -(-len(samples) // _HOP)), (_FFT_SAMPLES - _HOP) // 2
    padded = functional.pad(torch.tensor(samples, dtype=torch.float32), (margin, hops * _HOP + margin - len(samples)))
    taper, filters = _filterbank()
    spectrum = torch.fft.rfft(padded.unfold(0, _FFT_SAMPLES, _HOP) * taper)
    power = torch.view_as_real(spectrum).flatten(1).square_() @ filters
    mels = (power + _RANGE * power.max() + 1e-20).log10()
    level = mels.mean(1)
    mels -= mels[level >= torch.maximum(level.median(), level.max() - _LOUD)].mean(0)
    return mels[(torch.arange(hops)[:, None] + torch.tensor(_CONTEXT)).clamp(0, hops - 1)].flatten(1)


def letter_logits(features: Tensor, weights: Mapping[str, Tensor]) -> Tensor:
    """[T, C], from a perceptron with two hidden layers."""
    for layer in ("first", "second"):
        features = functional.linear(features, weights[f"{layer}.weight"], weights[f"{layer}.bias"]).relu()
    return functional.linear(features, weights["output.weight"], weights["output.bias"])


def likelihood_ratios(features: Tensor, weights: Mapping[str, Tensor] | None = None) -> Tensor:
    """[T, C + 1]: each class's posterior over its prior, as in a hybrid HMM, and then that of `ANY_SOUND`."""
    weights = weights or _stored_weights()
    posteriors, priors = letter_logits(features, weights).softmax(1), weights["priors"]
    return torch.cat([posteriors / priors, posteriors[:, :SILENCE].sum(1, True) / priors[:SILENCE].sum()], 1)


@cache
def _filterbank() -> tuple[Tensor, Tensor]:
    """The taper, and filters for a spectrum whose real and imaginary parts alternate."""
    return torch.hann_window(_FFT_SAMPLES), mel_filters(_MELS, _FFT_SAMPLES).T.repeat_interleave(2, 0)


@cache
def _stored_weights() -> dict[str, Tensor]:
    return {name: weight.float() for name, weight in load_file(WEIGHTS_FILE).items()}
