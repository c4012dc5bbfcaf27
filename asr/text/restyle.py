"""Gives plain transcripts the capitals and punctuation of a model's hypotheses, and never changes their words.

A model that is trained on text in capitals soon writes nothing else.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from asr.text.pairing import pair_up
from asr.text.punctuation import MARKS, ends_sentence
from asr.text.scripts import split_line

_PUNCTUATED = re.compile(rf"[{MARKS}](?![A-Za-z\d])")
_PARTS = re.compile(rf"""\s*["“«„¿¡]*(.*?)["”»]*([{MARKS}]*)["”»]*""", re.DOTALL)
_DOTTED_I = str.maketrans("Iİ", "ıi")

_MIN_PLAIN_FRACTION = 0.5  # of the texts; in a styled corpus a few plain ones, as "ILS", are meant
_MIN_UPPER_FRACTION = 0.5  # of a text's letters, since those of a script without case pass `str.isupper`
_MIN_NAME_LETTERS = 3  # a shorter capitalised word, such as "I", is no evidence of a name


class _Word(NamedTuple):
    text: str  # in lower case, with its leading space
    spelling: str | None  # as in the hypothesis, if that was inside a sentence
    marks: str  # the punctuation after it in the hypothesis


def unstyled(texts: Sequence[str]) -> set[str]:
    """Those in capitals, or with neither capitals nor punctuation, if they are the majority."""
    plain = [text for text in texts if _is_unstyled(text)]
    return set(plain) if len(plain) > _MIN_PLAIN_FRACTION * len(texts) else set()


def restyled(texts: Sequence[str], heard: Sequence[str], language: str | None = None) -> list[str]:
    """`heard` is the model's hypothesis for each text's audio. Together, the texts show which words are names."""
    pairs = zip(texts, heard, strict=True)
    matches = [list(_match_words(_lower(text, language), hypothesis)) for text, hypothesis in pairs]
    spellings = defaultdict[str, Counter[str]](Counter)
    for word in (word for words in matches for word in words[1:]):
        if word.spelling:
            spellings[word.text.strip()][word.spelling] += 1
    usual = {word: counts.most_common(1)[0][0] for word, counts in spellings.items()}
    return [_join_words(words, usual, language) for words in matches]


def _is_unstyled(text: str) -> bool:
    capitals, letters = sum(map(str.isupper, text)), sum(map(str.isalpha, text))
    is_all_caps = text.isupper() and capitals > _MIN_UPPER_FRACTION * letters
    return is_all_caps or (text == text.lower() and bool(text.strip()) and not _PUNCTUATED.search(text))


def _match_words(text: str, hypothesis: str) -> Iterator[_Word]:
    written, heard = split_line(text), split_line(hypothesis)
    parts = [match.groups() for word in heard if (match := _PARTS.fullmatch(word))]
    for pair in pair_up(written, heard):
        is_one_for_one = len(pair.written) == len(pair.heard)
        for position, index in enumerate(pair.written):
            word, spelling, marks = written[index], None, ""
            if pair.heard and (is_one_for_one or index == pair.written[-1]):
                other = pair.heard[position if is_one_for_one else -1]
                if is_one_for_one and other and not ends_sentence(heard[other - 1]):
                    spelling = _copy_case(word.strip(), parts[other][0])
                marks = parts[other][1] if other < len(heard) - 1 else ""  # or the hypothesis ended early
                marks = marks if ends_sentence(heard[other]) else marks.lstrip(".")  # as of "Mr."
            if index == len(written) - 1 and parts:
                marks = parts[-1][1]
            yield _Word(
                word, spelling, "" if word[-1] in MARKS or _PUNCTUATED.search(text) else marks.replace("...", "")
            )


def _copy_case(word: str, other: str) -> str | None:
    if other.lower() == word:
        return other
    # A name is usually misrecognised as another name.
    is_name = other.istitle() and len(other) >= _MIN_NAME_LETTERS and word[:1] == other[:1].lower()
    return other[0] + word[1:] if is_name else None


def _join_words(words: Sequence[_Word], usual: dict[str, str], language: str | None) -> str:
    text, begins_sentence = "", True
    for word, hypothesis_spelling, marks in words:
        spelling = hypothesis_spelling or usual.get(word.strip(), word.strip())
        if begins_sentence:
            spelling = ("İ" if spelling[0] == "i" and _has_dotted_i(language) else spelling[0].title()) + spelling[1:]
        text += " " * word[0].isspace() + spelling + marks
        begins_sentence = ends_sentence(spelling + marks)
    return text.strip()


def _lower(text: str, language: str | None) -> str:
    return (text.translate(_DOTTED_I) if _has_dotted_i(language) else text).lower()


def _has_dotted_i(language: str | None) -> bool:
    return language in ("tr", "az")
