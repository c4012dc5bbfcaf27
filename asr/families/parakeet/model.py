"""Parakeet as a `SpeechModel`."""

from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import nn

from asr.audio.filterbank import FRAME_RATE
from asr.audio.windows import Window
from asr.data.batch import on_device
from asr.errors import AsrError, UsageError
from asr.families.base.frames import FrameModel
from asr.families.base.model import Capabilities, SearchOptions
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
from asr.search.transducer import FramePath
from asr.text.identify import start_loading


class ParakeetModel(FrameModel):
    module: Parakeet
    tokenizer: ParakeetTokenizer
    capabilities, checks = Capabilities(takes_hotwords=True, fine_tunes=True), CHECKS
    beam_size, max_seconds = 1, 30.0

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

    def live_search(self, options: SearchOptions) -> ParakeetLive:
        return ParakeetLive(self, options)

    def fixed_parameters(self) -> Iterable[nn.Parameter]:
        """The biases that its checkpoint has no place for."""
        stored, names = read_weights(self._folder), key_map(self.module)
        return [each for name, each in self.module.named_parameters() if names[name] not in stored]

    def export(self, out: Path) -> None:
        save_checkpoint(out, self._folder, self.module)

    def _timed(self, path: FramePath, memory: Memory, clip: int = 0) -> TimedHypothesis:
        if isinstance(memory, ShortenedMemory):
            path = path._replace(frames=[memory.places[clip][frame] for frame in path.frames])
        return super()._timed(path, memory, clip)
