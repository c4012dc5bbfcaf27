"""Groups tokens into words."""

import codecs
import unicodedata
from collections.abc import Sequence
from typing import NamedTuple

from asr.text.normalise import UNSPACED


class WordTokens(NamedTuple):
    text: str  # with its leading space, if it has one, and its punctuation
    first: int
    spoken_end: int  # one past the last token that is not punctuation
    end: int


def group_words(pieces: Sequence[bytes]) -> list[WordTokens]:
    """A word begins at a space, or at each whole character of a script without spaces."""
    decoder = codecs.getincrementaldecoder("utf-8")(errors="ignore")
    words: list[WordTokens] = []
    text, first = "", 0
    for end, piece in enumerate(pieces, start=1):
        text += decoder.decode(piece)
        if (decoder.getstate()[0] and end < len(pieces)) or not text.strip():
            continue  # a character spans tokens, or there is only a space so far
        is_spoken = any(unicodedata.category(character)[0] != "P" for character in text.strip())
        if words and not begins_word(words[-1].text, text):
            last = words.pop()
            words.append(WordTokens(last.text + text, last.first, end if is_spoken else last.spoken_end, end))
        else:
            words.append(WordTokens(text, first, end, end))
        text, first = "", end
    return words


def begins_word(before: str, text: str) -> bool:
    if text[0].isspace():
        return True
    is_letter = unicodedata.category(text[0])[0] in "LN"
    return is_letter and any(map(str.isalnum, before)) and bool(UNSPACED.match(text) or UNSPACED.search(before))
