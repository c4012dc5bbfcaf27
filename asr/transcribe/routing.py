"""Which model decodes each window.

The most accurate model knows only some languages, cannot be told which is spoken, and may write another. So:

1. Under `auto`, a light model listens to a recording's opening. If that is surely a language that the main model
   lacks, the fallback model takes the windows, up to the first that is in one of the main model's.
2. After the main model has decoded a window, the spoken language is settled by the cheapest witness that leaves no
   doubt: the text, then the light model, then the fallback model.
   Doubtful words amid confident ones get the light model's ear too, and the window is split if they are foreign.
3. The judge compares the two, and a text in the wrong language is decoded again by the fallback model.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from asr.align.pauses import Span
from asr.audio.windows import CLEAR_SPEECH, Window
from asr.families.base.model import SpeechModel
from asr.families.model_set import ModelSet
from asr.judge.decoded import Decoded, LanguageGuess
from asr.judge.language import CONFIDENT, GARBLED, UNSURE_LANGUAGE, doubtful_stretch, is_foreign, written_languages
from asr.judge.verdict import OTHER_MODEL, PLAIN
from asr.transcribe.decode import Attempt, Encode, WindowDecoder, identify
from asr.transcribe.language import AMPLE_SPEECH, LIKELY, MIN_SPEECH, LanguageTracker, asked_languages
from asr.transcribe.options import Options

# The probability of all the main model's languages together. Accents take it down to 0.2, and seldom lower.
MIN_SHARE_TO_BEGIN, MIN_SHARE_TO_CHANGE = 0.03, 0.9
# A confident text multiplies the odds of its own language by this, and one at `GARBLED` says little.
TEXT_ODDS = 20.0
RARE_TEXT_ODDS = 4.0  # at least, unless the text is what the model falls back on: English, or sounds in another script
SHORT_ENGLISH_ODDS = 2.0  # a few words that name no language clearly are mostly English with an accent
FAINT_WORDS = 6  # so many words show speech where the VAD is unsure
MIN_STRETCH_SECONDS, CLEARLY = 1.0, 0.9  # of doubtful words amid confident ones; and their language's probability


class Router:
    """Serves one request."""

    def __init__(self, models: ModelSet, options: Options, is_stream: bool = False, is_live: bool = False) -> None:
        """Refuses what cannot be done, and loads the model that is needed first. What `is_live` must keep up."""
        self._models, self._is_stream, self._is_live = models, is_stream, is_live
        self.language, self._possible = asked_languages(options, models.check_language)
        self._is_helped = models.is_published or self.language is not None
        self._options, self._decoders = options, dict[SpeechModel, WindowDecoder]()
        self._fixed = models.named or self._settled_by(options)
        self.opening = self._fixed or models.needed("light")
        self.decoder(self.opening)
        if is_stream and self.opening.tokenizer.scripts:
            self._helper("light")  # now, since a listener cannot wait for it later

    def decoder(self, model: SpeechModel) -> WindowDecoder:
        if model not in self._decoders:  # one that picks its language may lack some that are to be chosen among
            options = replace(self._options, languages=()) if model.tokenizer.scripts else self._options
            self._decoders[model] = WindowDecoder(model, options, self._is_stream)
        return self._decoders[model]

    def first_attempt(self, window: Window, languages: LanguageTracker, last: SpeechModel | None) -> Attempt:
        """`last` is the model that took the recording's last window. Once the main model has one, it takes the rest."""
        if self._fixed or (last and last.tokenizer.scripts):
            return Attempt(window, languages, self._fixed or last or self.opening)
        heard = identify(self.opening, window, find_changes=True)
        weights = {code: it for code, it in heard.languages.items() if code in self._possible or not self._possible}
        known = sum(it for code, it in weights.items() if code in self._models.main_languages)
        is_known = known >= (MIN_SHARE_TO_CHANGE if last else MIN_SHARE_TO_BEGIN) * sum(weights.values())
        model = self._models.main if is_known else self._models.needed("fallback")
        return Attempt(window, languages, model, heard)

    def model_after(self, language: str | None) -> SpeechModel:
        """For a stream whose last words were in that language."""
        scripts = self.opening.tokenizer.scripts
        is_lacking = scripts and language and language not in scripts
        return (self._helper("light") if is_lacking else None) or self.opening

    def decode(self, attempts: Sequence[Attempt], encode: Encode | None = None) -> list[tuple[Attempt, Decoded]]:
        """The plain attempts go as one batch for each model. The others are rare, and go alone."""
        batches: dict[object, list[Attempt]] = {}
        for attempt in attempts:
            batches.setdefault(attempt.model if attempt.way is PLAIN else id(attempt), []).append(attempt)
        results = {}
        # The main model last, which is the order within each recording.
        for batch in sorted(batches.values(), key=lambda each: bool(each[0].model.tokenizer.scripts)):
            decoder = self.decoder(self.model_of(batch[0]))
            for attempt, (after, decoded) in zip(batch, decoder.decode(batch, encode), strict=True):
                is_told = not decoded.tokenizer.scripts
                results[id(attempt)] = (after, decoded) if is_told else self._with_language(attempt, decoded)
        return [results[id(attempt)] for attempt in attempts]

    def model_of(self, attempt: Attempt) -> SpeechModel:
        return (self._helper("fallback") if attempt.way is OTHER_MODEL else None) or attempt.model

    def has_other_model(self) -> bool:
        """This may download it."""
        return self._helper("fallback") is not None

    def _settled_by(self, options: Options) -> SpeechModel | None:
        """For `auto`: the model that the request needs, whatever the audio."""
        if options.task == "translate":
            return self._models.needed("translator")
        needs_decoder = (options.initial_prompt or "").strip() or options.temperature
        if self._is_stream:
            wanted = {self.language} if self.language else self._possible
            is_lacking = needs_decoder or (wanted and not wanted & {*self._models.main_languages})
            role = "light" if is_lacking or (self._is_live and not self._models.keeps_up) else "live"
            return self._models.helper(role) or self._models.main
        if needs_decoder:
            return self._models.needed("fallback")
        is_settled = self.language or not self._models.helper("light")
        return self._models.for_language(self.language) if is_settled else None

    def _helper(self, role: str) -> SpeechModel | None:
        return self._models.helper("light" if self._is_stream else role) if self._is_helped else None

    def _with_language(self, attempt: Attempt, decoded: Decoded) -> tuple[Attempt, Decoded]:
        """Settles the spoken language of a window whose model picked one by itself."""
        window, tracker, heard = attempt.window, attempt.languages, attempt.heard
        written = written_languages(decoded, decoded.words)
        evident = self._evident_language(decoded, written, tracker)
        if not (heard or evident) and (light := self._helper("light")):
            heard = identify(light, window, find_changes=not (self.language or self._is_stream))
        is_open = not (self.language or evident or attempt.language)
        if heard and is_open and self._is_disputed(_with_text(heard, written, decoded), decoded, tracker):
            fallback = self._helper("fallback")
            if fallback and fallback is not self._helper("light"):
                heard = replace(identify(fallback, window, find_changes=True), no_speech=heard.no_speech)
        guess = _with_text(heard, written, decoded) if heard else LanguageGuess(None, written)
        followed = tracker.choose(guess, window, self._possible)
        if not (self.language or self._is_stream or guess.change):
            guess = replace(guess, change=self._change_within(decoded, evident or followed))
        language, is_known = self.language or evident or followed, self._is_helped and bool(heard or not is_open)
        heard = heard and replace(heard, change=None)  # a retry may trim the window
        snapshot = replace(attempt, languages=tracker.copy(), heard=heard, language=language)
        return snapshot, replace(decoded, language=language, guess=guess, is_language_known=is_known)

    def _evident_language(self, decoded: Decoded, written: Mapping[str, float], tracker: LanguageTracker) -> str | None:
        """That of a text which needs no other witness."""
        confidence = decoded.confidence(decoded.words) if decoded.words else GARBLED
        is_confident, likeliest = confidence > CONFIDENT, max(written, key=written.__getitem__)
        if self.language:
            return self.language if is_confident or (confidence > GARBLED and _has_speech(decoded)) else None
        # The other languages have close kin that the model lacks, so the audio must bear them out once.
        is_expected = likeliest in (tracker.established or ["en"]) and likeliest in (self._possible or [likeliest])
        return likeliest if is_confident and is_expected and written[likeliest] >= LIKELY else None

    def _change_within(self, decoded: Decoded, language: str | None) -> Span | None:
        """Where a phrase in another language begins or ends, if one lies behind the text's most doubtful words."""
        (start, end), window = doubtful_stretch(decoded), decoded.window
        edges = [edge for edge in (start, end) if MIN_STRETCH_SECONDS < edge < window.seconds - MIN_STRETCH_SECONDS]
        is_long = window.speech_seconds(start, end) >= MIN_STRETCH_SECONDS
        if not (edges and is_long and (light := self._helper("light"))):
            return None
        heard = identify(light, window.between(start, end), find_changes=False).languages
        others = [it for code, it in heard.items() if code != language and code in (self._possible or [code])]
        return (edges[0] - 0.5, edges[0] + 0.5) if max(others, default=0.0) >= CLEARLY else None

    def _is_disputed(self, guess: LanguageGuess, decoded: Decoded, tracker: LanguageTracker) -> bool:
        """The light model takes accents for other languages, and a bad line for English."""
        language = tracker.copy().choose(guess, decoded.window, self._possible) or ""
        is_new = language not in ("en", *tracker.established)
        if is_new and is_foreign(replace(decoded, language=language, is_language_known=True)):
            return decoded.window.speech_seconds(threshold=CLEAR_SPEECH) > 0
        return _has_speech(decoded) and not tracker.bears_out(guess, language)


