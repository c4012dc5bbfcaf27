"""Which of the encoder's shortcuts a checkpoint may take.

A shortcut that is harmless to one checkpoint can break another of the same shape, since each has its own uses for the
padding. So a checkpoint is known by its weights, and one that was neither measured nor trained with them takes none.
"""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from torch import Tensor

from asr.families.whisper.checkpoint import stored_thinning
from asr.families.whisper.subsampling import ThinningConfig


@dataclass(frozen=True)
class Shortcuts:
    thinning: ThinningConfig | None = None  # None for the whole padded window
    # After each of these fractions of the layers, that share of the slots is merged.
    merges: tuple[tuple[float, float], ...] = ()


_COARSE, _FINE = ThinningConfig(), ThinningConfig(margin=25, max_group=4)
# More soon changes the text. So does merging lower down, where the frames of a fast or distant voice still look alike.
_TOP, _TWICE = ((1.0, 0.3),), ((0.5, 0.2), (1.0, 0.3))
# By `fingerprint`. Each row needs a run of `python -m benchmarks shortcuts` that shows it to be harmless.
MEASURED = {
    "4b61b3bff76f": Shortcuts(_COARSE, _TOP),  # tiny: inside its four layers, merging costs words in hard speech
    "36be2e835cc8": Shortcuts(_COARSE, _TOP),  # tiny.en
    "c0a702010bb8": Shortcuts(_COARSE, _TWICE),  # base
    "c5df89b7315f": Shortcuts(_COARSE, _TWICE),  # base.en
    "1843007c03b5": Shortcuts(_COARSE, _TWICE),  # small
    "d2b524717865": Shortcuts(_COARSE, _TWICE),  # small.en
    "b18c7f08a64e": Shortcuts(_COARSE),  # medium
    "0abf47b9c322": Shortcuts(_COARSE),  # medium.en
    "1ed85f4f79d7": Shortcuts(_FINE),  # turbo: a few frames of its padding gather much attention, and groups miss them
}


def shortcuts_for(weights: Mapping[str, Tensor], own: Mapping[str, Any] | None) -> Shortcuts:
    """`own` is our key in its config, if it has one."""
    if (found := fingerprint(weights)) in MEASURED:
        return MEASURED[found]
    # Another trainer may have changed the weights since, and kept the config. The first releases stored no fingerprint.
    return Shortcuts(stored_thinning(own) if own and own.get("weights", found) == found else None)


def fingerprint(weights: Mapping[str, Tensor]) -> str:
    """Of values from all over each tensor, in fp16 as they are published, so that it is the same for any copy."""
    digest = hashlib.sha256()
    for name in sorted(weights):
        if not name.endswith("key_value.bias"):  # the keys' part is not stored
            values = weights[name].flatten()
            digest.update(repr((name, len(values))).encode())
            digest.update(values[:: len(values) // 48 + 1].half().cpu().numpy().tobytes())
    return digest.hexdigest()[:12]
