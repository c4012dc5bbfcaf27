"""A loaded model, as the rest of the program sees it, whatever its family."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

from asr.audio import SAMPLE_RATE
from asr.audio.windows import Window
from asr.backends.base import Backend
from asr.backends.kernels import Kernels
from asr.data.batch import on_device
from asr.errors import CannotExport
from asr.families.base.live import LiveSearch
from asr.judge.decoded import LanguageGuess
from asr.judge.verdict import Check
from asr.model.conformer import tabulate_relative_keys
from asr.model.memory import Memory
from asr.search.hotwords import HotwordScorer, lengthening_tokens
from asr.search.language_model import LanguageModelScorer, word_pieces
from asr.search.scorers import Scorer
from asr.search.timed import TimedHypothesis
from asr.text.ngram import NgramModel
from asr.text.tokenizer import Tokenizer
from asr.text.trie import Trie

_BUCKET_SAMPLES = 2 * SAMPLE_RATE
_SPARE_TOKENS = 16  # so that a very short clip can still hold a long word


@dataclass(frozen=True)
class Capabilities:
    """What a model can do for a user. Its languages are its tokenizer's."""

    translates: bool = False
    takes_prompt: bool = False  # earlier text, whose style and spellings it then follows
    takes_hotwords: bool = False  # and a language model: its search uses `biasing_scorers`
    takes_temperature: bool = False
    continues_prefix: bool = False  # it can be given the start of a window's text; otherwise a stream decodes it again
    fine_tunes: bool = False  # its module is a `Network`, and it can be saved


@dataclass(frozen=True)
class SearchOptions:
    beam_size: int
    temperature: float = 0.0  # above 0, sample
    hotwords: Trie | None = None
    translates: bool = False  # so the words need not come in the order of the audio
    may_be_empty: bool = False  # the prompt may already hold all the text
    language_model: NgramModel | None = None
    lm_weight: float = 0.0
    n_best: int = 0  # how many others each best hypothesis is to come with, at most

    @property
    def is_biased(self) -> bool:
        return bool(self.hotwords or self.language_model)


@dataclass
class Encoded:
    """A batch of windows after the encoder."""

    windows: Sequence[Window]
    memory: Memory
    state: Any = None  # whatever the family keeps from detecting languages to the search


