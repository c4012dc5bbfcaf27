"""The settings of augmentation, apart from its code so that a recipe is checked without importing torch."""

from dataclasses import dataclass
from typing import Annotated

from asr.schema import Fraction, Names, Natural, Number, Probability, Weight, must_be

Speed = Annotated[Number, must_be(lambda value: 0.5 <= value <= 2, "from 0.5 to 2")]
Decibels = Annotated[
    tuple[Number, ...], must_be(lambda pair: len(pair) == 2 and pair[0] <= pair[1], "a lowest and a highest ratio")
]


@dataclass(frozen=True)
class AugmentConfig:
    speeds: Annotated[tuple[Speed, ...], must_be(bool, "a list of at least one speed")] = (0.9, 1.0, 1.1)
    tempo: Annotated[Number, must_be(lambda value: 1 <= value <= 2, "from 1 to 2")] = 1.0
    gain_db: Weight = 6.0
    noise: Fraction = 0.0  # the share of the examples that get some
    noise_folders: Names = ()  # with none, noise is generated
    noise_snr: Decibels = (5.0, 25.0)
    reverb: Fraction = 0.0
    reverb_folders: Names = ()  # of impulse responses
    noise_start: Probability = 0.0  # the share of the run before there is any noise or echo
    ramp: Probability = 0.0  # the share over which masks and warping grow from nothing; CTC learns to align meanwhile
    warp: Annotated[Number, must_be(lambda value: 1 <= value <= 1.5, "from 1 to 1.5")] = 1.0
    join: Fraction = 0.0
    join_seconds: Weight = 0.0  # the max length of joined clips; 0 for the length of the longest clip
    frequency_masks: Natural = 2
    frequency_mask_bins: Natural = 27
    time_masks_per_second: Weight = 0.5
    time_mask_frames: Natural = 40
    token_masks: Probability = 0.0  # the share of the decoder's inputs that are hidden, so that it must listen
