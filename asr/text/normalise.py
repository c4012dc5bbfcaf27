"""Text as it is compared when counting errors."""

import re
import unicodedata
from collections.abc import Callable
from functools import cache

# Thai, Lao, Tibetan, Myanmar, Khmer, kana and Han.
UNSPACED = re.compile(
    "[\u0e00-\u0fff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uf900-\ufaff\U00020000-\U0003ffff]"
)
_NO_LETTER = re.compile(r"[^\w\s']|_")


def fold(text: str) -> str:
    """Lower case without punctuation. Combining marks stay, as the vowels of Hindi do, and so does "don't"."""
    text = unicodedata.normalize("NFKC", text).lower().replace("’", "'")
    text = _NO_LETTER.sub(lambda it: " " if unicodedata.category(it[0])[0] == "P" else it[0], text)
    return " ".join(filter(None, [word.strip("'") for word in text.split()]))


def normalise_english(text: str) -> str:
    """Whisper's published normaliser, which also unifies numbers, contractions and spellings."""
    return " ".join(_english_normaliser()(text).split())


def scoring_words(text: str) -> list[str]:
    """The units of the word error rate. In a script without spaces, each character with its marks is one."""
    words = []
    for word in text.split():
        units = [""]
        for character in word:
            is_mark = unicodedata.category(character)[0] == "M"
            if units[-1] and not is_mark and (UNSPACED.match(character) or UNSPACED.match(units[-1])):
                units.append("")
            units[-1] += character
        words += units
    return words


@cache
def _english_normaliser() -> Callable[[str], str]:
    from whisper_normalizer.english import EnglishTextNormalizer

    return EnglishTextNormalizer()
