"""Hotwords and phrases, as a prefix tree of their tokens."""

from collections.abc import Iterable, Sequence
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from asr.text.normalise import UNSPACED, fold
from asr.text.tokenizer import Tokenizer

ROOT = 0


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

    @classmethod
    def of_phrases(cls, phrases: Iterable[str], tokenizer: Tokenizer) -> "Trie":
        """In every letter case that a model is likely to write, without the spellings that need a suppressed token."""
        suppressed = set(tokenizer.suppressed)
        sequences = []
        for phrase in (" ".join(phrase.split()) for phrase in phrases):
            for spelling in dict.fromkeys([phrase, fold(phrase), phrase.capitalize(), phrase.title(), phrase.upper()]):
                sequences.append(tokenizer.encode(spelling) if spelling else [])
            if UNSPACED.match(phrase):
                sequences.append(tokenizer.encode(phrase, begins_word=False))
        return cls(tokens for tokens in sequences if suppressed.isdisjoint(tokens))

    def step(self, node: int, token: int) -> int:
        return self.children[node].get(token) or self.children[ROOT].get(token, ROOT)

    @cached_property
    def table(self) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """For each node its first edge, its count of edges and `is_end`; for each edge its token and its node."""
        counts = np.array(list(map(len, self.children)))
        edges = np.array([edge for children in self.children for edge in children.items()], np.int64).reshape(-1, 2)
        return np.stack([counts.cumsum() - counts, counts, np.array(self.is_end)], axis=1), edges
