"""Parakeet as a `SpeechModel`."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from asr.align.forced import ctc_forced_align
from asr.align.transducer import transducer_forced_align
from asr.audio.filterbank import FRAME_RATE
from asr.audio.windows import Window
from asr.data.batch import on_device
from asr.errors import AsrError, UsageError
from asr.families.base.model import Capabilities, Encoded, SearchOptions, SpeechModel
from asr.families.base.weights import assemble, read_weights, weight_files
from asr.families.parakeet.checkpoint import Parakeet, key_map, our_weights
from asr.families.parakeet.checks import CHECKS
from asr.families.parakeet.export import save_checkpoint
from asr.families.parakeet.live import ParakeetLive
from asr.families.parakeet.pauses import ShortenedMemory, frames_to_keep
from asr.families.parakeet.tokenizer import ParakeetTokenizer
from asr.files import read_json
from asr.model.memory import Memory
from asr.model.transducer import Transducer
from asr.search.timed import TimedHypothesis
from asr.search.transducer import FramePath, TransducerSearch
from asr.text.identify import start_loading


class ParakeetModel(SpeechModel):
    module: Parakeet
    tokenizer: ParakeetTokenizer
    capabilities, checks = Capabilities(takes_hotwords=True, fine_tunes=True), CHECKS
    beam_size, biased_beam_size, max_seconds = 1, 5, 30.0

    def __init__(self, folder: Path, module: Parakeet, tokenizer: ParakeetTokenizer) -> None:
        self._folder, self.module, self.tokenizer, self.weight_files = folder, module, tokenizer, weight_files(folder)
        self.description, self.vocabulary = module.settings, module.config.vocabulary
        self.frame_seconds = module.encoder.stem.stride / FRAME_RATE
        if tokenizer.scripts:
            start_loading(tuple(tokenizer.scripts))

    @classmethod
    def load(cls, folder: Path) -> "ParakeetModel":
        settings = read_json(folder / "config.json")
        try:
            module = assemble(lambda: Parakeet(settings), partial(our_weights, read_weights(folder)), folder)
        except (KeyError, TypeError, AttributeError) as error:
            raise AsrError(f"{folder}: not a complete Parakeet checkpoint: it lacks {error}") from error
        except UsageError as error:
            raise AsrError(f"{folder}: its config cannot be used: {error}") from error
        return cls(folder, module, ParakeetTokenizer(folder, module.head.blank))

    def encode_part(self, windows: Sequence[Window], full_window: bool) -> Memory:
        """Only the multilingual transducer was measured with short pauses, and they give each clip its own length."""
        is_measured = self.tokenizer.scripts and isinstance(self.module.head, Transducer)
        if full_window or self.backend.encoder_batch > 1 or not is_measured:
            return super().encode_part(windows, full_window)
        (window,), stride = windows, self.module.encoder.stem.stride
        samples = on_device(torch.from_numpy(window.samples)[None], self.backend.device)
        features, _ = self.module.filterbank(samples, on_device([len(window.samples)], self.backend.device))
        places = frames_to_keep(window, -(-features.shape[2] // stride), self.frame_seconds)
        kept = (places[:, None] * stride + np.arange(stride)).flatten()
        features = features[..., torch.from_numpy(kept[kept < features.shape[2]])]
        memory = self._encode(features, on_device([features.shape[2]], self.backend.device))
        return ShortenedMemory(**vars(memory), places=[places.tolist()])

    def encode_samples(self, samples: Tensor, lengths: Tensor, full_window: bool) -> Memory:
        return self._encode(*self.module.filterbank(samples, lengths))

    def search(self, encoded: Encoded, prompts: Sequence[list[int]], options: SearchOptions) -> list[TimedHypothesis]:
        search = TransducerSearch(self.module.head, encoded.memory, options.beam_size, self.biasing_scorers(options))
        return [self._timed(path, encoded.memory, clip) for clip, path in enumerate(search.run(options.n_best))]

    def live_search(self, options: SearchOptions) -> ParakeetLive:
        return ParakeetLive(self, options)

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

    def fixed_parameters(self) -> Iterable[nn.Parameter]:
        """The biases that its checkpoint has no place for."""
        stored, names = read_weights(self._folder), key_map(self.module)
        return [each for name, each in self.module.named_parameters() if names[name] not in stored]

    def export(self, out: Path) -> None:
        save_checkpoint(out, self._folder, self.module)

    def _encode(self, features: Tensor, frames: Tensor) -> Memory:
        """Its output is the head's projection of the encoder's."""
        encoder = self.module.encoder
        memory = encoder.run_layers(encoder.stem(features, frames, len(features) > 1))
        return replace(memory, output=self.module.head.project(memory.output))

    def _timed(self, path: FramePath, memory: Memory, clip: int = 0) -> TimedHypothesis:
        frames = [memory.places[clip][it] for it in path.frames] if isinstance(memory, ShortenedMemory) else path.frames
        timed = TimedHypothesis.at_frames(path.tokens, path.scores, frames, self.tokenizer, self.frame_seconds)
        return replace(timed, n_best=path.n_best)
