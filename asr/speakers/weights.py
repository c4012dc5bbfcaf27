"""Loads the published weights of CAM++, folding their batch norms into our modules."""

import pickle
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

import torch
from torch import Tensor

from asr.errors import AsrError
from asr.speakers.download import URL
from asr.speakers.encoder import BLOCKS, SpeakerEncoder

_NORM_EPSILON = 1e-5


def load_speaker_encoder(path: Path) -> SpeakerEncoder:
    with torch.device("meta"):
        encoder = SpeakerEncoder()
    with suppress(pickle.UnpicklingError, EOFError, OSError, RuntimeError, LookupError, TypeError, ValueError):
        published = torch.load(path, "cpu", weights_only=True)
        encoder.load_state_dict(dict(_converted(published, encoder)), assign=True)
        return encoder.requires_grad_(False).eval()
    raise AsrError(f"{path}: does not hold the weights of CAM++, as tensors alone; give a copy of {URL}")


def _converted(published: Mapping[str, Tensor], encoder: SpeakerEncoder) -> Iterator[tuple[str, Tensor]]:
    def norm(name: str) -> tuple[Tensor, Tensor]:
        scale = published.get(f"{name}.weight", 1.0) * (published[f"{name}.running_var"] + _NORM_EPSILON).rsqrt()
        return scale, published.get(f"{name}.bias", 0.0) - scale * published[f"{name}.running_mean"]

    def layer(ours: str, theirs: str, following_norm: str = "") -> Iterator[tuple[str, Tensor]]:
        weight = published[f"{theirs}.weight"]
        bias = published.get(f"{theirs}.bias", torch.zeros(len(weight)))
        if following_norm:
            scale, bias = norm(following_norm)
            weight = weight * scale.view(-1, *[1] * (weight.ndim - 1))
        yield from ((f"{ours}.weight", weight[..., 0] if weight.shape[2:] == (1,) else weight), (f"{ours}.bias", bias))

    def activation(ours: str, theirs: str) -> Iterator[tuple[str, Tensor]]:
        return zip((f"{ours}.activation.weight", f"{ours}.activation.bias"), norm(f"{theirs}.batchnorm"), strict=True)

    yield from layer("first", "head.conv1", "head.bn1")
    for index in range(len(encoder.residual)):
        ours, theirs = f"residual.{index}", f"head.layer{index // 2 + 1}.{index % 2}"
        yield from layer(f"{ours}.first", f"{theirs}.conv1", f"{theirs}.bn1")
        yield from layer(f"{ours}.second", f"{theirs}.conv2", f"{theirs}.bn2")
        if index % 2 == 0:
            yield from layer(f"{ours}.shortcut", f"{theirs}.shortcut.0", f"{theirs}.shortcut.1")
    yield from layer("last", "head.conv2", "head.bn2")
    yield from layer("subsampling", "xvector.tdnn.linear", "xvector.tdnn.nonlinear.batchnorm")
    for number, (layers, _) in enumerate(BLOCKS, start=1):
        for index in range(layers):
            ours, theirs = f"blocks.{number - 1}.layers.{index}", f"xvector.block{number}.tdnnd{index + 1}"
            yield from activation(ours, f"{theirs}.nonlinear1")
            yield from layer(f"{ours}.narrow", f"{theirs}.linear1", f"{theirs}.nonlinear2.batchnorm")
            yield f"{ours}.taps.weight", torch.cat(published[f"{theirs}.cam_layer.linear_local.weight"].unbind(2))
            yield from layer(f"{ours}.squeeze", f"{theirs}.cam_layer.linear1")
            yield from layer(f"{ours}.excite", f"{theirs}.cam_layer.linear2")
        ours, theirs = f"blocks.{number - 1}", f"xvector.transit{number}"
        yield from activation(ours, f"{theirs}.nonlinear")
        final_norm = "xvector.out_nonlinear.batchnorm" if number == len(encoder.blocks) else ""
        yield from layer(f"{ours}.transition", f"{theirs}.linear", final_norm)
    yield from layer("projection", "xvector.dense.linear", "xvector.dense.nonlinear.batchnorm")
