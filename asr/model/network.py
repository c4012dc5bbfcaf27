"""What every network has, whatever reads its encoder."""

from torch import Tensor, nn

from asr.audio.filterbank import Filterbank
from asr.model.config import ModelConfig
from asr.model.encoder import Encoder
from asr.model.memory import Memory
from asr.model.transducer import CtcHead, FrameHead


class Network(nn.Module):
    config: ModelConfig
    filterbank: Filterbank
    encoder: Encoder
    max_tokens = 2**20  # with the prompt

    @property
    def has_ctc(self) -> bool:
        """If so, each token of a text needs a frame."""
        raise NotImplementedError

    def ctc_scores(self, encoded: Tensor) -> Tensor:
        """Log-probabilities [B, T, V] in fp32, from the encoder's output."""
        raise NotImplementedError

    def encode(self, samples: Tensor, lengths: Tensor) -> Memory:
        """Zero-padded samples [B, N] at 16 kHz, and their lengths [B]."""
        return self.encoder(*self.filterbank(samples, lengths))

    def encoded_frames(self, samples: int) -> int:
        return -(-self.filterbank.frames(samples) // self.encoder.stem.stride)


class FrameNetwork(Network):
    """With a head that reads the frames in order, in place of a decoder."""

    head: FrameHead

    @property
    def has_ctc(self) -> bool:
        return isinstance(self.head, CtcHead)

    def ctc_scores(self, encoded: Tensor) -> Tensor:
        return self.head.project(encoded)
