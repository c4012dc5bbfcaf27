"""Makes the peer for Parakeet: the `transformers` model as two int8 graphs for ONNX Runtime.

Its pointwise convolutions are exported as matrix products, so that they are quantised too, as they are in Lockstep.
"""

import json
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
import torch
import transformers
from onnxruntime.quantization import QuantType, quantize_dynamic
from torch import nn

from asr.families.hub import locate


class Pointwise(nn.Module):
    def __init__(self, convolution: nn.Module) -> None:
        super().__init__()
        self.linear = nn.Linear(convolution.in_channels, convolution.out_channels, convolution.bias is not None)
        self.linear.weight.data, self.linear.bias = convolution.weight.flatten(1), convolution.bias

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.linear(x.transpose(1, 2)).transpose(1, 2)


class Encoder(nn.Module):
    """One clip, so it needs no mask."""

    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.encoder, self.projector = model.encoder, model.encoder_projector
        for layer in self.encoder.layers:
            module = layer.conv
            module.pointwise_conv1, module.pointwise_conv2 = map(
                Pointwise, (module.pointwise_conv1, module.pointwise_conv2)
            )

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        return self.projector(self.encoder(features).last_hidden_state)


class Step(nn.Module):
    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.decoder, self.joint = model.decoder, model.joint

    def forward(self, frame: torch.Tensor, token: torch.Tensor, hidden: torch.Tensor, cell: torch.Tensor) -> tuple:
        output, state = self.decoder.lstm(self.decoder.embedding(token), (hidden, cell))
        return self.joint(self.decoder.decoder_projector(output), frame), *state


def export(module: nn.Module, inputs: dict[str, torch.Tensor], path: Path) -> None:
    with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
        plain, axes = f"{scratch}/fp32.onnx", {"features": {1: "frames"}} if "features" in inputs else None
        arguments = tuple(inputs.values())
        torch.onnx.export(module.eval(), arguments, plain, input_names=[*inputs], dynamic_axes=axes, dynamo=False)
        # Without VNNI, weights of the full 8 bits saturate. Seven are as fast.
        settings = {"weight_type": QuantType.QInt8, "per_channel": True, "reduce_range": True}
        quantize_dynamic(plain, path, op_types_to_quantize=["MatMul", "LSTM"], **settings)


def main(folder: Path, out: Path) -> None:
    model = transformers.ParakeetForTDT.from_pretrained(folder, attn_implementation="eager").requires_grad_(False)
    config, mels = model.config, model.config.encoder_config.num_mel_bins
    out.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(folder / "tokenizer.json", out / "tokenizer.json")
    np.save(out / "filters.npy", transformers.ParakeetFeatureExtractor(mels).mel_filters.numpy())
    state = torch.zeros(config.num_decoder_layers, 1, config.decoder_hidden_size)
    inputs = {"frame": state[:1], "token": torch.tensor([[0]]), "hidden": state.clone(), "cell": state.clone()}
    export(Step(model), inputs, out / "step.onnx")
    export(Encoder(model), {"features": torch.randn(1, 200, mels)}, out / "encoder.onnx")
    (out / "config.json").write_text(json.dumps(config.to_dict()))  # last, since it marks a whole export


if __name__ == "__main__":
    main(locate(sys.argv[1]), Path(sys.argv[2]))
