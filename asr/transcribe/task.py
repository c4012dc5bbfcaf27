"""A model with one request's options: it decodes batches of windows, or aligns a given text."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from math import ceil
from pathlib import Path

import numpy as np
import torch

from asr.align.words import group_words
from asr.audio import SAMPLE_RATE, Samples
from asr.audio.windows import Window
from asr.backends.base import naming_out_of_memory
from asr.errors import UsageError
from asr.families.base.model import Encoded, LanguageGuess, SearchOptions, SpeechModel
from asr.search.state import Hypothesis
from asr.text.languages import LANGUAGE_NAMES
from asr.text.ngram_files import load_language_model
from asr.text.trie import Trie
from asr.transcribe.language import LanguageTracker, among
from asr.transcribe.lookahead import Lookahead
from asr.transcribe.options import Options
from asr.transcribe.respelling import Respeller
from asr.transcribe.result import DecodingResult

_OUT_OF_MEMORY = "out of memory on a single window; lower --beam-size, or choose a smaller --model"


class DecodingTask:
    def __init__(self, model: SpeechModel, options: Options, on_step: Callable[[], None] = lambda: None) -> None:
        """Refuses what the model cannot do. `on_step` is called between small pieces of work, and may wait or raise."""
        self._model, self._tokenizer, self._options, self._on_step = model, model.tokenizer, options, on_step
        self.lookahead = Lookahead(model, options.full_window)
        self._possible = {model.tokenizer.check_language(each) for each in options.languages} - {None}
        unstated = None if not self._possible else options.languages[0] if len(self._possible) == 1 else "auto"
        self.language = model.tokenizer.check_language(options.language or unstated)  # None if it is to be detected
        self.respeller, self.writes_marks = Respeller(options, model.tokenizer), model.tokenizer.can_write("A, a.")
        can, is_in_order = model.capabilities, options.task == "transcribe"
        if options.task == "translate" and not can.translates:
            only = LANGUAGE_NAMES.get(model.tokenizer.language or "")
            reason = f"knows only {only}" if only else "was trained to transcribe alone"
            raise UsageError(f"this model {reason}, so it cannot translate")
        for what, is_asked, is_able in (
            ("an initial prompt", (options.initial_prompt or "").strip(), can.takes_prompt),
            ("hotwords", options.hotwords, can.takes_hotwords),
            ("a language model", options.lm, can.takes_hotwords),
            ("a temperature", options.temperature, can.takes_temperature),
        ):
            if is_asked and not is_able:
                raise UsageError(f"this model cannot take {what}")
        lm_weight = model.lm_weight if options.lm_weight is None else options.lm_weight
        language_model = load_language_model(Path(options.lm)) if options.lm is not None and lm_weight else None
        # Twice as many as are wanted, since some spell one text with different tokens.
        is_biased, rivals = bool(options.hotwords or language_model), 2 * ((options.n_best or 1) - 1)
        beam_size = options.beam_size or max(model.beam_size, model.biased_beam_size if is_biased else 1)
        self.beam_size = max(beam_size, rivals + 1)
        self._search = SearchOptions(
            self.beam_size,
            options.temperature,
            Trie.of_phrases(options.hotwords, model.tokenizer) if options.hotwords else None,
            # A hotword or a language model's word earns its place late, and a translation settles late.
            prune=can.prunes_beam and is_in_order and not (is_biased or rivals),
            guard=can.attention_follows_audio and is_in_order,
            language=self.language,
            language_model=language_model,
            lm_weight=lm_weight,
            rivals=rivals,
        )

    def decode(self, windows: Sequence[Window], languages: Sequence[LanguageTracker]) -> list[DecodingResult]:
        """`languages` has the tracker of each window's recording."""
        return self._decode(windows, languages, self._prompt, self._search, self._options.full_window)

    def decode_greedily(self, window: Window, languages: LanguageTracker) -> DecodingResult:
        """With none of the encoder's shortcuts."""
        return self._decode([window], [languages], self._prompt, replace(self._search, beam_size=1), True)[0]

    def decode_between(
        self, before: Samples, window: Window, after: Samples, languages: LanguageTracker
    ) -> DecodingResult:
        """The encoder hears the audio around the window too, and the search only the window's frames."""
        size = round(self._model.frame_seconds * SAMPLE_RATE)
        first, count = len(before) // size, ceil(len(window.samples) / size)
        heard = replace(window, samples=np.concatenate([before[: first * size], window.samples, after]))

        def cropped(encoded: Encoded) -> Encoded:
            return replace(encoded, windows=[window], memory=encoded.memory.part(0, first, first + count))

        return self._decode([heard], [languages], self._prompt, self._search, True, crop=cropped)[0]

    def decode_with_prefix(
        self, window: Window, languages: LanguageTracker, context: str, prefix: list[int]
    ) -> DecodingResult:
        """The rest of a window whose text begins with `prefix`, and came after `context`. It may be nothing."""
        options, can = self._options, self._model.capabilities
        search = replace(self._search, may_be_empty=True)

        def prompt(language: str | None) -> list[int]:
            return [*self._prompt(language, context if can.takes_prompt else ""), *prefix]

        return self._decode([window], [languages], prompt, search, options.full_window, find_changes=False)[0]

    def fits(self, window: Window, tokens: list[int], language: str | None) -> bool:
        """Whether so much text could have been said in the window."""
        return len(tokens) <= self._model.token_limit(window, len(self._prompt(language)))

    @torch.inference_mode()
    @naming_out_of_memory(_OUT_OF_MEMORY)
    def force_align(self, window: Window, tokens: list[int], language: str | None) -> DecodingResult:
        with self._encoded([window], self._options.full_window) as encoded:
            hypothesis = self._model.force_align(encoded, self._prompt(language), tokens)
            return self._results(encoded, [hypothesis], [language], [LanguageGuess()])[0]

    def _prompt(self, language: str | None, context: str = "") -> list[int]:
        return self._tokenizer.prompt(language, self._options.task, f"{self._options.initial_prompt or ''}{context}")

    @torch.inference_mode()
    @naming_out_of_memory(_OUT_OF_MEMORY)
    def _decode(
        self,
        windows: Sequence[Window],
        trackers: Sequence[LanguageTracker],
        prompt: Callable[[str | None], list[int]],
        search: SearchOptions,
        full_window: bool,
        find_changes: bool = True,
        crop: Callable[[Encoded], Encoded] = lambda encoded: encoded,
    ) -> list[DecodingResult]:
        with self._encoded(windows, full_window) as whole:
            encoded = crop(whole)
            is_open = self.language is None and bool(self._tokenizer.languages)
            guesses = self._model.detect_language(encoded, find_changes and is_open)
            languages: list[str | None] = [self.language] * len(windows)
            if is_open:
                guesses = [among(guess, self._possible) for guess in guesses] if self._possible else guesses
                languages = list(map(LanguageTracker.choose, trackers, guesses, encoded.windows))
            hypotheses = self._model.search(encoded, list(map(prompt, languages)), search)
            results = self._results(encoded, hypotheses, languages, guesses)
            if not (self.writes_marks and any(self.respeller.has_hotword(each.text) for each in results)):
                return results
            # A bonus favours the hypothesis that reaches it soonest, which is the one without the comma.
            plain = self._model.search(encoded, list(map(prompt, languages)), self._without_hotwords(search))
            texts = ([word.text for word in group_words([*map(self._tokenizer.piece, it.tokens)])] for it in plain)
            return [replace(each, unbiased=text) for each, text in zip(results, texts, strict=True)]

    def _without_hotwords(self, search: SearchOptions) -> SearchOptions:
        model, has_lm = self._model, search.language_model is not None
        size = search.beam_size if has_lm or self._options.beam_size else min(search.beam_size, model.beam_size)
        prune = model.capabilities.prunes_beam and self._options.task == "transcribe" and not has_lm
        return replace(search, hotwords=None, beam_size=size, prune=prune, rivals=0)

    @contextmanager
    def _encoded(self, windows: Sequence[Window], full_window: bool) -> Iterator[Encoded]:
        def step() -> None:
            self._on_step()
            self.lookahead.advance()

        encoded = self._model.encode(windows, full_window, self._on_step, self.lookahead.take(windows))
        self.lookahead.advance()
        with self._model.backend.pacing(step) as on_step:
            yield replace(encoded, on_step=on_step)

    def _results(
        self,
        encoded: Encoded,
        hypotheses: Sequence[Hypothesis],
        languages: Sequence[str | None],
        guesses: Sequence[LanguageGuess],
    ) -> list[DecodingResult]:
        all_times = self._model.token_times(encoded, hypotheses)
        return [
            DecodingResult(
                window,
                hypothesis,
                list(map(self._tokenizer.piece, hypothesis.tokens)),
                times,
                language,
                temperature=self._search.temperature,
                is_guarded=self._search.guard,
                shows_skips=self._search.guard or self._model.capabilities.marks_each_token,
                no_speech=window.no_speech if guess.no_speech is None else guess.no_speech,
                language_change=guess.change,
                language_probabilities=guess.languages,
            )
            for window, hypothesis, times, language, guess in zip(
                encoded.windows, hypotheses, all_times, languages, guesses, strict=True
            )
        ]
