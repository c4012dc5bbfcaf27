"""How a model may write a hotword that has a sign, such as & or +, or a letter that its vocabulary lacks."""

import re
import unicodedata

from asr.text.tokenizer import Tokenizer

_NAMES = {  # in English, German, Spanish and French
    "&": ("and", "und", "y", "et"),
    "+": ("plus", "plus", "más", "plus"),
    "%": ("percent", "Prozent", "por ciento", "pour cent"),
    "@": ("at", "at", "arroba", "arobase"),
    "/": ("slash", "Schrägstrich", "barra", "slash"),
    "#": ("sharp", "sharp", "sharp", "sharp"),
    ".": ("dot", "Punkt", "punto", "point"),
}
_SAID = re.compile(r"[&+%@/]|(?<=\w)#|(?<=\w)\.(?=[a-z]{2})")
_OFTEN_SILENT = re.compile(r"(?<=\w)(/|\.(?=[a-z]{2}))(?=\w)")  # AC/DC, Node.js
_BARE_LETTERS = str.maketrans("øØłŁđĐı", "oOlLdDi") | {ord("ß"): "ss", ord("æ"): "ae", ord("œ"): "oe"}


def spoken_forms(phrase: str, tokenizer: Tokenizer) -> list[str]:
    """With its signs as words, and without the accents that cannot be written. Most phrases have only themselves."""
    if not phrase.isascii():
        phrase = "".join(_writable(each, tokenizer) for each in unicodedata.normalize("NFC", phrase))
    if not _SAID.search(phrase):
        return [phrase]
    forms = []
    for text in (phrase, _OFTEN_SILENT.sub(" ", phrase)):
        pieces, signs = _SAID.split(text), [_NAMES[sign] for sign in _SAID.findall(text)]
        for names in list(zip(*signs, strict=True)) or [()]:
            forms.append(" ".join(f"{piece} {name}" for piece, name in zip(pieces, [*names, ""], strict=True)))
    return list(dict.fromkeys(" ".join(form.split()) for form in forms))


def lacks(tokenizer: Tokenizer, character: str) -> bool:
    return not (tokenizer.can_write(character) or tokenizer.can_write(character.swapcase()))


def _writable(character: str, tokenizer: Tokenizer) -> str:
    bare = unicodedata.normalize("NFD", character)[0].translate(_BARE_LETTERS)
    return bare if bare != character and bare.isascii() and lacks(tokenizer, character) else character
