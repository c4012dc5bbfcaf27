"""Word and character errors between normalised texts, and a confidence interval for a rate."""

from collections.abc import Sequence
from dataclasses import astuple, dataclass

import jiwer
import numpy as np

from asr.text.normalise import scoring_words

_RESAMPLES = 2000  # leaves 50 beyond each end of a 95% interval
_SEED = 0  # fixed, so that the same scores give the same interval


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
    ref, hyp = scoring_words(reference), scoring_words(hypothesis)
    chunks = jiwer.process_words(" ".join(ref), " ".join(hyp)).alignments[0]
    return [(c.type, ref[c.ref_start_idx : c.ref_end_idx], hyp[c.hyp_start_idx : c.hyp_end_idx]) for c in chunks]


def count_word_errors(reference: str, hypothesis: str) -> int:
    return sum(max(len(ref), len(hyp)) for kind, ref, hyp in word_edits(reference, hypothesis) if kind != "equal")


def count_errors(reference: str, hypothesis: str) -> Errors:
    ref = scoring_words(reference)
    words = jiwer.process_words(" ".join(ref), " ".join(scoring_words(hypothesis)))
    chars = jiwer.process_characters(reference, hypothesis)
    character_errors = chars.substitutions + chars.deletions + chars.insertions
    return Errors(len(ref), words.substitutions, words.deletions, words.insertions, len(reference), character_errors)


def bootstrap_interval(errors: Sequence[float], words: Sequence[int]) -> tuple[float, float]:
    """A 95% interval for sum(errors) / sum(words), resampling utterances. Paired, if `errors` are differences."""
    counts = np.array([errors, words], dtype=np.float64)
    generator = np.random.default_rng(_SEED)
    draws = (generator.integers(len(words), size=len(words)) for _ in range(_RESAMPLES))
    sums = np.array([counts[:, draw].sum(axis=1) for draw in draws])
    low, high = np.quantile(sums[:, 0] / np.maximum(sums[:, 1], 1), [0.025, 0.975])
    return float(low), float(high)
