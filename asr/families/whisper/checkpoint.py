"""Whisper in the Hugging Face layout: a preset of our config, and a map of its keys to ours."""

from collections.abc import Mapping
from dataclasses import astuple, dataclass, fields
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from asr.errors import AsrError
from asr.families.whisper.features import WhisperFilterbank
from asr.families.whisper.subsampling import ThinningConfig, WhisperSubsampling
from asr.files import read_json
from asr.model.config import ModelConfig
from asr.model.transformer import Transformer
from asr.schema import Count, parse

OWN_KEY, OWN_VERSION = "lockstep", 1  # in the config of a checkpoint that was written here
Settings = Mapping[str, Any]


@dataclass(frozen=True)
class _Window:
    num_mel_bins: Count
    max_source_positions: Count


def read_settings(folder: Path) -> Settings:
    """The checkpoint's config, overlaid with its generation config."""
    settings = read_json(folder / "config.json")
    if (folder / "generation_config.json").exists():
        settings |= {k: v for k, v in read_json(folder / "generation_config.json").items() if v is not None}
    own = settings.get(OWN_KEY)
    if own is not None and (not isinstance(own, dict) or own.get("version") != OWN_VERSION):
        raise AsrError(f"{folder}: its format version needs a newer Lockstep")
    return settings


def stored_thinning(stored: Mapping[str, Any]) -> ThinningConfig | None:
    """The first releases did not store it, and always had the default."""
    return None if (table := stored.get("thinning", {})) is None else parse(ThinningConfig, table)


def build_transformer(settings: Settings) -> Transformer:
    """From a model's description."""
    config, thinning = model_config(settings), stored_thinning(settings.get(OWN_KEY) or {})
    mels, frames = astuple(parse(_Window, {field.name: settings[field.name] for field in fields(_Window)}))
    filterbank = WhisperFilterbank(mels, frames * WhisperSubsampling.stride)
    return Transformer(config, filterbank, WhisperSubsampling(mels, frames, config.width, thinning))


def key_map(config: ModelConfig) -> dict[str, list[str]]:
    """Each of our modules, and the modules of theirs that are stacked to make it."""
    names = {
        "encoder.stem.convolutions.0": ["encoder.conv1"],
        "encoder.stem.convolutions.1": ["encoder.conv2"],
        "encoder.stem.positions": ["encoder.embed_positions"],
        "encoder.norm": ["encoder.layer_norm"],
        "decoder.embedding": ["decoder.embed_tokens"],
        "decoder.positions": ["decoder.embed_positions"],
        "decoder.norm": ["decoder.layer_norm"],
    }
    names |= {} if config.decoder.tie_embeddings else {"decoder.output": ["proj_out"]}
    encoder_block = {
        "attention.query_key_value": ["self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj"],
        "attention.output": ["self_attn.out_proj"],
        "around_attention.norm": ["self_attn_layer_norm"],
        "feed_forward.expand": ["fc1"],
        "feed_forward.contract": ["fc2"],
        "around_feed_forward.norm": ["final_layer_norm"],
    }
    decoder_block = encoder_block | {
        "cross_attention.query": ["encoder_attn.q_proj"],
        "cross_attention.key_value": ["encoder_attn.k_proj", "encoder_attn.v_proj"],
        "cross_attention.output": ["encoder_attn.out_proj"],
        "around_cross_attention.norm": ["encoder_attn_layer_norm"],
    }
    stacks = ("encoder", config.encoder.layers, encoder_block), ("decoder", config.decoder.layers, decoder_block)
    for stack, layers, block in stacks:
        for layer in range(layers):
            for ours, theirs in block.items():
                names[f"{stack}.blocks.{layer}.{ours}"] = [f"{stack}.layers.{layer}.{name}" for name in theirs]
    return names


def model_config(settings: Settings) -> ModelConfig:
    def stack(name: str) -> dict[str, Any]:
        keys = {"layers": "layers", "heads": "attention_heads", "feed_forward": "ffn_dim"}
        return {ours: settings[f"{name}_{theirs}"] for ours, theirs in keys.items()}

    positions = {"kind": "learned", "length": settings["max_target_positions"]}
    is_shared = settings.get("tie_word_embeddings", True)
    table = {
        "vocabulary": settings["vocab_size"],
        "width": settings["d_model"],
        "activation": settings.get("activation_function", "gelu"),
        "dropout": 0.0,
        "ctc": False,
        "frontend": None,
        "encoder": stack("encoder"),
        "decoder": stack("decoder") | {"positions": positions, "scale_embeddings": False, "tie_embeddings": is_shared},
    }
    return parse(ModelConfig, table)


def is_tied(stored: Mapping[str, Tensor]) -> bool:
    """By the weights, since a trainer can part the two matrices and leave the config as it was."""
    output, embedding = stored.get("proj_out.weight"), stored.get("model.decoder.embed_tokens.weight")
    return output is None or embedding is None or torch.equal(output, embedding.to(output.dtype))


def our_weights(stored: Mapping[str, Tensor], config: ModelConfig) -> dict[str, Tensor]:
    theirs, ours = {key.removeprefix("model."): value for key, value in stored.items()}, {}
    for module, parts in key_map(config).items():
        weights = [theirs[f"{part}.weight"] for part in parts]
        ours[f"{module}.weight"] = torch.cat(weights) if len(weights) > 1 else weights[0]
        if f"{parts[-1]}.bias" in theirs:  # keys have no bias
            zeros = torch.zeros_like(theirs[f"{parts[-1]}.bias"])
            ours[f"{module}.bias"] = torch.cat([theirs.get(f"{part}.bias", zeros) for part in parts])
    return ours
