"""Gives plain transcripts the capitals and punctuation that a model heard, and never changes their words.

A model that is trained on text in capitals soon writes nothing else.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from asr.text.pairing import pair_up, split_line
from asr.text.punctuation import ends_sentence

_MARKS = ",.;:!?…，。、；：！？।؟،"
_PUNCTUATED = re.compile(rf"[{_MARKS}](?![A-Za-z\d])")
_PARTS = re.compile(rf"""\s*["“«„]*([¿¡]?)(.*?)["”»]*([{_MARKS}]*)["”»]*""", re.DOTALL)


def is_unstyled(text: str) -> bool:
    """In capitals, or with neither capitals nor punctuation. One capital, as in "I" or "5 A", shows nothing."""
    is_shouted = text.isupper() and sum(map(str.isupper, text)) > 1
    return is_shouted or (text == text.lower() and bool(text.strip()) and not _PUNCTUATED.search(text))


def restyled(texts: Sequence[str], heard: Sequence[str]) -> list[str]:
    """`heard` is the model's reading of each text's audio. Together, the texts show which words are names."""
    matches = [list(_matched(text.lower(), reading)) for text, reading in zip(texts, heard, strict=True)]
    spellings = defaultdict[str, Counter[str]](Counter)
    for words in matches:
        for word, spelling, _ in words[1:]:
            if spelling:
                spellings[word.strip()][spelling] += 1
    usual = {word: counts.most_common(1)[0][0] for word, counts in spellings.items()}
    return [_joined(words, usual) for words in matches]


def _matched(text: str, reading: str) -> Iterator[tuple[str, str | None, str]]:
    """Each word; its spelling, if it was heard inside a sentence; and the punctuation that was heard after it."""
    written, heard = split_line(text), split_line(reading)
    parts = [match.groups() for word in heard if (match := _PARTS.fullmatch(word))]
    for pair in pair_up(written, heard):
        is_one_for_one = len(pair.written) == len(pair.heard)
        for place, index in enumerate(pair.written):
            word, spelling, marks = written[index], None, ""
            if is_one_for_one and (other := pair.heard[place]) and not ends_sentence(heard[other - 1]):
                spelling = _in_case_of(word.strip(), parts[other][1])
            if pair.heard and (is_one_for_one or index == pair.written[-1]):
                marks = parts[pair.heard[place] if is_one_for_one else pair.heard[-1]][2]
            if index == len(written) - 1:
                marks = parts[-1][2] if parts else ""
            elif pair.heard and pair.heard[-1] == len(heard) - 1 and index == pair.written[-1]:
                marks = ""  # the reading ended early
            yield word, spelling, "" if word[-1] in _MARKS or _PUNCTUATED.search(text) else marks.replace("...", "")


def _in_case_of(word: str, other: str) -> str | None:
    if other.lower() == word:
        return other
    # A name is usually misheard as another name. "I" is the one capital that says nothing.
    return word.capitalize() if other.istitle() and len(other) > 2 and word[:1] == other[:1].lower() else None


def _joined(words: Sequence[tuple[str, str | None, str]], usual: dict[str, str]) -> str:
    text, begins_sentence = "", True
    for word, spelling, marks in words:
        spelling = spelling or usual.get(word.strip(), word.strip())
        spelling = spelling[:1].upper() + spelling[1:] if begins_sentence else spelling
        text += " " * word[0].isspace() + spelling + marks
        begins_sentence = ends_sentence(spelling + marks)
    return text.strip()
