"""Makes speech fit to read: no fillers, stutters or repeated false starts, and numbers in one style."""

from collections.abc import Sequence

from asr.text.disfluencies import CONTEXT_WORDS, Text, fluent
from asr.text.disfluency_words import DISFLUENCY_WORDS
from asr.text.number_words import NUMBER_WORDS
from asr.text.numbers import Numbers
from asr.transcript import Word


def tidied(words: Sequence[Word], language: str | None, before: Sequence[Word] = ()) -> list[Word]:
    """Words that do not change are the same objects.

    `before` are the tidied words that a stream has shown, and cannot change. Only after those can no word be left.
    """
    shown = before[-CONTEXT_WORDS:]
    result = [*shown, *words]
    if language in DISFLUENCY_WORDS:
        result = fluent(result, DISFLUENCY_WORDS[language], len(shown))
    if language in NUMBER_WORDS:
        result = Numbers(result, language).in_figures(len(shown))
    return result[len(shown) :]


def unsettled(words: Sequence[Word], language: str | None, before: Sequence[Word] = ()) -> int:
    """How many words at the end may still be changed by words to come."""
    shown = before[-CONTEXT_WORDS:]
    whole, readers = [*shown, *words], list[Text | Numbers]()
    if language in DISFLUENCY_WORDS:
        readers.append(Text(whole, DISFLUENCY_WORDS[language]))
    if language in NUMBER_WORDS:
        readers.append(Numbers(whole, language))
    end = len(whole)
    while end > len(shown) and any(reader.is_open(end - 1) for reader in readers):
        end -= 1
    return len(whole) - end
