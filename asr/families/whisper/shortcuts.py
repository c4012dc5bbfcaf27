"""Which of the encoder's shortcuts a checkpoint may take.

A shortcut that is harmless to one checkpoint can break another of the same shape, since each has its own uses for the
padding. So a checkpoint is known by its weights, and one that was neither measured nor trained with them takes none.
"""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from asr.families.whisper.subsampling import ThinningConfig
from asr.schema import parse


@dataclass(frozen=True)
class Shortcuts:
    thinning: ThinningConfig | None = None  # None for the whole padded window
    # After each of these fractions of the layers, that share of the slots is merged.
    merges: tuple[tuple[float, float], ...] = ()


@dataclass(frozen=True)
class _Trained:
    """From the config of a checkpoint that was written here. The first release stated neither."""

    thinning: ThinningConfig | None = ThinningConfig()
    weights: str = ""  # their fingerprint, which shows if another trainer has changed them since


_COARSE, _FINE = ThinningConfig(), ThinningConfig(margin=25, max_group=4)
# More soon changes the text. So does merging lower down, where the frames of a fast or distant voice still look alike.
_TOP, _TWICE = ((1.0, 0.3),), ((0.5, 0.2), (1.0, 0.3))
# By `fingerprint`. Each row needs a run of `python -m benchmarks.shortcuts` that shows it to be harmless.
MEASURED = {
    "5cc2d864afc1": Shortcuts(_COARSE, _TOP),  # tiny: inside its four layers, merging costs words in hard speech
    "59db3979ef47": Shortcuts(_COARSE, _TOP),  # tiny.en
    "45b4c506fae6": Shortcuts(_COARSE, _TWICE),  # base
    "aa8e66ac6ef3": Shortcuts(_COARSE, _TWICE),  # base.en
    "4896770678e2": Shortcuts(_COARSE, _TWICE),  # small
    "a54313770fde": Shortcuts(_COARSE, _TWICE),  # small.en
    "6d997c6daa5d": Shortcuts(_COARSE),  # medium
    "bbbd8fab25ef": Shortcuts(_COARSE),  # medium.en
    "9a230c54e82d": Shortcuts(_FINE),  # turbo: a few frames of its padding gather much attention, and groups miss them
}


def shortcuts_for(weights: Mapping[str, Tensor], own: Mapping[str, Any] | None) -> Shortcuts:
    """`own` is our key in its config, if it has one."""
    if (found := fingerprint(weights)) in MEASURED:
        return MEASURED[found]
    if own is None:
        return Shortcuts()
    trained = parse(_Trained, {key: own[key] for key in ("thinning", "weights") if key in own})
    return Shortcuts(trained.thinning if trained.weights in ("", found) else None)


def fingerprint(weights: Mapping[str, Tensor]) -> str:
    """Of the start of every matrix and norm, in fp16 as they are published, so that it is the same for any copy."""
    starts = [weights[name].flatten()[:64].half() for name in sorted(weights) if name.endswith(".weight")]
    return hashlib.sha256(torch.cat([each.cpu() for each in starts]).numpy().tobytes()).hexdigest()[:12]
