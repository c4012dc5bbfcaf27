"""Parakeet in the Hugging Face layout: a preset of our config, and a map of its keys to ours."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

import torch
from torch import Tensor

from asr.errors import UsageError
from asr.families.parakeet.features import ParakeetFilterbank
from asr.model.blocks import LayerNorm
from asr.model.config import Mels, ModelConfig
from asr.model.encoder import Encoder
from asr.model.network import FrameNetwork
from asr.model.positions import ZeroPositions
from asr.model.subsampling import DepthwiseSubsampling
from asr.model.transducer import CtcHead, FrameHead, Transducer, TransducerConfig
from asr.schema import Count, parse

Settings = Mapping[str, Any]
BATCH_NORM_EPSILON = 1e-5
_BLOCK = {
    "around_first_half.norm": "norm_feed_forward1",
    "first_half.expand": "feed_forward1.linear1",
    "first_half.contract": "feed_forward1.linear2",
    "around_attention.norm": "norm_self_att",
    "attention.query": "self_attn.q_proj",
    "attention.key": "self_attn.k_proj",
    "attention.value": "self_attn.v_proj",
    "attention.output": "self_attn.o_proj",
    "attention.relative_keys.projection": "self_attn.relative_k_proj",
    "attention.content_bias": "self_attn.bias_u",
    "attention.position_bias": "self_attn.bias_v",
    "around_convolution.norm": "norm_conv",
    "convolution.gate": "conv.pointwise_conv1",
    "convolution.depthwise": "conv.depthwise_conv",
    "convolution.output": "conv.pointwise_conv2",
    "around_second_half.norm": "norm_feed_forward2",
    "second_half.expand": "feed_forward2.linear1",
    "second_half.contract": "feed_forward2.linear2",
    "norm": "norm_out",
}
_SUBSAMPLING = {"first": 0, "depthwise.0": 2, "pointwise.0": 3, "depthwise.1": 5, "pointwise.1": 6}
_TRANSDUCER = {
    "embedding": "decoder.embedding",
    "from_text": "decoder.decoder_projector",
    "from_audio": "encoder_projector",
    "output": "joint.head",
}


@dataclass(frozen=True)
class _Frontend:
    num_mel_bins: Mels
    subsampling_conv_channels: Count
    scale_input: bool
    subsampler_hidden_act: Literal["relu"] = "relu"


class Parakeet(FrameNetwork):
    def __init__(self, settings: Settings) -> None:
        super().__init__()
        theirs = settings["encoder_config"]
        for key, value in (("factor", 8), ("conv_kernel_size", 3), ("conv_stride", 2)):
            if theirs.get(f"subsampling_{key}", value) != value:
                raise UsageError(f"subsampling_{key} must be {value}")
        frontend = parse(_Frontend, {key: theirs[key] for key in _Frontend.__annotations__ if key in theirs})
        self.settings, self.config = settings, (config := _model_config(settings))
        mels, channels = frontend.num_mel_bins, frontend.subsampling_conv_channels
        subsampling = DepthwiseSubsampling(mels, channels, config.width, ZeroPositions(), frontend.scale_input)
        self.filterbank, self.encoder = ParakeetFilterbank(mels), Encoder(config, subsampling, LayerNorm, None)
        self.head = _head(settings, config)


def _model_config(settings: Settings) -> ModelConfig:
    theirs = settings["encoder_config"]
    encoder = {
        "block": "conformer",
        "layers": theirs["num_hidden_layers"],
        "heads": theirs["num_attention_heads"],
        "feed_forward": theirs["intermediate_size"],
        "convolution": theirs["conv_kernel_size"],
        "convolution_norm": "none",
    }
    sizes = {"vocabulary": settings["vocab_size"], "width": theirs["hidden_size"], "activation": theirs["hidden_act"]}
    return parse(ModelConfig, sizes | {"dropout": 0.0, "frontend": None, "encoder": encoder, "decoder": {"heads": 1}})


def _head(settings: Settings, config: ModelConfig) -> FrameHead:
    is_ctc = settings["model_type"] == "parakeet_ctc"
    blank = settings["pad_token_id" if is_ctc else "blank_token_id"]
    if blank not in range(config.vocabulary):
        raise UsageError(f"its blank, {blank!r}, is not in its vocabulary")
    if is_ctc:
        return CtcHead(config.width, config.vocabulary, blank)
    keys = {"width": "decoder_hidden_size", "layers": "num_decoder_layers", "activation": "hidden_act"}
    keys |= {"vocabulary": "vocab_size", "durations": "durations", "max_symbols": "max_symbols_per_step"}
    table = {ours: settings[theirs] for ours, theirs in keys.items()} | {"blank": blank}
    return Transducer(config.width, parse(TransducerConfig, table))


def key_map(module: Parakeet) -> dict[str, str]:
    """Each of our weights, and its name in theirs."""
    names = {f"encoder.stem.convolutions.{ours}": f"encoder.subsampling.layers.{i}" for ours, i in _SUBSAMPLING.items()}
    names["encoder.stem.projection"] = "encoder.subsampling.linear"
    for layer in range(module.config.encoder.layers):
        names |= {f"encoder.blocks.{layer}.{ours}": f"encoder.layers.{layer}.{name}" for ours, name in _BLOCK.items()}
    is_transducer = isinstance(module.head, Transducer)
    names |= {f"head.{ours}": name for ours, name in (_TRANSDUCER if is_transducer else {"output": "ctc_head"}).items()}

    def theirs(key: str) -> str:
        match key.split("."):
            case ["head", "cells", layer, part, kind]:
                return f"decoder.lstm.{kind}_{'ih' if part == 'input' else 'hh'}_l{layer}"
        owner, _, kind = key.rpartition(".")
        return names.get(key) or f"{names[owner]}.{kind}"

    return {key: theirs(key) for key in module.state_dict()}


def our_weights(stored: Mapping[str, Tensor], module: Parakeet) -> dict[str, Tensor]:
    """The large ones are views, so they are read from the disk only if they are used."""
    names, ours = key_map(module), {}
    for key, expected in module.state_dict().items():
        may_lack = key.startswith("encoder.blocks") and key.endswith(".bias") and "norm" not in key
        weight = torch.zeros(expected.shape) if may_lack and names[key] not in stored else stored[names[key]]
        # Their pointwise convolutions are our linear layers.
        ours[key] = weight.view(expected.shape) if weight.squeeze().shape == expected.squeeze().shape else weight
    for layer in range(module.config.encoder.layers):  # at inference a batch norm only scales and shifts each channel
        norm, depthwise = f"encoder.layers.{layer}.conv.norm", f"encoder.blocks.{layer}.convolution.depthwise"
        parts = ("weight", "bias", "running_mean", "running_var")
        gain, shift, mean, variance = (stored[f"{norm}.{part}"].float() for part in parts)
        if gain.shape == ours[f"{depthwise}.bias"].shape == ours[f"{depthwise}.weight"].shape[:1]:
            gain = gain * (variance + BATCH_NORM_EPSILON).rsqrt()
            ours[f"{depthwise}.weight"] = ours[f"{depthwise}.weight"] * gain[:, None, None, None]
            ours[f"{depthwise}.bias"] = (ours[f"{depthwise}.bias"] - mean) * gain + shift
    return ours
