"""A user's own corrections, such as a name that is always misspelled."""

import os
import re
import unicodedata
from bisect import bisect_right
from collections.abc import Iterator, Mapping, Sequence
from itertools import accumulate
from pathlib import Path

from asr.errors import AsrError, UsageError
from asr.files import read_text
from asr.text.editing import capitalised, rewritten, without
from asr.text.normalise import UNSPACED
from asr.text.punctuation import CLOSERS, MARKS, ends_sentence
from asr.transcript import Word

MAX_RULES = 100_000
MAX_CHARACTERS = 200  # on each side of a rule
MAX_BYTES = 2**28

_ARROWS = (re.compile("=+>|⇒"), re.compile("-+>|[–—]>|→"), re.compile("\t+"))  # the first that a line has divides it
_HEADER = re.compile(r"\W*heard\W+written\W*$", re.IGNORECASE)
_MAX_HEADER = 10  # lines, with the titles above it
_OTHER_HEADERS = {("from", "to"), ("wrong", "right"), ("find", "replace"), ("old", "new")}
_INSIDE = re.compile(  # a place in a number, or beside an apostrophe other than that of an elided article
    r"(?<=\d)[.,]\d|(?<=\d[.,])\d|(?<=\w)['’]\w|(?<=\w['’])(?<!\b[cdjlmnst].)(?<!qu.)(?<!ll.)\w", re.IGNORECASE
)
_ENDING = re.compile(r"['’](s|d|ll)\b", re.IGNORECASE)
_OTHER_DIVIDER = re.compile(r"\w\s*([=>,;:|]| - )\s*\w")  # a first line with one is likelier a rule than a title
_QUOTED = re.compile('["“„]([^"“”]*)["”“]')


def _tokens(text: str) -> list[tuple[str, int, int]]:
    """Each word or sign in the form that is compared, and its place. Hyphens count as spaces."""
    spans, was_letter = list[list[int]](), False
    for place, character in enumerate(text):
        kind = unicodedata.category(character)[0]
        is_letter = kind in "LN" and not UNSPACED.match(character)
        if spans and spans[-1][1] == place and (kind == "M" or (is_letter and was_letter)):
            spans[-1][1] += 1
            continue
        was_letter = is_letter
        if not (character.isspace() or character == "-" or kind == "C"):
            spans.append([place, place + 1])
    return [(unicodedata.normalize("NFKC", text[a:b]).casefold().replace("’", "'"), a, b) for a, b in spans]


def rule_key(heard: str) -> tuple[str, ...]:
    return tuple(token for token, _, _ in _tokens(heard))


