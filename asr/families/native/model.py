"""Building, saving and loading a model of our own."""

from dataclasses import asdict, dataclass, replace
from pathlib import Path

import torch
from torch import Tensor

from asr.errors import AsrError, CannotExport, UsageError, cause
from asr.families.base.encoder_decoder import EncoderDecoderModel
from asr.families.base.family import MODEL_FILE
from asr.families.base.model import Capabilities
from asr.families.base.weights import assemble
from asr.families.native.features import NormalisedFilterbank
from asr.families.native.tokenizer import PieceTokenizer
from asr.model.config import ModelConfig
from asr.model.memory import Memory
from asr.model.transformer import Transformer, build_subsampling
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
    assert config.frontend is not None
    filterbank = NormalisedFilterbank(config.frontend.mels)
    return Transformer(config, filterbank, build_subsampling(config.frontend, config.width))


class NativeModel(EncoderDecoderModel):
    tokenizer: PieceTokenizer

    def __init__(self, module: Transformer, tokenizer: PieceTokenizer, defaults: DecodingDefaults) -> None:
        super().__init__(module, tokenizer, defaults.alignment_heads)
        self.defaults = defaults
        self.beam_size, self.ctc_weight, self.max_seconds = (
            defaults.beam_size,
            defaults.ctc_weight,
            defaults.max_seconds,
        )
        self.capabilities = Capabilities(
            takes_hotwords=True,
            takes_temperature=True,
            continues_prefix=module.ctc is None,  # CTC scores and times a text only from its start
            attention_follows_audio=defaults.guard,
            counts_repeats=bool(defaults.ctc_weight),
        )

    @classmethod
    def load(cls, folder: Path) -> "NativeModel":
        path = folder / MODEL_FILE
        weights, header = load_tensors(path, "model")
        try:
            tokenizer = PieceTokenizer(weights.pop("vocabulary").numpy().tobytes())
            config, defaults = parse(ModelConfig, header["config"]), parse(DecodingDefaults, header["decoding"])
        except (KeyError, RuntimeError, UsageError) as error:
            raise AsrError(f"{path}: damaged, or made by a newer Lockstep: {cause(error)}") from error
        return cls(assemble(lambda: build_transformer(config), weights, path), tokenizer, defaults)

    def encode_samples(self, samples: Tensor, lengths: Tensor, full_window: bool) -> Memory:
        memory = self.module.encoder.stem(*self.module.filterbank(samples, lengths))
        return self.module.encoder.run_layers(replace(memory, is_padded=len(samples) > 1))

    def save(self, folder: Path) -> None:
        """One file that holds the weights, the config, the vocabulary and the decoding defaults."""
        vocabulary = torch.frombuffer(bytearray(self.tokenizer.serialized), dtype=torch.uint8)
        header = {"config": asdict(self.module.config), "decoding": asdict(self.defaults)}
        save_tensors(folder / MODEL_FILE, "model", {**self.module.state_dict(), "vocabulary": vocabulary}, header)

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
