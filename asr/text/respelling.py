"""Writes decoded words as the user asked for them: hotwords as they are listed, and Chinese in one script."""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from itertools import accumulate, islice
from typing import Any

from asr.text.languages import chinese_script
from asr.text.normalise import UNSPACED
from asr.text.replacements import MAX_CHARACTERS, MAX_RULES, Replacements, rule_key
from asr.text.signs import lacks, spoken_forms
from asr.text.tokenizer import Tokenizer
from asr.transcript import Word

_LETTERS = re.compile(rf"(?:(?!{UNSPACED.pattern})[^\W_])+|[^\W_]")
_INITIALS = re.compile("[A-Z]+&[A-Z]+")
_MAX_EVERYDAY_LETTERS = 4  # with "IT" or "Will" on the list, "it" and "will" are still far likelier
_MIN_CASELESS = 20  # a longer list that is all in capitals says nothing about case


class Respeller:
    def __init__(self, hotwords: Sequence[str], languages: Sequence[str | None], tokenizer: Tokenizer) -> None:
        """`languages` are as the user wrote them, since zh-TW names a script too."""
        self._tokenizer = tokenizer
        self._script = next(filter(None, map(chinese_script, languages)), None)
        self._listed: dict[tuple[str, ...], list[str]] = {}  # by their runs of letters, in lower case
        for phrase in hotwords:
            if key := tuple(_LETTERS.findall(phrase.lower())):
                self._listed.setdefault(key, []).append(" ".join(phrase.split()))
        rules = _sign_rules(hotwords, tokenizer)
        self.signs = Replacements(rules)  # from "R and D" to "R&D"
        self._joined = (
            {  # Parakeet leaves the sign out, and writes "RD"
                phrase.replace("&", ""): phrase for phrase in rules.values() if _INITIALS.fullmatch(phrase)
            }
            if rules and lacks(tokenizer, "&")
            else {}
        )
        self._keys = {*self._listed, *(tuple(_LETTERS.findall(heard.lower())) for heard in rules)} - {()}
        self._lengths = sorted({len(key) for key in self._keys}, reverse=True)
        self._has_cases = len(self._listed) <= _MIN_CASELESS or not "".join(hotwords).isupper()

    def has_hotword(self, text: str) -> bool:
        keys = _LETTERS.findall(text.lower()) if self._listed else []
        runs = (tuple(keys[first : first + size]) for first in range(len(keys)) for size in self._lengths)
        return any(run in self._keys for run in runs)

    def words(self, words: Sequence[Word], before: Sequence[Word] = ()) -> list[Word]:
        """There may be fewer, since "C plus plus" becomes "C++". `before` is what a stream has shown."""
        return self.signs.words(self._letters(words), before)

    def _letters(self, words: Sequence[Word]) -> list[Word]:
        """Word for word, so that each keeps its times and its punctuation."""
        text = old = "".join(word.word for word in words)
        if self._script:
            convert = _converter(self._script).convert  # of the whole, since a character's form hangs on its phrase
            text = (
                whole if len(whole := convert(old)) == len(old) else "".join(convert(each)[:1] or each for each in old)
            )
        text = self._as_listed(text) if self._listed and self._has_cases else text
        ends = accumulate(len(word.word) for word in words)
        texts = (text[end - len(word.word) : end] for word, end in zip(words, ends, strict=True))
        if self._joined:
            texts = (_LETTERS.sub(lambda run: self._joined.get(run[0], run[0]), each) for each in texts)
        return [replace(word, word=each) for word, each in zip(words, texts, strict=True)]

    def _as_listed(self, text: str) -> str:
        runs, letters, first = list(_LETTERS.finditer(text)), list(text), 0
        keys = [run[0].lower() for run in runs]
        while first < len(runs):
            size = next((n for n in self._lengths if tuple(keys[first : first + n]) in self._listed), 0)
            found = runs[first : first + size]
            if found:
                written = text[found[0].start() : found[-1].end()]
                spelling = self._spelling(written, self._listed[tuple(keys[first : first + size])])
                for run, listed in zip(found, _LETTERS.findall(spelling), strict=False):
                    letters[run.start() : run.end()] = listed if len(listed) == len(run[0]) else run[0]
            first += max(len(found), 1)
        return "".join(letters)

    def _spelling(self, written: str, listed: Sequence[str]) -> str:
        is_short = len(written) <= _MAX_EVERYDAY_LETTERS - listed[0].isupper() and written[1:].islower()
        is_everyday = is_short and len(self._tokenizer.encode(written.lower())) == 1
        ours, theirs = (re.sub(r"[\w\s'’-]", "", each) for each in (written, listed[0]))  # "new. York" is no city
        is_unstated = listed[0].islower()  # people type names so, and the model knows that they are names
        return written if written in listed or is_everyday or is_unstated or ours != theirs else listed[0]


def _sign_rules(hotwords: Sequence[str], tokenizer: Tokenizer) -> dict[str, str]:
    """From each way in which a model may write an entry to the entry, unless that way is listed too."""
    rules: dict[tuple[str, ...], tuple[str, str]] = {}
    for phrase in (" ".join(each.split()) for each in hotwords):
        forms = spoken_forms(phrase, tokenizer)
        if " & " in phrase and lacks(tokenizer, "&"):
            forms += spoken_forms(phrase.replace(" & ", " "), tokenizer)
        for form in forms:
            if form != phrase and _LETTERS.search(phrase) and max(len(form), len(phrase)) <= MAX_CHARACTERS:
                rules.setdefault(rule_key(form), (form, phrase))
    for phrase in hotwords if rules else ():
        rules.pop(rule_key(phrase), None)
    return dict(islice(rules.values(), MAX_RULES))


@cache
def _converter(name: str) -> Any:
    from opencc import OpenCC

    return OpenCC(name)
