"""Writes Parakeet's Hugging Face layout."""

import shutil
from pathlib import Path

import torch

from asr.families.base.family import MODEL_FILE
from asr.families.base.weights import read_weights
from asr.families.parakeet.checkpoint import BATCH_NORM_EPSILON, Parakeet, key_map
from asr.files import replacing
from asr.tensor_files import write_tensors

_COPIED = (  # those of them that the source has; the config last, since it is what makes the folder a model
    *("tokenizer.json", "tokenizer_config.json", "special_tokens_map.json", "generation_config.json"),
    *("preprocessor_config.json", "processor_config.json", "config.json"),
)


def save_checkpoint(out: Path, source: Path, module: Parakeet) -> None:
    """The checkpoint in `source`, with the module's weights."""
    theirs, ours = read_weights(source), module.state_dict()
    for key, name in key_map(module).items():
        if name in theirs:
            theirs[name] = ours[key].reshape(theirs[name].shape).to(theirs[name].dtype)
    for layer in range(module.config.encoder.layers):  # each batch norm was folded away, and now only adds the bias
        convolution, bias = f"encoder.layers.{layer}.conv", ours[f"encoder.blocks.{layer}.convolution.depthwise.bias"]
        values = {"norm.weight": (1 + BATCH_NORM_EPSILON) ** 0.5, "norm.running_mean": 0, "norm.running_var": 1}
        for name, value in (values | {"depthwise_conv.bias": 0}).items():
            if (key := f"{convolution}.{name}") in theirs:
                theirs[key] = torch.full_like(theirs[key], value)
        theirs[f"{convolution}.norm.bias"] = bias.to(theirs[f"{convolution}.norm.bias"].dtype)
    write_tensors(out / MODEL_FILE, theirs, {"format": "pt"})
    for name in (name for name in _COPIED if (source / name).exists()):
        with replacing(out / name) as scratch:
            shutil.copyfile(source / name, scratch)
