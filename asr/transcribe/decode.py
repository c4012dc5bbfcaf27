"""The decode stage: a model with one request's options turns windows into timed tokens."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import torch

from asr.align.words import group_words
from asr.audio.windows import Window
from asr.backends.base import naming_out_of_memory
from asr.errors import UsageError
from asr.families.base.model import Encoded, SearchOptions, SpeechModel
from asr.judge.decoded import Decoded, LanguageGuess
from asr.judge.verdict import PLAIN, Way
from asr.search.timed import TimedHypothesis
from asr.text.languages import LANGUAGE_NAMES
from asr.text.ngram_files import load_language_model
from asr.text.trie import Trie
from asr.transcribe.language import LanguageTracker, asked_languages
from asr.transcribe.options import Options
from asr.transcribe.style import Style

_OUT_OF_MEMORY = "out of memory on a single window; lower --beam-size, or choose a smaller --model"

Encode = Callable[[SpeechModel, Sequence[Window], bool], Encoded]  # as `SpeechModel.encode`


@dataclass(frozen=True)
class Attempt:
    window: Window
    languages: LanguageTracker  # its recording's
    model: SpeechModel  # the one to try first
    heard: LanguageGuess | None = None  # what another model made of just this audio, if one was asked
    way: Way = PLAIN
    # For a retry:
    used: Collection[str] = ()  # the names of the ways that are not to be tried
    splits: int = 0  # that led to this window
    language: str | None = None  # that was found to be spoken
    # For a stream:
    context: str = ""  # the text before the window
    prefix: Sequence[int] = ()  # the tokens of its settled part; only what follows them is returned
    found: TimedHypothesis | None = None  # what the model's live search made of the window, in place of a search here
    can_wait: bool = False  # the next step decodes the same speech anyway, so little is retried now


class WindowDecoder:
    def __init__(self, model: SpeechModel, options: Options, is_stream: bool = False) -> None:
        """Refuses what the model cannot do."""
        self._model, self._tokenizer, self._options, self._is_stream = model, model.tokenizer, options, is_stream
        self.language, self._possible = asked_languages(options, self._tokenizer.check_language)
        _refuse_unable(model, options)
        self.search, self.style = _search_options(model, options, is_stream), Style(model, options)
        self._searches_twice = bool(options.hotwords) and self._tokenizer.can_write("A, a.")

    @torch.inference_mode()
    @naming_out_of_memory(_OUT_OF_MEMORY)
    def decode(self, attempts: Sequence[Attempt], encode: Encode | None = None) -> list[tuple[Attempt, Decoded]]:
        """As one batch, in order. Each attempt comes back with the languages that were known by then."""
        model, is_asked, windows = self._model, self.language is not None, [each.window for each in attempts]
        if found := attempts[0].found:  # a stream has one attempt at a time
            (attempt,) = attempts
            return [
                (attempt, Decoded(attempt.window, found, self._tokenizer, self.language, is_language_known=is_asked))
            ]
        encoded = (partial(encode, model) if encode else model.encode)(windows, self._options.full_window)
        with model.backend.pacing():
            guesses = model.detect_language(encoded, find_changes=not (is_asked or self._is_stream))
            guesses = [_helped(guess, it.heard) for guess, it in zip(guesses, attempts, strict=True)]
            languages, snapshots = [], []
            for it, guess in zip(attempts, guesses, strict=True):
                languages.append(self.language or it.language or it.languages.choose(guess, it.window, self._possible))
                # A retry must not learn from later windows, since it depends on the batch which of them came first.
                snapshots.append(replace(it, languages=it.languages.copy()))
            prompts = [
                [*self._prompt(code, it.context), *it.prefix] for code, it in zip(languages, snapshots, strict=True)
            ]
            hypotheses = model.search(encoded, prompts, self.search)
            results = [
                Decoded(window, found, self._tokenizer, code, guess, is_asked)
                for window, found, code, guess in zip(windows, hypotheses, languages, guesses, strict=True)
            ]
            return list(zip(snapshots, self._with_unbiased(results, encoded, prompts), strict=True))

    @torch.inference_mode()
    @naming_out_of_memory(_OUT_OF_MEMORY)
    def force_align(self, window: Window, tokens: list[int], language: str | None) -> Decoded | None:
        """None if so much text cannot have been said in the window."""
        prompt = self._prompt(language, "")
        if len(tokens) > self._model.token_limit(window, len(prompt)):
            return None
        encoded = self._model.encode([window], self._options.full_window)
        with self._model.backend.pacing():
            return Decoded(window, self._model.force_align(encoded, prompt, tokens), self._tokenizer, language)

    def _with_unbiased(self, results: list[Decoded], encoded: Encoded, prompts: Sequence[list[int]]) -> list[Decoded]:
        """A hotword's bonus favours the hypothesis that reaches it soonest, which is the one without the comma."""
        has_hotword = [self._searches_twice and self.style.respeller.has_hotword(each.text) for each in results]
        if not any(has_hotword):
            return results
        search = replace(self.search, hotwords=None, n_best=0)
        search = replace(search, beam_size=_beam_size(self._model, self._options, search.is_biased))
        texts = ([*map(self._tokenizer.piece, each.tokens)] for each in self._model.search(encoded, prompts, search))
        return [
            replace(result, unbiased=[word.text for word in group_words(pieces)]) if is_needed else result
            for result, pieces, is_needed in zip(results, texts, has_hotword, strict=True)
        ]

    def _prompt(self, language: str | None, context: str) -> list[int]:
        context = f"{self._options.initial_prompt or ''}{context if self._model.capabilities.takes_prompt else ''}"
        return self._tokenizer.prompt(language, self._options.task, context)


@torch.inference_mode()
@naming_out_of_memory(_OUT_OF_MEMORY)
def identify(model: SpeechModel, window: Window, find_changes: bool) -> LanguageGuess:
    """The language of the audio, without decoding it."""
    encoded = model.encode([window])
    with model.backend.pacing():
        return model.detect_language(encoded, find_changes)[0]


def _helped(own: LanguageGuess, heard: LanguageGuess | None) -> LanguageGuess:
    """Some models cannot tell that a sound is no speech."""
    return replace(own, no_speech=heard.no_speech) if heard and own.no_speech is None else own


def _refuse_unable(model: SpeechModel, options: Options) -> None:
    can = model.capabilities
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


def _search_options(model: SpeechModel, options: Options, is_stream: bool) -> SearchOptions:
    lm_weight = model.lm_weight if options.lm_weight is None else options.lm_weight
    language_model = load_language_model(Path(options.lm)) if options.lm is not None and lm_weight else None
    n_best = 2 * ((options.n_best or 1) - 1)  # twice as many as are wanted, since some spell one text in two ways
    return SearchOptions(
        max(n_best + 1, _beam_size(model, options, bool(options.hotwords or language_model))),
        options.temperature,
        Trie.of_phrases(options.hotwords, model.tokenizer) if options.hotwords else None,
        translates=options.task == "translate",
        may_be_empty=is_stream,
        language_model=language_model,
        lm_weight=lm_weight,
        n_best=n_best,
    )


def _beam_size(model: SpeechModel, options: Options, is_biased: bool) -> int:
    return options.beam_size or max(model.beam_size, model.biased_beam_size if is_biased else 1)
