"""Writes the Hugging Face layout of Whisper, which `transformers` and CTranslate2's converter read."""

import json
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from torch import Tensor

from asr.audio import SAMPLE_RATE
from asr.audio.filterbank import FFT_SAMPLES, HOP_SAMPLES
from asr.families.base.family import MODEL_FILE
from asr.families.whisper.checkpoint import OWN_KEY, key_map, model_config
from asr.families.whisper.shortcuts import fingerprint
from asr.families.whisper.subsampling import WhisperSubsampling
from asr.files import read_json, replacing, write_text
from asr.model.config import ModelConfig
from asr.tensor_files import write_tensors

_COPIED = (  # those of them that the source has
    *("generation_config.json", "tokenizer.json", "vocab.json", "merges.txt", "added_tokens.json"),
    *("tokenizer_config.json", "special_tokens_map.json", "normalizer.json"),
)
_TOKENIZER_SETTINGS = {"tokenizer_class": "WhisperTokenizer", "processor_class": "WhisperProcessor"} | dict.fromkeys(
    ("bos_token", "eos_token", "pad_token", "unk_token"), "<|endoftext|>"
)


def save_checkpoint(out: Path, source: Path, weights: Mapping[str, Tensor], own: Mapping[str, Any]) -> None:
    """`weights` have our names. The vocabulary and the settings are those of the checkpoint in `source`."""
    settings = read_json(source / "config.json") | {"tie_word_embeddings": "decoder.output.weight" not in weights}
    config = model_config(settings)
    write_tensors(out / MODEL_FILE, _their_weights(weights, config), {"format": "pt"})
    _write_json(out / "tokenizer_config.json", _TOKENIZER_SETTINGS)
    _write_json(out / "preprocessor_config.json", _feature_settings(settings))
    for name in (name for name in _COPIED if (source / name).exists()):
        with replacing(out / name) as scratch:
            shutil.copyfile(source / name, scratch)
    dtype = str(next(iter(weights.values())).dtype).removeprefix("torch.")
    settings = {key: value for key, value in settings.items() if key not in ("_name_or_path", "dtype")}
    # Last, since this file is what makes the folder a model.
    own = {**own, "weights": fingerprint(weights)}
    _write_json(out / "config.json", settings | {"torch_dtype": dtype, OWN_KEY: own})


def _their_weights(ours: Mapping[str, Tensor], config: ModelConfig) -> dict[str, Tensor]:
    theirs = {}
    for module, parts in key_map(config).items():
        for kind in (kind for kind in ("weight", "bias") if f"{module}.{kind}" in ours):
            for part, tensor in zip(parts, ours[f"{module}.{kind}"].chunk(len(parts)), strict=True):
                # A bias on the keys adds the same to all of a query's scores, so leaving it out changes nothing.
                if not (kind == "bias" and part.endswith("k_proj")):
                    theirs[f"{'model.' * (part != 'proj_out')}{part}.{kind}"] = tensor.clone()
    return theirs


def _feature_settings(settings: Mapping[str, Any]) -> dict[str, Any]:
    frames = WhisperSubsampling.stride * settings["max_source_positions"]
    return {
        "feature_extractor_type": "WhisperFeatureExtractor",
        "processor_class": "WhisperProcessor",
        "feature_size": settings["num_mel_bins"],
        "sampling_rate": SAMPLE_RATE,
        "hop_length": HOP_SAMPLES,
        "n_fft": FFT_SAMPLES,
        "chunk_length": frames * HOP_SAMPLES // SAMPLE_RATE,
        "n_samples": frames * HOP_SAMPLES,
        "nb_max_frames": frames,
    }


def _write_json(path: Path, content: Mapping[str, Any]) -> None:
    write_text(path, json.dumps(content, indent=2) + "\n")