class SpeechModel(ABC):
    """It keeps nothing from one call to the next, so threads can share it."""

    name = ""  # as the user gave it, or its folder's; a segment names its model by this
    module: nn.Module
    tokenizer: Tokenizer
    vocabulary: int  # tokens that it scores
    capabilities: Capabilities
    checks: Mapping[str, Check] = {}  # for its own faults; they run before those of `judge/checks.py`
    is_verbatim = False  # its text is never tidied, since it writes as its user taught it to
    backend: Backend  # once it is prepared
    beam_size: int  # its default
    biased_beam_size = 1  # and its least by default with hotwords or a language model, which need a beam to win
    lm_weight = 0.1  # a language model's by default; the better a model knows the language, the less that should count
    max_seconds: float  # of a window
    description: Mapping[str, Any]  # as JSON: its `model_type`, and whatever else its family's `build` takes
    frame_seconds: float  # of an encoder frame
    pads_every_window = False  # to `max_seconds`, even without `full_window`
    fits_fp16 = False  # it was trained in fp16, so none of its activations is too large for that
    attention_lead = 0.0  # seconds by which its attention, if it has any, reaches a word before it is spoken
    max_tokens_per_second = 30  # scripts that are spelled byte by byte come close to this
    weight_files: Sequence[Path] = ()  # if it is never changed after loading, so that a back end may keep a packed copy

    def prepare(self, backend: Backend, kernels: Kernels) -> None:
        """For inference on that back end. It can then no longer be trained or saved."""
        backend.prepare_inference(self.module, kernels, self.weight_files)
        self.backend = backend
        tabulate_relative_keys(self.module, round(self.max_seconds / self.frame_seconds))

    def encode(
        self,
        windows: Sequence[Window],
        full_window: bool = False,
        started: Mapping[int, Future[Memory]] | None = None,
    ) -> Encoded:
        """`full_window` turns off the family's shortcuts. `started` has parts by their first window's place."""
        size, started = self.backend.encoder_batch, started or {}
        firsts = range(0, len(windows), size)
        rest = [windows[first : first + size] for first in firsts if first not in started]
        encoded = iter(self.backend.map(partial(self.encode_part, full_window=full_window), rest))
        parts = [started[first].result() if first in started else next(encoded) for first in firsts]
        return Encoded(windows, parts[0] if len(parts) == 1 else type(parts[0]).join(parts))

    def encode_part(self, windows: Sequence[Window], full_window: bool) -> Memory:
        """As many as the back end's encoder takes at once."""
        samples = pad_sequence([torch.from_numpy(window.samples) for window in windows], batch_first=True)
        if self.backend.pads_to_buckets:
            spare = min(-samples.shape[1] % _BUCKET_SAMPLES, round(self.max_seconds * SAMPLE_RATE) - samples.shape[1])
            samples = functional.pad(samples, (0, max(spare, 0)))
        lengths = on_device([len(window.samples) for window in windows], self.backend.device)
        return self.encode_samples(on_device(samples, self.backend.device), lengths, full_window)

    def is_padded(self, clips: int) -> bool:
        """Whether `encode_samples` may get padding with so many."""
        return clips > 1 or self.backend.pads_to_buckets

    @abstractmethod
    def encode_samples(self, samples: Tensor, lengths: Tensor, full_window: bool) -> Memory:
        """Zero-padded samples [B, N] at 16 kHz, and their lengths [B]."""

    def detect_language(self, encoded: Encoded, find_changes: bool) -> list[LanguageGuess]:
        """For each window. A model that can be told its `languages` needs a probability for each of them."""
        return [LanguageGuess() for _ in encoded.windows]

    @abstractmethod
    def search(self, encoded: Encoded, prompts: Sequence[list[int]], options: SearchOptions) -> list[TimedHypothesis]:
        """The best text for each window. The prompts are the tokenizer's, and have one length."""

    @abstractmethod
    def force_align(self, encoded: Encoded, prompt: list[int], tokens: list[int]) -> TimedHypothesis:
        """The hypothesis that has just these tokens, for a single window."""

    def live_search(self, options: SearchOptions) -> LiveSearch | None:
        """For one stream. Without it, each step decodes the stream's last seconds again."""
        return None

    def biasing_scorers(self, options: SearchOptions) -> list[Scorer]:
        scorers = list[Scorer]()
        if options.hotwords:
            scorers.append(HotwordScorer(options.hotwords, self._lengthens_word))
        if options.language_model:
            fusion = options.language_model, options.lm_weight, self._word_pieces, self.tokenizer.stop
            scorers.append(LanguageModelScorer(*fusion))
        return scorers

    def token_limit(self, window: Window, prompt_length: int) -> int:
        return _SPARE_TOKENS + int(self.max_tokens_per_second * window.seconds)

    def window_bytes(self, beam_size: int) -> int:
        """About the most that its longest window takes on a GPU while it is decoded, from which batches are sized."""
        return 64 << 20

    def fixed_parameters(self) -> Iterable[nn.Parameter]:
        """Those that fine-tuning must leave alone, beside its frontend's."""
        return ()

    def training_shortcuts(self) -> dict[str, Any]:
        """As JSON: whatever its encoder leaves out in training. A run stores it, since defaults may change."""
        return {}

    def restore_training_shortcuts(self, stored: Mapping[str, Any]) -> None:  # noqa: B027
        """For a run that resumes. It is empty for one of the first releases."""

    def save(self, out: Path) -> None:
        """As a folder that its family loads. Fine-tuning ends with this."""
        self.export(out)

    def export(self, out: Path) -> None:
        """Writes its present weights and `beam_size` in its publisher's layout."""
        raise CannotExport("no published layout holds this kind of model")

    def export_onnx(self, out: Path) -> None:
        raise CannotExport("only a model that was trained here goes into ONNX; use --format hf")

    @cached_property
    def _lengthens_word(self) -> Tensor:
        return lengthening_tokens(self.tokenizer, self.vocabulary)

    @cached_property
    def _word_pieces(self) -> Tensor:
        return word_pieces(self.tokenizer, self.vocabulary)
