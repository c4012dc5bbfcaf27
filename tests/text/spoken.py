"""Timed words from plain text, and back."""

import re

from asr.text.normalise import UNSPACED
from asr.transcript import Word


def timed(text):
    """A second for each word, and for each character of an unspaced script."""
    if UNSPACED.search(text):
        return [Word(each, place, place + 1, 1.0) for place, each in enumerate(re.findall(r"\s*\S[，。]?", text))]
    return [Word(f" {each}", place, place + 1, 1.0) for place, each in enumerate(text.split())]


def text_of(words):
    return "".join(word.word for word in words).strip()


def spans(words):
    return [(word.word, word.start, word.end) for word in words]
