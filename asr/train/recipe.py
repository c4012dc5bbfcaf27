"""Every setting of a training run, with its default. docs/recipes.md explains each one. Imports no torch."""

from dataclasses import dataclass
from typing import Annotated, Literal

from asr.data.augment_config import AugmentConfig
from asr.errors import UsageError
from asr.model.config import ModelConfig, PretrainedFrontend
from asr.schema import Count, Fraction, Integer, Names, Natural, Number, Positive, Probability, Weight, must_be
from asr.train.objectives.config import Guide, LossConfig
from asr.transcribe.options import MAX_BEAM_SIZE

RECIPE_VERSION = 1
Address = Annotated[str, must_be(lambda url: url.startswith(("http://", "https://")), "an http or https address")]


@dataclass(frozen=True)
class DataConfig:
    train: Annotated[Names, must_be(bool, "a list of at least one split")] = ("train",)
    weights: tuple[Positive, ...] = ()  # each training split's share of an epoch's audio; by default, its size
    dev: Names = ("dev",)
    test: Names = ("test",)
    hold_out: Probability = 0.0  # the share of the training set that becomes the dev set when there is none
    download: bool = False
    mirror: Address = "https://www.openslr.org/resources"
    max_seconds: Annotated[Number, must_be(lambda value: 0 < value <= 120, "above 0 and at most 120")] = 30.0
    skip_bad: bool = False
    keep_punctuation: bool = False
    cache_hours: Weight = 8.0
    feature_gigabytes: Weight = 20.0  # on disk, of a frozen encoder's output; 0 runs the encoder in every step


@dataclass(frozen=True)
class FinetuneConfig:
    model: str = ""  # empty to train from scratch
    language: str = ""  # several are parted by commas; empty to detect them
    weights: Literal["all", "encoder", "lora"] = "all"
    rank: Annotated[Integer, must_be(lambda value: 1 <= value <= 1024, "from 1 to 1024")] = 32
    layers: Natural = 0  # how many of the encoder's layers are trained, from the top; 0 for all, and its frontend
    restyle: bool = True
    distil: Weight = 0.0
    keep: Probability = 0.0  # the share of the starting weights in the saved model


@dataclass(frozen=True)
class TrainConfig:
    epochs: Positive = 70.0
    steps: Natural = 0  # if not 0, the length of the run in place of `epochs`
    least_steps: Natural = 0  # that `epochs` may come to
    batch_seconds: Positive = 1000.0  # of padded audio in one step, over all devices
    device_seconds: Positive = 500.0  # in one forward pass
    optimiser: Literal["adam", "muon"] = "adam"
    peak_rate: Positive = 2e-3
    pretrained_rate: Positive = 3e-5  # the peak for a pretrained frontend's free layers
    warm_up: Fraction = 0.25  # shares of the run
    cool_down: Fraction = 0.0
    weight_decay: Weight = 0.0
    clip: Positive = 5.0
    validations: Count = 40
    decoded_clips: Natural = 48  # of the dev set, at each validation
    average: Count = 10
    save_every: Count = 500
    workers: Natural = 4
    seed: Annotated[Integer, must_be(lambda value: 0 <= value < 2**32, "from 0 to 4294967295")] = 0
    compile: bool = False


@dataclass(frozen=True)
class DecodeConfig:
    beam_size: Annotated[Integer, must_be(lambda value: 1 <= value <= MAX_BEAM_SIZE, f"from 1 to {MAX_BEAM_SIZE}")] = 10
    ctc_weight: Fraction = 0.3