class Replacements:
    """Whole words and phrases in any case, the longest first. What a rule wrote is not replaced again."""

    def __init__(self, rules: Mapping[str, str]) -> None:
        self._rules: dict[tuple[str, ...], str] = {}
        self._prefixes: set[tuple[str, ...]] = set()
        for heard, written in rules.items():
            self._add(heard, written)

    def _add(self, heard: str, written: str) -> None:
        if not (isinstance(heard, str) and isinstance(written, str)):
            raise UsageError(f"a replacement must be from text to text, not from {heard!r} to {written!r}")
        if max(len(heard), len(written)) > MAX_CHARACTERS:
            raise UsageError(f"a side of a rule is over the limit of {MAX_CHARACTERS} characters")
        key, written = rule_key(heard), " ".join(written.split())
        if all(token in MARKS + CLOSERS for token in key):
            raise UsageError(f'there is no word to replace with "{written}"')
        if self._rules.setdefault(key, written) != written:
            raise UsageError(f'"{heard}" is already replaced with "{self._rules[key]}"; keep one of the two rules')
        if len(self._rules) > MAX_RULES:
            raise UsageError(f"the replacements are over the limit of {MAX_RULES:,} rules")
        self._prefixes.update(key[:size] for size in range(1, len(key)))

    def words(self, words: Sequence[Word], before: Sequence[Word] = ()) -> list[Word]:
        """`before` is what a stream has shown. The result may be empty."""
        text = "".join(word.word for word in words)
        edges = [0, *accumulate(len(word.word) for word in words)]
        groups = list[tuple[int, int, list[tuple[int, int, str]]]]()  # of words, with the matches in them
        for match in self._matches(text):
            first, end = bisect_right(edges, match[0]) - 1, bisect_right(edges, match[1] - 1)
            if groups and first < groups[-1][1]:
                first, _, earlier = groups.pop()
                groups.append((first, end, [*earlier, match]))
            else:
                groups.append((first, end, [match]))
        result, deleted, done = list(before[-1:]), set[int](), 0
        for first, end, matches in groups:
            result += words[done:first]
            begins_sentence, new, place = not result or ends_sentence(result[-1].word), "", edges[first]
            for start, stop, written in matches:
                keeps_capital = begins_sentence and place == edges[first] and text[start].isupper()
                head, space, rest = written.partition(" ")
                new += text[place:start] + (capitalised(head) if keeps_capital else head) + space + rest
                place = stop + (written.endswith(".") and text[stop : stop + 1] == ".")  # "Inc." ends a sentence too
            new, done = new + text[place : edges[end]], end
            if not any(written for _, _, written in matches) and not any(map(str.isalnum, new)):
                deleted.update(range(len(result), len(result) + end - first))
                result += words[first:end]
            else:
                new = re.sub(r"^(\s*)-", r"\1", new) if not matches[0][2] else new
                result += rewritten(words[first:end], re.findall(r"\s*\S+", new))
        return without([*result, *words[done:]], deleted)[len(before[-1:]) :]

    def unsettled(self, words: Sequence[Word]) -> int:
        """How many words at the end may be the start of a phrase that is replaced."""
        text = "".join(word.word for word in words)
        tokens, edges = _tokens(text), [0, *accumulate(len(word.word) for word in words)]
        keys, longest = [token for token, _, _ in tokens], range(max(len(tokens) - MAX_CHARACTERS, 0), len(tokens))
        cut = next((tokens[first][1] for first in longest if tuple(keys[first:]) in self._prefixes), len(text))
        cut = edges[bisect_right(edges, cut) - 1]
        for start, stop, _ in reversed(list(self._matches(text))):
            if start < cut < stop:
                cut = edges[bisect_right(edges, start) - 1]
        return len(words) - (bisect_right(edges, cut) - 1)

    def _matches(self, text: str) -> Iterator[tuple[int, int, str]]:
        tokens, first = _tokens(text) if self._rules else [], 0
        while first < len(tokens):
            key, size = tuple[str, ...](), 0
            while first + len(key) < len(tokens) and (not key or key in self._prefixes):
                key += (tokens[first + len(key)][0],)
                if key in self._rules and _is_whole(text, tokens[first][1], tokens[first + len(key) - 1][2]):
                    size = len(key)
            if size:
                yield tokens[first][1], tokens[first + size - 1][2], self._rules[key[:size]]
            first += size or 1


def _is_whole(text: str, start: int, stop: int) -> bool:
    """Not "don" in "don't", "Neil" in "O'Neil" or "5" in "5.2", but "Ann" in "Ann's" and "l'Ann"."""
    return not (_INSIDE.match(text, start) or (_INSIDE.match(text, stop) and not _ENDING.match(text, stop)))


def read_replacements(path: str | os.PathLike[str]) -> Replacements:
    """A line for each rule, `heard => written`. Lines that begin with "# " are comments."""
    try:
        lines = read_text(Path(path), MAX_BYTES).split("\n")
    except AsrError as error:
        raise UsageError(str(error)) from error
    replacements, title = Replacements({}), 0
    header = next((number for number, line in enumerate(lines[:_MAX_HEADER], 1) if _HEADER.match(line)), 0)
    for number, line in enumerate(lines, start=1):
        line = line.lstrip("\ufeff")
        arrow = next((each for each in _ARROWS if each.search(line.lstrip())), None)
        is_comment = re.match(r"\s*#(\s|#|$)" if arrow else r"\s*(#|$)", line)
        if is_comment or number == header or (number < header and arrow in (None, _ARROWS[-1])):
            continue
        try:
            if arrow:
                heard, written = _sides(line, arrow)
                if replacements._rules or (heard.lower(), written.lower()) not in _OTHER_HEADERS:
                    replacements._add(heard, written)
            elif replacements._rules or title or _OTHER_DIVIDER.search(line):
                raise UsageError(f'"{line.strip()[:60]}" is no rule; write it as: heard => written')
            else:
                title = number
        except UsageError as error:
            raise UsageError(f"{path}:{number}: {error}") from error
    if title and not replacements._rules:
        raise UsageError(f"{path}:{title}: this is no rule; write it as: heard => written")
    return replacements


def _sides(line: str, arrow: re.Pattern[str]) -> tuple[str, str]:
    heard, written, *others = (side.strip() for side in arrow.split(line.lstrip()))
    if any(others):
        raise UsageError("the line has more than two sides; give each rule a line of its own: heard => written")
    if (heard.lower(), written.lower()) == ("written", "heard"):
        raise UsageError("the columns are the wrong way round; write each rule as: heard => written")
    if any(unicodedata.category(each) == "Cc" for each in "".join((heard + written).split())):
        raise UsageError("the line holds a control character; save the file as plain text")
    heard, written = (match[1] if (match := _QUOTED.fullmatch(side)) else side for side in (heard, written))
    return heard, written
