"""Parakeet neither takes a language nor tells it. So it is read from the text, and held to by the search."""

import unicodedata
from contextlib import suppress
from functools import cache
from threading import Thread
from typing import TYPE_CHECKING

from asr.families.parakeet.scripts import SCRIPTS
from asr.families.parakeet.tokenizer import ParakeetTokenizer

if TYPE_CHECKING:
    from py3langid.langid import LanguageIdentifier


@cache
def _identifier() -> "LanguageIdentifier":
    from py3langid.langid import MODEL_FILE, LanguageIdentifier

    identifier = LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)
    identifier.set_languages(list(SCRIPTS))
    return identifier


@cache
def start_loading() -> Thread:
    """The identifier takes a second to unpack, which can pass while the model is loaded and the audio encoded."""

    def load() -> None:
        with suppress(Exception):  # it will be raised again where the identifier is needed
            _identifier()

    thread = Thread(target=load, daemon=True)
    thread.start()
    return thread


def text_languages(text: str) -> dict[str, float]:
    """A probability for each of the model's languages. A word or two leaves them nearly even."""
    start_loading().join()
    return dict(_identifier().rank(text))


def foreign_tokens(tokenizer: ParakeetTokenizer, vocabulary: int, language: str) -> set[int]:
    """Those with a letter of another language's script."""
    others = tuple(set(SCRIPTS.values()) - {SCRIPTS[language]})
    spellings = enumerate(tokenizer.decode([token]) for token in range(vocabulary))
    return {token for token, text in spellings if any(unicodedata.name(each, "").startswith(others) for each in text)}
