"""A checkpoint with Whisper's shapes and layout and random weights, for a machine that cannot download the real one."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice, product
from pathlib import Path
from string import ascii_lowercase

import tokenizers
import torch
from safetensors.torch import save_file
from torch import Tensor

from asr.families.base.model import SpeechModel
from asr.text.languages import LANGUAGE_NAMES

_SOURCE_POSITIONS, _TARGET_POSITIONS = 1500, 448
_LOGIT_SPREAD = 3.0  # so that a few tokens stand out at each step, and rounding seldom decides between them
_QUERY_GAIN = 3.0  # so that attention picks out frames, and the tokens depend on the audio


@dataclass(frozen=True)
class Shape:
    width: int
    heads: int
    encoder_layers: int
    decoder_layers: int
    alignment_heads: int
    mels: int = 80
    text_tokens: int = 50257
    vocabulary: int = 51865


SHAPES = {
    "tiny": Shape(384, 6, 4, 4, 6),
    "base": Shape(512, 8, 6, 6, 8),
    "small": Shape(768, 12, 12, 12, 10),
    "medium": Shape(1024, 16, 24, 24, 6),
    "large-v3": Shape(1280, 20, 32, 32, 10, mels=128, vocabulary=51866),
    "turbo": Shape(1280, 20, 32, 4, 6, mels=128, vocabulary=51866),
}
TOY = Shape(64, 2, 2, 2, 2, text_tokens=3000, vocabulary=3120)


def write_checkpoint(folder: Path, shape: Shape, device: str = "cpu") -> Path:
    """`device` draws the weights, which for the large shapes takes a CPU many seconds."""
    folder.mkdir(parents=True, exist_ok=True)
    special = _write_tokenizer(folder, shape)
    stop = special["<|endoftext|>"]
    tokens = {"decoder_start_token_id": special["<|startoftranscript|>"]}
    tokens |= {f"{name}_token_id": stop for name in ("bos", "eos", "pad")}
    config = {
        "model_type": "whisper",
        "vocab_size": shape.vocabulary,
        "num_mel_bins": shape.mels,
        "d_model": shape.width,
        "max_source_positions": _SOURCE_POSITIONS,
        "max_target_positions": _TARGET_POSITIONS,
    }
    for stack, layers in (("encoder", shape.encoder_layers), ("decoder", shape.decoder_layers)):
        sizes = {"layers": layers, "attention_heads": shape.heads, "ffn_dim": 4 * shape.width}
        config |= {f"{stack}_{name}": size for name, size in sizes.items()}
    upper = product(range(shape.heads), range(shape.decoder_layers // 2, shape.decoder_layers))
    generation = {
        "alignment_heads": sorted([layer, head] for head, layer in islice(upper, shape.alignment_heads)),
        "is_multilingual": True,
        "lang_to_id": {tag: token for tag, token in special.items() if tag[2:-2] in LANGUAGE_NAMES},
        "task_to_id": {task: special[f"<|{task}|>"] for task in ("translate", "transcribe")},
        "no_timestamps_token_id": special["<|notimestamps|>"],
        "suppress_tokens": list(range(stop + 1, shape.vocabulary)),
        "begin_suppress_tokens": [stop],
    }
    (folder / "config.json").write_text(json.dumps(config | tokens))
    (folder / "generation_config.json").write_text(json.dumps(generation | tokens))
    weights = {f"model.{name}": weight.half().cpu() for name, weight in _weights(shape, device)}
    save_file(weights, folder / "model.safetensors", {"format": "pt"})
    return folder


def forced_length(seconds: float) -> int:
    """From 3 to 4 tokens a second, as in read English. Windows of like lengths differ, as they do in speech."""
    return max(1, round(seconds * (3 + seconds * 37 % 1)))


def force_lengths(model: SpeechModel) -> None:
    """Random weights never choose to stop. Without the stop token, each window runs exactly to its limit."""
    model.tokenizer.suppressed = [*model.tokenizer.suppressed, model.tokenizer.stop]
    model.token_limit = lambda window, prompt_length: forced_length(window.seconds)


def _write_tokenizer(folder: Path, shape: Shape) -> dict[str, int]:
    """Bytes, then made-up words of up to four letters. Returns the special tokens."""
    space = "Ġ"  # as byte-level BPE spells it
    words = (space + "".join(letters) for size in range(1, 5) for letters in product(ascii_lowercase, repeat=size))
    single = sorted(tokenizers.pre_tokenizers.ByteLevel.alphabet())
    merged = list(islice(words, shape.text_tokens - len(single)))
    vocabulary = {piece: token for token, piece in enumerate(single + merged)}
    tokenizer = tokenizers.Tokenizer(tokenizers.models.BPE(vocabulary, [(word[:-1], word[-1]) for word in merged]))
    controls = ("translate", "transcribe", "startoflm", "startofprev", "nospeech", "notimestamps")
    tags = [f"<|{name}|>" for name in ("endoftext", "startoftranscript", *LANGUAGE_NAMES, *controls)]
    tokenizer.add_special_tokens(tags)
    tokenizer.save(str(folder / "tokenizer.json"))
    return {tag: tokenizer.token_to_id(tag) for tag in tags}


def _weights(shape: Shape, device: str) -> Iterator[tuple[str, Tensor]]:
    width, generator = shape.width, torch.Generator(device).manual_seed(0)

    def normal(spread: float, *size: int) -> Tensor:
        return spread * torch.randn(size, generator=generator, device=device)

    def linear(name: str, outputs: int, *inputs: int) -> Iterator[tuple[str, Tensor]]:
        gain = _QUERY_GAIN if name.endswith("q_proj") else 1.0
        yield f"{name}.weight", normal(gain * torch.Size(inputs).numel() ** -0.5, outputs, *inputs)
        if not name.endswith("k_proj"):
            yield f"{name}.bias", normal(0.02, outputs)

    def norm(name: str) -> Iterator[tuple[str, Tensor]]:
        yield f"{name}.weight", torch.ones(width)
        yield f"{name}.bias", torch.zeros(width)

    yield from linear("encoder.conv1", width, shape.mels, 3)
    yield from linear("encoder.conv2", width, width, 3)
    yield "encoder.embed_positions.weight", normal(0.1, _SOURCE_POSITIONS, width)
    # As large as the sum of the blocks' outputs, which barely changes, or one token would win at every step.
    yield "decoder.embed_positions.weight", normal((3 * shape.decoder_layers) ** 0.5, _TARGET_POSITIONS, width)
    yield "decoder.embed_tokens.weight", normal(_LOGIT_SPREAD * width**-0.5, shape.vocabulary, width)
    for stack, layers, attentions in (
        ("encoder", shape.encoder_layers, ["self_attn"]),
        ("decoder", shape.decoder_layers, ["self_attn", "encoder_attn"]),
    ):
        yield from norm(f"{stack}.layer_norm")
        for block in (f"{stack}.layers.{layer}" for layer in range(layers)):
            for attention in attentions:
                yield from norm(f"{block}.{attention}_layer_norm")
                for part in ("q", "k", "v", "out"):
                    yield from linear(f"{block}.{attention}.{part}_proj", width, width)
            yield from norm(f"{block}.final_layer_norm")
            yield from linear(f"{block}.fc1", 4 * width, width)
            yield from linear(f"{block}.fc2", width, 4 * width)
