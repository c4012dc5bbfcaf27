"""Hotwords and phrases, as a prefix tree of their tokens."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from asr.errors import UsageError
from asr.text.normalise import UNSPACED, fold
from asr.text.signs import spoken_forms
from asr.text.tokenizer import Tokenizer

ROOT = 0
MAX_NODES = 3_000_000  # about a gigabyte; 100,000 rare words in all their letter cases take a third of it


class Trie:
    """Nodes are numbers. A walk that leaves the tree starts again at the root."""

    def __init__(self, sequences: Iterable[Sequence[int]]) -> None:
        self.children: list[dict[int, int]] = [{}]
        self.is_end = [False]
        for sequence in sequences:
            node = ROOT
            for token in sequence:
                if token not in self.children[node]:
                    self.children[node][token] = len(self.children)
                    self.children.append({})
                    self.is_end.append(False)
                node = self.children[node][token]
            self.is_end[node] = node != ROOT
            if len(self.children) > MAX_NODES:
                raise UsageError(
                    f"the hotwords together are over the limit of {MAX_NODES:,} tokens, in all letter cases"
                )

    @classmethod
    def of_phrases(cls, phrases: Iterable[str], tokenizer: Tokenizer) -> "Trie":
        """In every letter case that a model is likely to write, without the spellings that need a suppressed token."""
        suppressed = set(tokenizer.suppressed)
        sequences = (tokens for phrase in phrases for tokens in _spellings(" ".join(phrase.split()), tokenizer))
        return cls(tokens for tokens in sequences if suppressed.isdisjoint(tokens))

    def step(self, node: int, token: int) -> int:
        return self.children[node].get(token) or self.children[ROOT].get(token, ROOT)

    @cached_property
    def table(self) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """For each node its first edge, its count of edges and `is_end`; for each edge its token and its node."""
        counts = np.array(list(map(len, self.children)))
        edges = np.array([edge for children in self.children for edge in children.items()], np.int64).reshape(-1, 2)
        return np.stack([counts.cumsum() - counts, counts, np.array(self.is_end)], axis=1), edges


def _spellings(phrase: str, tokenizer: Tokenizer) -> Iterator[list[int]]:
    spoken = spoken_forms(phrase, tokenizer)
    cases = [each for form in (phrase, *spoken) for each in (form, form.capitalize(), form.title(), form.upper())]
    cases += map(fold, spoken)  # not the phrase itself: without its "&", it would win over the spoken "and"
    yield from map(tokenizer.encode, filter(None, dict.fromkeys(cases)))
    if UNSPACED.match(phrase):
        yield tokenizer.encode(phrase, begins_word=False)
