"""Whether a text is in the language that was spoken."""

import unicodedata
from collections.abc import Sequence

from asr.align.words import WordTokens
from asr.audio.windows import CLEAR_SPEECH
from asr.judge.decoded import Decoded
from asr.text.identify import text_languages
from asr.text.tokenizer import Tokenizer

CONFIDENT = -0.25  # mean log-probability; a text that was invented in another language lies below -0.5
UNSURE_LANGUAGE = 0.5  # probability, from the audio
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
    others = tuple({*scripts.values()} - {scripts[language], "LATIN"})  # every language borrows Latin names
    for words in decoded.sentences:
        is_long, text = len(words) >= _MIN_WORDS, "".join(word.text for word in words)
        if not (is_long and decoded.confidence(words) > CONFIDENT):
            has_other_script = any(unicodedata.name(letter, "").startswith(others) for letter in text)
            if has_other_script or sentence_language(text, decoded.tokenizer, language) != language:
                return True
    return False


def is_guessed(decoded: Decoded) -> bool:
    """Whether the model was told a language that the audio does not bear out, and is unsure of its words too."""
    probability = decoded.guess.languages.get(decoded.language or "", 1.0)
    is_open = not decoded.is_language_known and not decoded.tokenizer.scripts and decoded.language != "en"
    is_ample = decoded.window.speech_seconds(threshold=CLEAR_SPEECH) >= 1.0
    return is_open and is_ample and probability < UNSURE_LANGUAGE and decoded.confidence(decoded.words) < CONFIDENT


def sentence_language(text: str, tokenizer: Tokenizer, spoken: str | None) -> str | None:
    """That of its window, unless it is clearly in another."""
    if spoken not in tokenizer.scripts or len(text.split()) < _MIN_WORDS:
        return spoken
    languages = text_languages(text, tuple(tokenizer.scripts))
    return spoken if languages[spoken or ""] >= _RULED_OUT**2 else max(languages, key=languages.__getitem__)
