"""Which language a text is in."""

from contextlib import suppress
from functools import cache
from threading import Thread
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from py3langid.langid import LanguageIdentifier


def text_languages(text: str, codes: tuple[str, ...]) -> dict[str, float]:
    """A probability for each of the codes. A word or two leaves them nearly even."""
    start_loading(codes).join()
    return dict(_identifier(codes).rank(text))


@cache
def start_loading(codes: tuple[str, ...]) -> Thread:
    """The identifier takes a second to unpack, which can pass while a model is loaded and the audio encoded."""

    def load() -> None:
        with suppress(Exception):  # it will be raised again where the identifier is needed
            _identifier(codes)

    thread = Thread(target=load, daemon=True)
    thread.start()
    return thread


@cache
def _identifier(codes: tuple[str, ...]) -> "LanguageIdentifier":
    from py3langid.langid import MODEL_FILE, LanguageIdentifier

    identifier = LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)
    identifier.set_languages(list(codes))
    return identifier
