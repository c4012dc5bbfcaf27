"""Search, forced alignment and times for any family whose head reads the frames in order: CTC, or a transducer."""

from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor

from asr.align.forced import ctc_forced_align
from asr.align.transducer import transducer_forced_align
from asr.audio.windows import Window
from asr.data.batch import on_device
from asr.families.base.model import Encoded, SearchOptions, SpeechModel
from asr.model.memory import Memory
from asr.model.network import FrameNetwork
from asr.model.transducer import Transducer
from asr.search.timed import TimedHypothesis
from asr.search.transducer import FramePath, TransducerSearch


class FrameModel(SpeechModel):
    """Its tokenizer's stop token is the blank."""

    module: FrameNetwork
    biased_beam_size = 5

    def encode_samples(self, samples: Tensor, lengths: Tensor, full_window: bool) -> Memory:
        return self._encode(*self.module.filterbank(samples, lengths))

    def search(self, encoded: Encoded, prompts: Sequence[list[int]], options: SearchOptions) -> list[TimedHypothesis]:
        search = TransducerSearch(self.module.head, encoded.memory, options.beam_size, self.biasing_scorers(options))
        return [self._timed(path, encoded.memory, clip) for clip, path in enumerate(search.run(options.n_best))]

    def force_align(self, encoded: Encoded, prompt: list[int], tokens: list[int]) -> TimedHypothesis:
        head, memory, count = self.module.head, encoded.memory, int(encoded.memory.frames[0])
        frames, text = memory.output[0, :count], on_device(torch.tensor(tokens, dtype=torch.long), self.backend.device)
        if isinstance(head, Transducer):
            path = transducer_forced_align(head, frames, text)
            return self._timed(FramePath(tokens, [score for score, _ in path], [frame for _, frame in path]), memory)
        starts = ctc_forced_align(frames[None], memory.frames, text[None], text.new_tensor([len(text)]), head.blank)[0]
        return self._timed(FramePath(tokens, frames[starts, text].tolist(), starts.tolist()), memory)

    def token_limit(self, window: Window, prompt_length: int) -> int:
        if isinstance(self.module.head, Transducer):
            return super().token_limit(window, prompt_length)
        return int(window.seconds / self.frame_seconds)  # CTC gives each token a frame

    def window_bytes(self, beam_size: int) -> int:
        """Its frames twice, since they are joined, and a few sets of scores."""
        config, frames = self.module.config, self.max_seconds / self.frame_seconds
        return int(4 * (2 * frames * config.width + 4 * beam_size * config.vocabulary))

    def _encode(self, features: Tensor, frames: Tensor) -> Memory:
        """Its output is the head's projection of the encoder's."""
        encoder = self.module.encoder
        memory = encoder.run_layers(encoder.stem(features, frames, self.is_padded(len(features))))
        return replace(memory, output=self.module.head.project(memory.output))

    def _timed(self, path: FramePath, memory: Memory, clip: int = 0) -> TimedHypothesis:
        timed = TimedHypothesis.at_frames(path.tokens, path.scores, path.frames, self.tokenizer, self.frame_seconds)
        return replace(timed, n_best=path.n_best)
