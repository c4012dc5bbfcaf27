"""Whether a text is in the language that was spoken."""

import unicodedata
from collections.abc import Sequence

from asr.align.pauses import Span
from asr.align.words import WordTokens
from asr.audio.windows import CLEAR_SPEECH
from asr.judge.decoded import Decoded
from asr.text.identify import text_languages
from asr.text.tokenizer import Tokenizer

CONFIDENT, GARBLED = -0.25, -0.5  # mean log-probabilities; a text that was invented in another language has the second
_MIN_DOUBT = 1.5  # nats by which a stretch falls short of `CONFIDENT` in all; one rare name does so by less
UNSURE_LANGUAGE, _UNHEARD = 0.5, 0.02  # probabilities, from the audio
_RULED_OUT = 0.005  # probability of a language, given the text; a word or two leave it near 0.04
_MIN_WORDS = 5  # of a sentence whose language counts by itself; fewer may be just a name


def written_languages(decoded: Decoded, words: Sequence[WordTokens]) -> dict[str, float]:
    return text_languages("".join(word.text for word in words), tuple(decoded.tokenizer.scripts))


def is_foreign(decoded: Decoded) -> bool:
    """Whether its text is not in the spoken language. A whole and confident sentence in another one was really said."""
    scripts, language = decoded.tokenizer.scripts, decoded.language or ""
    if not (scripts and decoded.is_language_known):
        return False
    if language not in scripts or written_languages(decoded, decoded.words)[language] < _RULED_OUT:
        return True
    is_garbled = bool(decoded.words) and decoded.confidence(decoded.words) <= GARBLED
    if is_garbled and decoded.guess.languages.get(language, 1.0) < _UNHEARD:
        return True  # the sounds of another language, spelled as words of this one
    others = tuple({*scripts.values()} - {scripts[language], "LATIN"})  # every language borrows Latin names
    for words in decoded.sentences:
        is_long, text = len(words) >= _MIN_WORDS, "".join(word.text for word in words)
        if not (is_long and decoded.confidence(words) > CONFIDENT):
            has_other_script = any(unicodedata.name(letter, "").startswith(others) for letter in text)
            if has_other_script or sentence_language(text, decoded.tokenizer, language) != language:
                return True
    return False


def is_misled(decoded: Decoded) -> bool:
    """Whether the model was told a language that it did not hear."""
    heard, language = decoded.guess.languages, decoded.language or ""
    if decoded.tokenizer.scripts or language not in heard or decoded.window.speech_seconds(threshold=CLEAR_SPEECH) < 1:
        return False
    if decoded.is_language_known:  # people name a language because detection fails, but it seldom fails for English
        return heard["en"] < _RULED_OUT if language == "en" else heard.get("en", 0.0) > 1 - _UNHEARD
    return language != "en" and heard[language] < UNSURE_LANGUAGE and decoded.confidence(decoded.words) < CONFIDENT


def doubtful_stretch(decoded: Decoded) -> Span:
    """The times of the neighbouring tokens that together fall furthest short of confidence. Empty if none do."""
    hypothesis, best, first, doubt = decoded.hypothesis, (_MIN_DOUBT, 0, 0), 0, 0.0
    for end, score in enumerate(hypothesis.scores[:-1], start=1):
        doubt += CONFIDENT - score
        best = max(best, (doubt, first, end))
        first, doubt = (end, 0.0) if doubt <= 0 else (first, doubt)
    return hypothesis.times.starts[best[1]], hypothesis.times.starts[best[2]]


def sentence_language(text: str, tokenizer: Tokenizer, spoken: str | None) -> str | None:
    """That of its window, unless it is clearly in another."""
    if spoken not in tokenizer.scripts or len(text.split()) < _MIN_WORDS:
        return spoken
    languages = text_languages(text, tuple(tokenizer.scripts))
    return spoken if languages[spoken or ""] >= _RULED_OUT**2 else max(languages, key=languages.__getitem__)
