"""The `[loss]` table of a recipe. docs/recipes.md explains each variant. Imports no torch."""

from dataclasses import dataclass
from typing import Annotated, Literal

from asr.schema import Count, Fraction, Integer, Natural, Number, Positive, Probability, Weight, by_kind, must_be

Several = Annotated[Integer, must_be(lambda value: 2 <= value <= 64, "from 2 to 64")]


@dataclass(frozen=True)
class Off:
    kind: Literal["none"] = "none"


@dataclass(frozen=True)
class Guide:
    layers: tuple[Natural, ...] = ()  # empty for every layer
    heads: Count = 2  # the first so many of each layer


@dataclass(frozen=True)
class DiagonalGuide(Guide):
    kind: Literal["diagonal"] = "diagonal"
    weight: Positive = 0.3
    width: Positive = 0.4
    end: Annotated[Number, must_be(lambda value: 0 < value <= 1, "above 0 and at most 1")] = 0.5  # faded out by here


@dataclass(frozen=True)
class CtcGuide(Guide):
    kind: Literal["ctc"] = "ctc"
    weight: Positive = 0.1
    start: Probability = 0.1  # the share of the run that CTC gets to learn its alignment first


@dataclass(frozen=True)
class Sampling:
    """The chance of feeding the true token falls in a line, from 1 at `start` to `final` at the end of the run."""

    start: Probability = 0.3
    final: Fraction = 0.7
    temperature: Weight = 1.0  # 0 takes the likeliest token


@dataclass(frozen=True)
class SequentialSampling(Sampling):
    kind: Literal["sequential"] = "sequential"


@dataclass(frozen=True)
class TwoPassSampling(Sampling):
    kind: Literal["two-pass"] = "two-pass"


@dataclass(frozen=True)
class ParallelSampling(Sampling):
    kind: Literal["parallel"] = "parallel"
    rounds: Count = 2


@dataclass(frozen=True)
class Mixer:
    kind: Literal["mixer"] = "mixer"
    weight: Positive = 0.5
    start: Probability = 0.7
    samples: Several = 4


@dataclass(frozen=True)
class Mwer:
    kind: Literal["mwer"] = "mwer"
    weight: Positive = 1.0
    start: Probability = 0.7
    hypotheses: Several = 4


@dataclass(frozen=True)
class CopyLists:
    """The lists that a model with a pointer is trained on."""

    rare_share: Fraction = 0.3  # the rarest words that make up this much of the text may be listed
    drop: Fraction = 0.3
    distractors: Natural = 20


@dataclass(frozen=True)
class LossConfig:
    ctc_weight: Fraction = 0.3  # with 1, the model has no decoder
    intermediate_ctc: Probability = 0.0  # the share of that weight which goes to the encoder's middle layer
    label_smoothing: Probability = 0.1
    guidance: Annotated[Off | DiagonalGuide | CtcGuide, *by_kind(Off)] = Off()
    sampling: Annotated[Off | SequentialSampling | TwoPassSampling | ParallelSampling, *by_kind(Off)] = Off()
    error_rate: Annotated[Off | Mixer | Mwer, *by_kind(Off)] = Off()
    copy: CopyLists = CopyLists()
