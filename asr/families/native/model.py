"""Building, saving and loading a model of our own."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from asr.errors import AsrError, CannotExport, UsageError, cause
from asr.families import family_of_type
from asr.families.base.encoder_decoder import EncoderDecoderModel
from asr.families.base.family import MODEL_FILE
from asr.families.base.model import Capabilities, SearchOptions
from asr.families.base.weights import assemble
from asr.families.native.features import NormalisedFilterbank
from asr.families.native.live import MonotonicLive
from asr.families.native.tokenizer import PieceTokenizer
from asr.judge.repeats import repeated_word
from asr.model.config import ModelConfig, PretrainedFrontend
from asr.model.memory import Memory
from asr.model.network import Network
from asr.model.pretrained import SOURCE_PREFIX
from asr.model.transformer import Transformer, build_on_encoder, build_subsampling
from asr.schema import Count, Fraction, Natural, Positive, parse
from asr.tensor_files import load_tensors, save_tensors


@dataclass(frozen=True)
class DecodingDefaults:
    """Stored with the weights."""

    beam_size: Count = 5
    ctc_weight: Fraction = 0.0
    max_seconds: Positive = 30.0  # the longest window
    alignment_heads: tuple[tuple[Natural, Natural], ...] = ()  # (layer, head)
    guard: bool = False  # whether those heads follow the audio closely enough to judge a hypothesis by


def build_transformer(config: ModelConfig) -> Transformer:
    assert config.frontend is not None and not isinstance(config.frontend, PretrainedFrontend)
    filterbank = NormalisedFilterbank(config.frontend.mels)
    return Transformer(config, filterbank, build_subsampling(config.frontend, config.width))


def on_pretrained(config: ModelConfig, source: Network) -> Transformer:
    """It takes over the filterbank and the encoder of `source`, the module of any family."""
    assert isinstance(config.frontend, PretrainedFrontend)
    subsampling = build_on_encoder(config.frontend, source.encoder, source.config.width, config.width)
    return Transformer(config, source.filterbank, subsampling)


def build_described(description: Mapping[str, Any]) -> Transformer:
    config = parse(ModelConfig, description["config"])
    if not isinstance(config.frontend, PretrainedFrontend):
        return build_transformer(config)
    build = family_of_type(description["pretrained"].get("model_type"), config.frontend.model).build
    assert build is not None
    return on_pretrained(config, build(description["pretrained"]))


class NativeModel(EncoderDecoderModel):
    is_verbatim = True
    tokenizer: PieceTokenizer
    lm_weight = 0.5

    def __init__(
        self,
        module: Transformer,
        tokenizer: PieceTokenizer,
        defaults: DecodingDefaults,
        pretrained: Mapping[str, Any] | None = None,
    ) -> None:
        """`pretrained` is the description of the model that its frontend was taken from, if any."""
        super().__init__(module, tokenizer, defaults.alignment_heads)
        self.defaults = defaults
        self.description = {"config": asdict(module.config)} | ({"pretrained": pretrained} if pretrained else {})
        self.beam_size, self.ctc_weight, self.max_seconds = (
            defaults.beam_size,
            defaults.ctc_weight,
            defaults.max_seconds,
        )
        self.attention_follows_audio = defaults.guard
        self.checks = {} if defaults.ctc_weight else {"repeated word": repeated_word}  # CTC counts them well
        self.capabilities = Capabilities(
            takes_hotwords=True,
            takes_temperature=True,
            continues_prefix=module.ctc is None,  # CTC scores and times a text only from its start
            fine_tunes=True,
        )

    @classmethod
    def load(cls, folder: Path) -> "NativeModel":
        path = folder / MODEL_FILE
        weights, header = load_tensors(path, "model")
        try:
            tokenizer = PieceTokenizer(weights.pop("vocabulary").numpy().tobytes())
            defaults = parse(DecodingDefaults, header["decoding"])
            module = assemble(lambda: build_described(header), weights, path)
        except (KeyError, RuntimeError, UsageError) as error:
            raise AsrError(f"{path}: damaged, or made by a newer Lockstep: {cause(error)}") from error
        model = cls(module, tokenizer, defaults, header.get("pretrained"))
        model.weight_files = [path]
        return model

    def encode_samples(self, samples: Tensor, lengths: Tensor, full_window: bool) -> Memory:
        encoder = self.module.encoder
        return encoder.run_layers(encoder.stem(*self.module.filterbank(samples, lengths), len(samples) > 1))

    def live_search(self, options: SearchOptions) -> MonotonicLive | None:
        return MonotonicLive(self, options) if self.module.config.can_stream else None

    def save(self, out: Path) -> None:
        """One file that holds the weights, the config, the vocabulary and the decoding defaults."""
        vocabulary = torch.frombuffer(bytearray(self.tokenizer.serialized), dtype=torch.uint8)
        weights = {  # a pretrained encoder is nearly all of the file, and inference rounds its matrices further anyway
            name: weight.half() if name.startswith(SOURCE_PREFIX) and weight.ndim == 2 else weight
            for name, weight in self.module.state_dict().items()
        }
        header = {**self.description, "decoding": asdict(replace(self.defaults, beam_size=self.beam_size))}
        save_tensors(out / MODEL_FILE, "model", {**weights, "vocabulary": vocabulary}, header)

    def export(self, out: Path) -> None:
        config = self.module.config
        parts = {
            "CTC head": config.ctc,
            "convolution modules": config.encoder.convolution,
            f"{config.decoder.attention.kind} attention": config.decoder.attention.kind != "softmax",
            "own frontend or own vocabulary": True,
        }
        misfits = ", ".join(name for name, is_there in parts.items() if is_there)
        raise CannotExport(f"no published layout holds its {misfits}")
