"""Writes spoken numbers in figures. A wrong number is far worse than a spelled one, so any doubt leaves the words."""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

from text_to_num import alpha2digit, text2num

from asr.text.editing import Passage, rewritten
from asr.text.number_words import NUMBER_WORDS
from asr.transcript import Word

_FIGURES = re.compile(r"\d+([.,\u202f]\d+)*")
_FIRST_IN_FIGURES = 10
_MIN_DIGITS = 3  # "two three" is a guess, and "two six eight" a code
_MAX_WORDS = 40  # in one number; a longer run stays words, which bounds the work
_MAX_LINKS = 3  # words between the parts of one number, as in "two and a half million"
_YEARS = range(1100, 2100)


class _Span(NamedTuple):
    first: int
    end: int


@lru_cache(4096)
def _cardinal(text: str, language: str) -> int | None:
    lists = NUMBER_WORDS[language]
    if not lists.inexact.isdisjoint(keys := text.split()):
        return None
    try:
        return int(text2num(" ".join(lists.spellings.get(key, key) for key in keys), language))
    except ValueError:
        return None


class Numbers(Passage):
    def __init__(self, words: Sequence[Word], language: str) -> None:
        super().__init__(words)
        self._language, self._lists = language, NUMBER_WORDS[language]

    def in_figures(self, shown: int = 0) -> list[Word]:
        """The first `shown` words are not changed, nor is a number that begins among them."""
        spans, result, done = list(self._spans()), list[Word](), 0
        for before, span, after in zip([None, *spans], spans, [*spans[1:], None], strict=False):
            if span.first >= max(shown, done) and (written := self._written(span, before, after)):
                result += [*self.words[done : span.first], *written[0]]
                done = written[1]
        result += self.words[done:]
        return [*result[:shown], *(part for word in result[shown:] for part in self._spaced(word))]

    def is_open(self, place: int) -> bool:
        """Whether the words that come after this one may belong to its number."""
        lists, key = self._lists, self.key(place)
        if self._is_number(place) and key not in lists.articles:
            return self[place].closing in ("", ",")
        links = {"oh", *lists.points, *lists.ranges, *lists.hedges, *lists.currencies, *lists.articles, *lists.half}
        links |= {words[0] for words in lists.percent if len(words) > 1}
        first = place
        while place - first < _MAX_LINKS and self.key(first) in links and self.runs_on(first - 1):
            first -= 1
        is_article = self.key(first) in lists.articles
        return first < place and self._is_number(first) and not (is_article or self[place].closing)

    def _spaced(self, word: Word) -> list[Word]:
        """With the space before a per cent sign that the language has, and a model often leaves out."""
        match = self._lists.spaces_percent and re.fullmatch(r"(.*\d)(%\W*)", word.word)
        return rewritten([word], [match[1], f" {match[2]}"]) if match else [word]

    def _value(self, keys: Sequence[str]) -> int | None:
        return _cardinal(" ".join(keys), self._language) if keys and all(keys) else None

    def _is_number_word(self, key: str) -> bool:
        return key in self._lists.millions or bool(_FIGURES.fullmatch(key)) or self._value([key]) is not None

    def _is_number(self, place: int) -> bool:
        is_percent = (self.preceding(place), self.key(place)) in self._lists.percent
        is_percent = is_percent and self._is_number_word(self.key(place - 2))
        return self._is_number_word(self.key(place)) and not is_percent

    def _spans(self) -> Iterator[_Span]:
        """Runs of number words, each of which is read as a whole or not at all."""
        lists, first = self._lists, 0
        while first < len(self.words):
            end, after = first + 1, self.following(first)
            is_article = self.key(first) in lists.articles
            counts = after in lists.hundreds | lists.millions or (is_article and self._is_number(first))
            if is_article and self._is_number(first + 1) and after not in lists.millions and self._is_number(first):
                counts = self._value([self.key(first), after]) is not None  # "un veinte por ciento" is 20%
            if counts if is_article else self._is_number(first):
                while step := self._continuation(first, end):
                    end += step
                yield _Span(first, end)
            first = end

    def _continuation(self, first: int, end: int) -> int:
        """How many more words belong to the run."""
        lists, key = self._lists, self.following(end - 1)
        if key and self._is_number(end):
            return 1
        if self[end - 1].closing == "," and self._is_number(end):  # "two thousand, three hundred" may be one number
            return int(self._value(self.keys(end - 1, end + 1)) is not None and self.key(end - 1) != self.key(end))
        goes_on = self.following(end) == "oh" or (bool(self.following(end)) and self._is_number(end + 1))
        if key == "oh":
            return 1
        if lists.half and self._says(end, lists.half):
            return len(lists.half)
        if (key in lists.points or key in lists.currencies) and goes_on:
            return 2
        if key == lists.conjunction and goes_on and end - first < _MAX_WORDS:
            last = end + 1
            while last - end < _MAX_WORDS and self.runs_on(last) and self._is_number(last + 1):
                last += 1
            keys = self._counted_from(first, last + 1)
            if keys[-1] in lists.millions and self._lists.millions.isdisjoint(keys[:-1]):
                keys.pop()
            return 2 * (self._value(keys) is not None)
        return 0

    def _counted_from(self, first: int, end: int) -> list[str]:
        return ["one" if key == "a" else key for key in self.keys(first, end)]

    def _percent_size(self, end: int) -> int:
        return next((len(words) for words in self._lists.percent if self._says(end, words)), 0)

    def _says(self, first: int, words: Sequence[str]) -> bool:
        return all(self.following(place) == word for place, word in enumerate(words, first - 1))

    def _has_unit(self, span: _Span) -> bool:
        lists, key = self._lists, self.following(span.end - 1)
        return bool(self._percent_size(span.end)) or key in lists.units or key in lists.currencies

    def _is_range(self, left: _Span | None, right: _Span | None) -> bool:
        if not (left and right and left.end + 1 == right.first and self.runs_on(left.end)):
            return False
        return self.following(left.end - 1) in self._lists.ranges and self.key(left.end - 1) not in self._lists.articles

    def _is_guess(self, left: _Span, right: _Span) -> bool:
        """As in "ten, fifteen" and "ten maybe twenty"."""
        between = self.keys(left.end, right.first)
        is_joined = all(self[place].closing in ("", ",") for place in range(left.end - 1, right.first))
        return is_joined and len(between) <= _MAX_LINKS and self._lists.hedges.issuperset(between)

    def _shares_scale(self, left: _Span | None, right: _Span | None) -> bool:
        """As in "two to three hundred", where figures would make the first a hundred times too small."""
        if not (left and right and (self._is_range(left, right) or self._is_guess(left, right))):
            return False
        end = right.end - (self.key(right.end - 1) in self._lists.millions)  # which stays a word
        low, high = self._value(self._counted_from(*left)), self._value(self._counted_from(right.first, end))
        if not (low and high):
            return False
        is_archaic = self.key(left.end) == "and" and low < 10 and high in range(20, 100, 10)  # five and twenty
        return is_archaic or any(high % scale == 0 and low < high // scale for scale in (100, 1000))

    def _is_doubtful(self, span: _Span) -> bool:
        """By the words around it."""
        (first, end), lists = span, self._lists
        before, after, keys = self.preceding(first), self.following(end - 1), self.keys(first, end)
        is_name = self[first].spelling.istitle() and bool(before)
        is_vague = before in lists.vague if keys[0] in lists.hundreds | lists.millions else False
        is_part = keys[0] in lists.articles and not lists.vague.isdisjoint(self.keys(first - 2, first))
        touches = (before.rpartition("-")[2] if "-" in before else "", re.split("[-']", after)[0])
        is_cut = any(map(self._is_number_word, touches)) or after in lists.inexact
        is_cut = is_cut or before in lists.points or before in ("o", "oh")
        ending = [keys[-1], after, *[self.following(end)] * (after == lists.conjunction)]
        is_ordinal = bool(after) and len(alpha2digit(" ".join(ending), self._language, 0).split()) == 1
        is_ordinal = is_ordinal and ending[-1] != "" and not self._is_number_word(ending[-1])
        is_pair = lists.conjunction in keys and (
            not re.search(lists.joins, " ".join(keys)) or (before == lists.between and after != lists.conjunction)
        )
        is_broken = end - first > _MAX_WORDS or not all(map(self.runs_on, range(first, end - 1)))
        return is_name or is_vague or is_part or is_cut or is_ordinal or is_pair or is_broken

    def _written(self, span: _Span, before: _Span | None, after: _Span | None) -> tuple[list[Word], int] | None:
        """The words for a number and its unit, and the place after them."""
        (first, end), lists = span, self._lists
        if self._is_doubtful(span) or self._shares_scale(before, span) or self._shares_scale(span, after):
            return None
        last = end - (self.key(end - 1) in lists.millions)
        is_amount = self._has_unit(span) or bool(after and self._is_range(span, after) and self._has_unit(after))
        figures = self._figures(_Span(first, last), is_amount, last < end)
        if figures is None:
            return None
        size, unit, opening = self._percent_size(end), self.following(end - 1), "".join(self[first][:2])
        is_paired = before and (self._is_range(before, span) or self._is_guess(before, span))
        is_bare_range = before and is_paired and not self._is_dated(before)
        symbol = "" if is_bare_range or self._is_dated(span) else lists.symbols.get(unit, "")
        if size and last == end and lists.spaces_percent:
            sign = rewritten(self.words[end : end + size], [f" %{self[end + size - 1].closing}"])
            return [*rewritten(self.words[first:end], [opening + figures]), *sign], end + size
        stop = end + (size if last == end and size else bool(symbol))
        if symbol and last == end and figures.replace(",", "").isdigit() and (cents := self._cents(stop, after)):
            figures, stop = f"{figures}.{cents[0]:02}", cents[1]
        closing = "%" * bool(size and last == end) + self[stop - 1].closing
        if last == end:
            return rewritten(self.words[first:stop], [opening + symbol + figures + closing]), stop
        scale = rewritten(self.words[last:stop], [f" {self[last].spelling}{closing}"])
        return [*rewritten(self.words[first:last], [opening + symbol + figures]), *scale], stop

    def _cents(self, place: int, span: _Span | None) -> tuple[int, int] | None:
        """The value of "and sixteen cents", and the place after it."""
        if not (span and self._says(place, ["and", *self.keys(*span), "cents"])):
            return None
        value = self._value(self.keys(*span))
        return (value, span.end + 1) if value and value < 100 else None

    def _is_dated(self, span: _Span) -> bool:
        """As in "2016 dollars", which is no sum of money."""
        keys = self.keys(*span)
        is_written = len(keys) == 1 and re.fullmatch(r"(19|20)\d\d", keys[0]) and keys[0] != "2000"
        return bool(is_written or self._year(span))

    def _figures(self, span: _Span, is_amount: bool, has_million: bool) -> str | None:
        lists, said, keys = self._lists, self.keys(*span), self._counted_from(*span)
        if len(keys) == 1 and _FIGURES.fullmatch(keys[0]):
            return keys[0]
        if not keys or keys[0] in lists.millions or sum(key in lists.millions for key in keys) + has_million > 1:
            return None
        if lists.half and tuple(said[-len(lists.half) :]) == lists.half:
            whole = self._value(keys[: -len(lists.half)])
            return f"{whole}{lists.decimal_mark}5" if whole and whole < 100 and (is_amount or has_million) else None
        if point := next((place for place, key in enumerate(keys) if key in lists.points), 0):
            is_idiom = self.keys(span.first - 1, span.first + 2) == ["at", "one", "point"]
            whole, fraction = self._value(keys[:point]), self._fraction(keys[point + 1 :])
            if whole is None or not fraction or (is_idiom and not (is_amount or has_million)):
                return None
            return self._grouped(whole) + lists.decimal_mark + fraction
        if (digits := self._digits(keys)) and len(keys) > 1:
            steps = {int(b) - int(a) for a, b in pairwise(digits)}
            is_counting = steps in ({1}, {-1}) or (steps == {0} and len(digits) == _MIN_DIGITS)
            return None if len(digits) < _MIN_DIGITS or is_counting or is_amount or has_million else digits
        value = self._value(keys)
        if value is None or (len(keys) > 1 and self._value(keys[:1]) == 0):
            return None if has_million or self._has_unit(span) else self._year(span)
        if said[0] in lists.articles and len(said) <= 2:  # "a million thanks", "un dollar fort"
            unit = self.following(span.end + has_million - 1)
            is_sum = unit in lists.currencies and unit.endswith("s") and (has_million or len(said) > 1)
            return self._grouped(value) if self._percent_size(span.end) or is_sum else None
        is_plain = value < _FIRST_IN_FIGURES or (len(said) == 1 and said[0] in lists.hundreds | lists.ambiguous)
        if is_plain and not (is_amount or has_million):
            return None
        is_count = is_amount or has_million or self.following(span.end - 1) in lists.counted or keys[0] == "one"
        is_year = value in _YEARS and not is_count and (value % 100 or self.preceding(span.first) in lists.before_years)
        return str(value) if is_year else self._grouped(value)

    def _grouped(self, value: int) -> str:
        return f"{value:,}".replace(",", self._lists.group_mark if value >= self._lists.first_grouped else "")

    def _digits(self, keys: Sequence[str]) -> str:
        values = [0 if key == "oh" else self._value([key]) for key in keys]
        return "".join(map(str, values)) if all(value in range(10) for value in values) else ""

    def _fraction(self, keys: Sequence[str]) -> str:
        """Digit by digit, or as one number after any zeros."""
        zeros = next((place for place, key in enumerate(keys) if self._digits([key]) != "0"), 0)
        value = self._value(keys[zeros:])
        return self._digits(keys) or ("0" * zeros + str(value) if value in range(10, 100) else "")

    def _year(self, span: _Span) -> str | None:
        """Said in two halves, as times, prices and guesses such as "fifteen twenty minutes" are too."""
        lists, keys, before = self._lists, self.keys(*span), self.preceding(span.first)
        has_zero = keys[1:2] == ["oh"]
        century, rest = self._value(keys[:1]), self._value(keys[1 + has_zero :])
        if not (lists.before_years and century and rest and century in range(13, 21) and rest < 100):
            return None
        if has_zero != (rest < 10) or before in lists.before_others or self.following(span.end - 1) in lists.counted:
            return None
        is_guess = rest % 5 == 0 and century < rest <= century + 10
        is_clear = not is_guess and (century >= 19 or rest >= 60)
        return f"{century}{rest:02}" if is_clear or before in lists.before_years else None
