"""A model of our own as a `SpeechModel`, and its file."""

from collections.abc import Mapping
from copy import copy
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from asr.errors import AsrError, CannotExport, UsageError, cause
from asr.families.base.encoder_decoder import EncoderDecoderModel
from asr.families.base.family import MODEL_FILE
from asr.families.base.frames import FrameModel
from asr.families.base.model import Capabilities, SearchOptions, SpeechModel
from asr.families.base.weights import assemble
from asr.families.native.build import NativeNetwork, build_described
from asr.families.native.live import MonotonicLive
from asr.families.native.onnx_export import write_onnx
from asr.families.native.tokenizer import PieceTokenizer
from asr.judge.repeats import repeated_word
from asr.model.memory import Memory
from asr.model.pretrained import SOURCE_PREFIX
from asr.model.transformer import CtcNetwork, Transformer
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


class _Native(SpeechModel):
    is_verbatim = True
    tokenizer: PieceTokenizer
    module: NativeNetwork
    lm_weight = 0.5

    def _describe(self, defaults: DecodingDefaults, pretrained: Mapping[str, Any] | None) -> None:
        """`pretrained` is the description of the model that its frontend was taken from, if any."""
        self.defaults, self.beam_size, self.max_seconds = defaults, defaults.beam_size, defaults.max_seconds
        self.description = {"config": asdict(self.module.config)} | ({"pretrained": pretrained} if pretrained else {})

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
        raise CannotExport("no Hugging Face layout holds a model that was trained here; use --format onnx")

    def export_onnx(self, out: Path) -> None:
        if not self.module.has_ctc:
            raise CannotExport("it has no CTC head, and a decoder cannot be exported")
        write_onnx(out, self.module, self.tokenizer)


class NativeModel(_Native, EncoderDecoderModel):
    module: Transformer

    def __init__(
        self,
        module: Transformer,
        tokenizer: PieceTokenizer,
        defaults: DecodingDefaults,
        pretrained: Mapping[str, Any] | None = None,
    ) -> None:
        super().__init__(module, tokenizer, defaults.alignment_heads)
        self._describe(defaults, pretrained)
        self.ctc_weight, self.attention_follows_audio = defaults.ctc_weight, defaults.guard
        self.checks = {} if defaults.ctc_weight else {"repeated word": repeated_word}  # CTC counts them well
        self.capabilities = Capabilities(
            takes_hotwords=True,
            takes_temperature=True,
            continues_prefix=module.ctc is None,  # CTC scores and times a text only from its start
            fine_tunes=True,
        )

    def encode_samples(self, samples: Tensor, lengths: Tensor, full_window: bool) -> Memory:
        encoder = self.module.encoder
        return encoder.run_layers(encoder.stem(*self.module.filterbank(samples, lengths), self.is_padded(len(samples))))

    def live_search(self, options: SearchOptions) -> MonotonicLive | None:
        return MonotonicLive(self, options) if self.module.config.can_stream else None


class CtcModel(_Native, FrameModel):
    module: CtcNetwork
    capabilities = Capabilities(takes_hotwords=True, fine_tunes=True)

    def __init__(
        self,
        module: CtcNetwork,
        tokenizer: PieceTokenizer,
        defaults: DecodingDefaults,
        pretrained: Mapping[str, Any] | None = None,
    ) -> None:
        self.module, self.tokenizer = module, copy(tokenizer)
        self.vocabulary, self.frame_seconds = module.config.vocabulary, module.frame_seconds
        self.tokenizer.stop = tokenizer.blank
        self._describe(defaults, pretrained)


def native_model(
    module: NativeNetwork, tokenizer: PieceTokenizer, defaults: DecodingDefaults, pretrained: Mapping[str, Any] | None
) -> SpeechModel:
    given = tokenizer, defaults, pretrained
    return NativeModel(module, *given) if isinstance(module, Transformer) else CtcModel(module, *given)


def load_native(folder: Path) -> SpeechModel:
    path = folder / MODEL_FILE
    weights, header = load_tensors(path, "model")
    try:
        tokenizer = PieceTokenizer(weights.pop("vocabulary").numpy().tobytes())
        defaults = parse(DecodingDefaults, header["decoding"])
        module = assemble(lambda: build_described(header), weights, path)
    except (KeyError, RuntimeError, UsageError) as error:
        raise AsrError(f"{path}: damaged, or made by a newer Lockstep: {cause(error)}") from error
    model = native_model(module, tokenizer, defaults, header.get("pretrained"))
    model.weight_files = [path]
    return model
