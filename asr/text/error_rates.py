"""Word and character errors between normalised texts, and how far to trust a rate."""

from collections.abc import Sequence
from dataclasses import astuple, dataclass

import jiwer
import numpy as np

from asr.text.normalise import scoring_words


@dataclass(frozen=True)
class Errors:
    words: int = 0  # in the reference
    substitutions: int = 0
    deletions: int = 0
    insertions: int = 0
    characters: int = 0
    character_errors: int = 0

    def __add__(self, other: "Errors") -> "Errors":
        return Errors(*(a + b for a, b in zip(astuple(self), astuple(other), strict=True)))

    @property
    def word_errors(self) -> int:
        return self.substitutions + self.deletions + self.insertions

    @property
    def wer(self) -> float:
        return self.word_errors / max(self.words, 1)

    @property
    def cer(self) -> float:
        return self.character_errors / max(self.characters, 1)


def word_edits(reference: str, hypothesis: str) -> list[tuple[str, list[str], list[str]]]:
    """Runs of (equal | substitute | delete | insert, reference words, hypothesis words)."""
    said, heard = scoring_words(reference), scoring_words(hypothesis)
    chunks = jiwer.process_words(" ".join(said), " ".join(heard)).alignments[0]
    return [(c.type, said[c.ref_start_idx : c.ref_end_idx], heard[c.hyp_start_idx : c.hyp_end_idx]) for c in chunks]


def count_word_errors(reference: str, hypothesis: str) -> int:
    return sum(max(len(said), len(heard)) for kind, said, heard in word_edits(reference, hypothesis) if kind != "equal")


def count_errors(reference: str, hypothesis: str) -> Errors:
    said = scoring_words(reference)
    words = jiwer.process_words(" ".join(said), " ".join(scoring_words(hypothesis)))
    letters = jiwer.process_characters(reference, hypothesis)
    wrong_letters = letters.substitutions + letters.deletions + letters.insertions
    return Errors(len(said), words.substitutions, words.deletions, words.insertions, len(reference), wrong_letters)


def bootstrap_interval(errors: Sequence[float], words: Sequence[int]) -> tuple[float, float]:
    """A 95% interval for sum(errors) / sum(words), resampling utterances. Paired, if `errors` are differences."""
    counts = np.array([errors, words], dtype=np.float64)
    generator = np.random.default_rng(0)
    sums = np.array([counts[:, generator.integers(len(words), size=len(words))].sum(axis=1) for _ in range(2000)])
    low, high = np.quantile(sums[:, 0] / np.maximum(sums[:, 1], 1), [0.025, 0.975])
    return float(low), float(high)