def _has_speech(decoded: Decoded) -> bool:
    """Enough to tell a language by. In loud noise the VAD is never sure, and the words must vouch for it."""
    window = decoded.window
    is_faint = len(decoded.words) >= FAINT_WORDS and window.speech_seconds() >= MIN_SPEECH
    return is_faint or window.speech_seconds(threshold=CLEAR_SPEECH) >= MIN_SPEECH


def _with_text(heard: LanguageGuess, written: Mapping[str, float], decoded: Decoded) -> LanguageGuess:
    trust = (decoded.confidence(decoded.words) - GARBLED) / (CONFIDENT - GARBLED) if decoded.words else 0.0
    odds = TEXT_ODDS ** min(max(trust, 0.0), 1.0)
    weights = dict(heard.languages)
    for code in weights.keys() & written.keys():
        is_rare = code != "en" and decoded.tokenizer.scripts[code] == "LATIN"
        weights[code] *= 1 + written[code] * (max(odds, RARE_TEXT_ODDS if is_rare else 1.0) - 1)
    if "en" in weights and decoded.window.speech_seconds(threshold=CLEAR_SPEECH) < AMPLE_SPEECH:
        weights["en"] *= SHORT_ENGLISH_ODDS if max(heard.languages.values()) < UNSURE_LANGUAGE else 1.0
    total = sum(weights.values())
    return replace(heard, languages={code: weight / total for code, weight in weights.items()})
