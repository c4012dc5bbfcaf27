"""Whisper as a `SpeechModel`."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from torch import Tensor

from asr.backends.base import Backend
from asr.backends.kernels import Kernels
from asr.errors import AsrError, UsageError
from asr.families.base.encoder_decoder import EncoderDecoderModel
from asr.families.base.model import Capabilities, Encoded
from asr.families.base.weights import assemble, read_weights
from asr.families.whisper.calibration import measure_attention_lead
from asr.families.whisper.checkpoint import (
    OWN_KEY,
    OWN_VERSION,
    Settings,
    build_transformer,
    is_tied,
    model_config,
    our_weights,
    read_settings,
    stored_thinning,
)
from asr.families.whisper.export import save_checkpoint
from asr.families.whisper.language import detect_language
from asr.families.whisper.merging import merge_frames
from asr.families.whisper.shortcuts import Shortcuts, shortcuts_for
from asr.families.whisper.subsampling import WhisperSubsampling
from asr.families.whisper.tokenizer import WhisperTokenizer
from asr.judge.decoded import LanguageGuess
from asr.judge.repeats import repeated_word
from asr.model.memory import Memory
from asr.model.transformer import Transformer
from asr.schema import Count, Natural, parse

_BEAM_SIZE = 5  # its authors' default


@dataclass(frozen=True)
class _Decoding:
    beam_size: Count
    alignment_heads: tuple[tuple[Natural, Natural], ...]


class WhisperModel(EncoderDecoderModel):
    tokenizer: WhisperTokenizer
    checks, prunes_beam, fits_fp16 = {"repeated word": repeated_word}, True, True

    def __init__(
        self,
        folder: Path,
        settings: Settings,
        module: Transformer,
        tokenizer: WhisperTokenizer,
        decoding: _Decoding,
        shortcuts: Shortcuts,
    ) -> None:
        super().__init__(module, tokenizer, decoding.alignment_heads)
        assert isinstance(module.encoder.stem, WhisperSubsampling)
        self._folder, self._subsampling = folder, module.encoder.stem
        self.beam_size, self.max_seconds = decoding.beam_size, self._subsampling.max_seconds
        self.description = {**settings, OWN_KEY: {"version": OWN_VERSION, "beam_size": decoding.beam_size}}
        self.use_shortcuts(shortcuts)
        layers = [layer for layer, _ in decoding.alignment_heads]
        # Turbo and its like lost most of their decoder, and were then trained on transcribed speech alone.
        self._is_pruned = module.config.encoder.layers >= 4 * module.config.decoder.layers
        # A distilled checkpoint often lists the heads of its deeper teacher, which say nothing about its own.
        self.attention_follows_audio = bool(layers) and max(layers) < module.config.decoder.layers
        self.capabilities = Capabilities(
            translates=bool(tokenizer.languages) and not self._is_pruned,
            takes_prompt=True,
            takes_hotwords=True,
            takes_temperature=True,
            continues_prefix=True,
            fine_tunes=True,
        )

    @classmethod
    def load(cls, folder: Path) -> "WhisperModel":
        settings = read_settings(folder)
        try:
            stored = read_weights(folder)
            settings = {**settings, "tie_word_embeddings": is_tied(stored)}
            config, tokenizer = model_config(settings), WhisperTokenizer(folder, settings)
            weights = our_weights(stored, config)
            del stored  # or the parts that were stacked would stay mapped
            shortcuts = shortcuts_for(weights, settings.get(OWN_KEY))
            beam_size = (settings.get(OWN_KEY) or {}).get("beam_size", _BEAM_SIZE)
            decoding = {"beam_size": beam_size, "alignment_heads": settings.get("alignment_heads", ())}
            module = assemble(lambda: build_transformer(settings), weights, folder)
            return cls(folder, settings, module, tokenizer, parse(_Decoding, decoding), shortcuts)
        except KeyError as error:
            raise AsrError(f"{folder}: not a complete Whisper checkpoint: it lacks {error}") from error
        except UsageError as error:
            raise AsrError(f"{folder}: its config cannot be used: {error}") from error

    def use_shortcuts(self, shortcuts: Shortcuts) -> None:
        self._subsampling.set_thinning(shortcuts.thinning)
        self.shortcuts, self.pads_every_window = shortcuts, shortcuts.thinning is None
        self.description[OWN_KEY].update(self.training_shortcuts())

    def training_shortcuts(self) -> dict[str, Any]:
        return {"thinning": self.shortcuts.thinning and asdict(self.shortcuts.thinning)}

    def restore_training_shortcuts(self, stored: Mapping[str, Any]) -> None:
        self.use_shortcuts(Shortcuts(stored_thinning(stored)))

    def prepare(self, backend: Backend, kernels: Kernels) -> None:
        super().prepare(backend, kernels)
        self.attention_lead = measure_attention_lead(self)

    def encode_samples(self, samples: Tensor, lengths: Tensor, full_window: bool) -> Memory:
        encoder = self.module.encoder
        memory = self._subsampling(*self.module.filterbank(samples, lengths), full_window=full_window)
        if full_window or self.backend.encoder_batch > 1:  # merging gives each clip a length of its own
            return encoder.run_layers(memory)
        shares = {round(depth * len(encoder.blocks)): share for depth, share in self.shortcuts.merges}
        return encoder.run_layers(memory, lambda depth, x: merge_frames(x, shares[depth]) if depth in shares else x)

    def detect_language(self, encoded: Encoded, find_changes: bool) -> list[LanguageGuess]:
        state = self.decoder_state(encoded)
        guesses = detect_language(self.module.decoder, self.tokenizer, state, encoded.windows, find_changes)
        return [replace(guess, no_speech=None) for guess in guesses] if self._is_pruned else guesses

    def export(self, out: Path) -> None:
        own = self.description[OWN_KEY] | {"beam_size": self.beam_size}
        save_checkpoint(out, self._folder, self.module.state_dict(), own)
