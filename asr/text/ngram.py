"""A word n-gram model with backoff, as sorted arrays that a device can search.

Words and n-grams are known by 64-bit hashes that wrap. A word's is a polynomial in its bytes, so it can be built up
from the pieces of any vocabulary. Scores are natural logarithms.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Keys = NDArray[np.int64]
Scores = NDArray[np.floating]
_BYTE_FACTOR, _WORD_FACTOR = 0x100000001B3, 0x2545F4914F6CDD1D  # odd and unrelated, so that sums seldom collide
MAX_ORDER = 6


class Table(NamedTuple):
    keys: Keys  # sorted
    values: Scores  # [keys, ...]


@dataclass(frozen=True, eq=False)
class NgramModel:
    order: int
    ngrams: Table  # of every order: the last word's log-probability, and the whole's backoff weight as a context
    prefixes: Table  # each start of a word, with the log of the unigram probability of all the words that begin so
    unknown: float  # the log-probability of some word that it lacks

    @classmethod
    def of(cls, words: Sequence[str], tables: Sequence[Table], unknown: float) -> "NgramModel":
        """From an unsorted table for each order. The first has a row for each of `words`."""
        keys, values = (np.concatenate(parts) for parts in zip(*tables, strict=True))
        ranked = np.argsort(keys)
        keys, values = keys[ranked], values.astype(np.float32)[ranked]
        # Of spellings that differ only in case or punctuation, the likeliest counts.
        is_first = np.append(True, keys[1:] != keys[:-1])
        is_best = values[:, 0] == np.maximum.reduceat(values[:, 0], np.flatnonzero(is_first))[is_first.cumsum() - 1]
        ngrams = Table(keys[is_best], values[is_best])
        return cls(len(tables), ngrams, _prefixes(words, np.exp(tables[0].values[:, 0])), unknown)


def signed(value: int) -> int:
    return (value + 2**63) % 2**64 - 2**63


def running_hashes(spelling: bytes) -> Iterable[int]:
    """Of each of its starts, from the empty one to the whole."""
    yield (value := 0)
    for byte in spelling:
        yield (value := signed(value * _BYTE_FACTOR + byte))


def word_hash(spelling: bytes) -> int:
    return [*running_hashes(spelling)][-1]


def shift(spelling: bytes) -> int:
    """word_hash(a + b) is word_hash(a) * shift(b) + word_hash(b)."""
    return signed(pow(_BYTE_FACTOR, len(spelling), 2**64))


def word_factors(order: int) -> Keys:
    """An n-gram's key is the sum of its words' hashes, from the last word back, times these."""
    return np.array([signed(pow(_WORD_FACTOR, place, 2**64)) for place in range(order)])


def kneser_ney(words: Sequence[str], text: NDArray[np.integer], order: int) -> NgramModel:
    """Interpolated, with one discount for each order (Chen and Goodman, 1998). `text` indexes `words`."""
    hashes, order = np.array([word_hash(word.encode()) for word in words])[text], min(order, len(text))
    # For each order: the distinct keys, a place where each occurs, and which of them begins at each place of the text.
    keys, places, at_place, running = list[Keys](), list[Keys](), list[NDArray[np.int32]](), hashes
    for size, factor in enumerate(word_factors(order), start=1):
        running = running if size == 1 else running[1:] + hashes[: len(running) - 1] * factor
        distinct, inverse = np.unique(running, return_inverse=True)
        place = np.empty_like(distinct)
        place[inverse] = np.arange(len(inverse))  # asking `unique` for these would take a sort that is much slower
        keys, places, at_place = [*keys, distinct], [*places, place], [*at_place, inverse.astype(np.int32)]
    # Below the top order, an n-gram counts once for each different word that comes before it.
    counts = [np.bincount(at_place[n][places[n + 1] + 1], minlength=len(keys[n])).clip(1) for n in range(order - 1)]
    counts.append(np.bincount(at_place[-1]))

    values, discounts = [np.zeros((len(each), 2)) for each in keys], list(map(_discount, counts))
    probabilities = (counts[0] - discounts[0]) / counts[0].sum()
    values[0][:, 0], unknown = np.log(probabilities), float(np.log(1 - probabilities.sum()))
    for n in range(1, order):
        contexts, suffixes = at_place[n - 1][places[n]], at_place[n - 1][places[n] + 1]
        totals, followers = (np.bincount(contexts, weights, len(keys[n - 1])) for weights in (counts[n], None))
        backoffs = np.where(followers > 0, discounts[n] * followers / totals.clip(1), 1.0)
        probabilities = (counts[n] - discounts[n]) / totals[contexts] + backoffs[contexts] * probabilities[suffixes]
        values[n][:, 0], values[n - 1][:, 1] = np.log(probabilities), np.log(backoffs)
    return NgramModel.of([words[index] for index in text[places[0]]], list(map(Table, keys, values)), unknown)


def _discount(counts: NDArray[np.integer]) -> float:
    """Ney's estimate, kept from the extremes that a short text gives."""
    once, twice = (int(np.count_nonzero(counts == count)) for count in (1, 2))
    return float(np.clip(once / max(once + 2 * twice, 1), 0.3, 0.9))


def _prefixes(words: Sequence[str], probabilities: Scores) -> Table:
    starts = [[*running_hashes(word.encode())][1:] for word in words]
    keys, inverse = np.unique(np.array([key for each in starts for key in each], np.int64), return_inverse=True)
    masses = np.bincount(inverse, np.repeat(probabilities, list(map(len, starts))))
    return Table(keys, np.log(masses.clip(1e-30)).astype(np.float32))