@dataclass(frozen=True)
class Recipe:
    version: Annotated[
        Integer, must_be(lambda value: value == RECIPE_VERSION, f"{RECIPE_VERSION} in this Lockstep")
    ] = 1
    data: DataConfig = DataConfig()
    model: ModelConfig = ModelConfig()
    finetune: FinetuneConfig = FinetuneConfig()
    augment: AugmentConfig = AugmentConfig()
    loss: LossConfig = LossConfig()
    train: TrainConfig = TrainConfig()
    decode: DecodeConfig = DecodeConfig()

    def __post_init__(self) -> None:
        """The one place that refuses settings which make no sense together."""
        model, decoder, loss, augment = self.model, self.model.decoder, self.loss, self.augment
        is_cached = isinstance(model.frontend, PretrainedFrontend) and self.data.feature_gigabytes
        guide = loss.guidance if isinstance(loss.guidance, Guide) else Guide(heads=1)
        named_layers = (*guide.layers, *getattr(decoder.attention, "layers", ()))
        is_one_pass = decoder.generation != "autoregressive"
        is_tuning, extras = bool(self.finetune.model), {loss.guidance.kind, loss.sampling.kind, loss.error_rate.kind}
        refusals = {
            "--language and [finetune] are for fine-tuning: use a recipe such as finetune/base": (
                not is_tuning and self.finetune != FinetuneConfig()
            ),
            "a model to fine-tune brings its own shape, so use a recipe without [model], such as finetune/base": (
                is_tuning and model != ModelConfig()
            ),
            'finetune.rank is for finetune.weights "lora"': (
                self.finetune.rank != FinetuneConfig.rank and self.finetune.weights != "lora"
            ),
            "loss.copy is for a model with model.decoder.copy": loss.copy != LossConfig.copy and not decoder.copy,
            "augment.noise_folders needs augment.noise, the share of the examples that get noise": (
                augment.noise_folders and not augment.noise
            ),
            "augment.reverb_folders needs augment.reverb, the share of the examples that get an echo": (
                augment.reverb_folders and not augment.reverb
            ),
            "augment.noise, .reverb and .warp need the audio, so a frozen encoder needs data.feature_gigabytes=0": (
                is_cached and (augment.noise or augment.reverb or augment.warp > 1)
            ),
            "data.weights needs one weight for each split of data.train": (
                len(self.data.weights) not in (0, len(self.data.train))
            ),
            "augment.token_masks is for a decoder that is trained from nothing": augment.token_masks and is_tuning,
            "augment.tempo would leave CTC too few frames": augment.tempo > 1 and loss.ctc_weight,
            "fine-tuning takes no CTC weights, loss.guidance, loss.sampling or loss.error_rate": (
                is_tuning and (loss.ctc_weight or self.decode.ctc_weight or extras != {"none"})
            ),
            "fine-tuning takes 30 s at most, so data.max_seconds and augment.join_seconds must not be more, and "
            "augment.speeds must hold one of at least 1": is_tuning
            and (max(self.data.max_seconds, augment.join_seconds) > 30 or max(augment.speeds) < 1),
            "loss.ctc_weight must be above 0 exactly when model.ctc is true": not is_tuning
            and model.ctc != bool(loss.ctc_weight),
            "loss.intermediate_ctc needs model.ctc, and two or more model.encoder.layers": loss.intermediate_ctc
            and not (loss.ctc_weight and model.encoder.layers > 1),
            "decode.ctc_weight must be 0 when model.ctc is false": self.decode.ctc_weight and not model.ctc,
            "data.dev is empty, so data.hold_out must be above 0": not (self.data.dev or self.data.hold_out),
            "train.warm_up and train.cool_down add up to more than the run": (
                self.train.warm_up + self.train.cool_down > 1
            ),
            'loss.guidance "ctc" takes its spans from CTC, so it needs model.ctc': loss.guidance.kind == "ctc"
            and not model.ctc,
            f"loss.guidance.heads is more than the decoder's {decoder.heads}": guide.heads > decoder.heads,
            f"the decoder's layers are numbered from 0 to {decoder.layers - 1}, and a list of layers goes beyond": (
                not self.is_ctc_alone and any(layer >= decoder.layers for layer in named_layers)
            ),
            "a non-autoregressive decoder has no previous token, which loss.sampling, loss.error_rate, "
            "model.decoder.copy and location-aware or monotonic attention all need": is_one_pass
            and (
                decoder.copy
                or decoder.attention.kind != "softmax"
                or {loss.sampling.kind, loss.error_rate.kind} != {"none"}
            ),
            "a non-autoregressive decoder tells its slots apart by their sinusoids, so it needs them": (
                is_one_pass and decoder.positions.kind != "sinusoids"
            ),
            'loss.error_rate "mixer" already feeds the decoder its own samples, so loss.sampling must be "none"': (
                loss.error_rate.kind == "mixer" and loss.sampling.kind != "none"
            ),
        }
        for reason, applies in refusals.items():
            if applies:
                raise UsageError(reason)

    @property
    def is_ctc_alone(self) -> bool:
        """The keys for the decoder and its losses then have no effect, so that any recipe can be made so."""
        return self.loss.ctc_weight == 1 or not self.model.decoder.layers

    @property
    def starting_model(self) -> str:
        """The one that is fine-tuned, or whose encoder is used. Empty for a model that is trained from nothing."""
        frontend = self.model.frontend
        return frontend.model if isinstance(frontend, PretrainedFrontend) else self.finetune.model
