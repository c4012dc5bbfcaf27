"""Groups tokens into words, and fits the words' times to the speech."""

import codecs
import unicodedata
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from asr.audio import Samples
from asr.audio.windows import FRAME_SECONDS, SPEECH_THRESHOLD
from asr.text.normalise import UNSPACED

_MIN_PAUSE_FRAMES = 5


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
        if words and not _begins_word(words[-1].text, text):
            last = words.pop()
            words.append(WordTokens(last.text + text, last.first, end if is_spoken else last.spoken_end, end))
        else:
            words.append(WordTokens(text, first, end, end))
        text, first = "", end
    return words


def _begins_word(before: str, text: str) -> bool:
    if text[0].isspace():
        return True
    is_letter = unicodedata.category(text[0])[0] in "LN"
    return is_letter and any(map(str.isalnum, before)) and bool(UNSPACED.match(text) or UNSPACED.search(before))


def without_pauses(start: float, end: float, speech: Samples) -> tuple[float, float]:
    """The longest stretch of speech between `start` and `end`, in seconds, so that no word covers a pause."""
    first = int(start / FRAME_SECONDS)
    spoken = first + np.flatnonzero(speech[first : int(np.ceil(end / FRAME_SECONDS))] >= SPEECH_THRESHOLD)
    if not len(spoken):
        return start, end
    stretch = max(np.split(spoken, np.flatnonzero(np.diff(spoken) > _MIN_PAUSE_FRAMES) + 1), key=len)
    # The detector fires about a frame after an onset.
    return max(start, float(stretch[0] - 1) * FRAME_SECONDS), min(end, float(stretch[-1] + 1) * FRAME_SECONDS)
