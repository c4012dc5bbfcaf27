"""The filterbank, the encoder and the CTC head as one ONNX graph. Shapes: B clips, N samples, T frames, V tokens."""

import io
import logging
import warnings
from contextlib import redirect_stderr
from pathlib import Path
from tempfile import TemporaryDirectory

import torch
from torch import Tensor, nn
from torch.nn import functional

from asr.audio import SAMPLE_RATE
from asr.audio.filterbank import HOP_SAMPLES, Filterbank
from asr.audio.recording import MAX_GAIN, MIN_PEAK
from asr.errors import CannotExport, cause
from asr.families.native.tokenizer import PieceTokenizer
from asr.files import write_text
from asr.model.memory import length_mask
from asr.model.network import Network


class _Graph(nn.Module):
    def __init__(self, network: Network) -> None:
        super().__init__()
        self.network = network

    def forward(self, samples: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        """It begins as `normalise_level` does, so that a caller has only to read the audio."""
        mask = length_mask(lengths, samples.shape[1])
        centred = (samples - (samples * mask).sum(1, keepdim=True) / lengths[:, None]) * mask
        peaks = centred.abs().amax(1, keepdim=True)
        gains = (peaks.clamp(MIN_PEAK, 1.0) / peaks.clamp(min=1e-9)).clamp(max=MAX_GAIN)
        # The graph is traced for two frames or more.
        memory = self.network.encode(functional.pad(centred * gains, (0, SAMPLE_RATE // 10)), lengths)
        return self.network.ctc_scores(memory.output), memory.frames


class _Power(nn.Module):
    """`Filterbank.power` as a convolution, which every runtime has, and few have a Fourier transform."""

    def __init__(self, filterbank: Filterbank) -> None:
        super().__init__()
        basis = torch.fft.rfft(filterbank.taper.double().diag()).T  # [FFT bins, samples]
        self.kernels, self.filters = torch.cat([basis.real, basis.imag]).float()[:, None], filterbank.filters

    def forward(self, samples: Tensor, pad_mode: str) -> Tensor:
        padded = functional.pad(samples[:, None], [self.kernels.shape[2] // 2] * 2, pad_mode)
        real, imaginary = functional.conv1d(padded, self.kernels, stride=HOP_SAMPLES).square().chunk(2, 1)
        return self.filters @ (real + imaginary)


def write_onnx(out: Path, network: Network, tokenizer: PieceTokenizer) -> None:
    """model.onnx and tokens.txt. The `network` is changed."""
    network.filterbank.power = _Power(network.filterbank).forward  # type: ignore[method-assign]
    example, free = (torch.randn(2, 3 * SAMPLE_RATE), torch.tensor([3, 2]) * SAMPLE_RATE), torch.export.Dim.DYNAMIC
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"), redirect_stderr(io.StringIO()):
            program = torch.onnx.export(
                _Graph(network.float()).eval(),
                example,
                input_names=["samples", "lengths"],
                output_names=["log_probs", "frames"],
                dynamic_shapes=({0: free, 1: free}, {0: free}),
                optimize=False,  # it would take the floor under the filterbank's logarithm for 0, and drop it
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        raise CannotExport(f"torch cannot put it into ONNX: {cause(error.__cause__ or error)}") from error
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()  # stack traces, with this machine's paths
    with TemporaryDirectory(prefix=".", dir=out) as scratch:  # a model of over 2 GB has a second file
        program.save(Path(scratch, "model.onnx"))
        for path in Path(scratch).iterdir():
            path.replace(out / path.name)
    write_text(out / "tokens.txt", "".join(f"{tokenizer.name(token)} {token}\n" for token in range(tokenizer.size)))
