"""Word errors by utterance, so that two systems can be compared in pairs."""

from collections.abc import Callable, Iterable, Sequence

import numpy as np

from asr.text.error_rates import bootstrap_interval, word_edits
from asr.text.normalise import normalise_english
from benchmarks.speech import Speech


def errors(
    speech: Sequence[Speech], heard: Iterable[str], normalise: Callable[[str], str] = normalise_english
) -> np.ndarray:
    """[2, utterances]: the errors and the words of each. An error goes to the utterance that it falls in."""
    counts = []
    for each, text in zip(speech, heard, strict=True):
        said = [normalise(utterance) for utterance in each.texts]
        lengths = [len(utterance.split()) for utterance in said]
        at_word, position = np.zeros(sum(lengths) + 1), 0
        for kind, reference, hypothesis in word_edits(" ".join(said), normalise(text)):
            at_word[position : position + len(reference)] += kind != "equal"
            at_word[max(position - 1, 0)] += len(hypothesis) * (kind == "insert")
            position += len(reference)
        counts.append([[part.sum() for part in np.split(at_word, np.cumsum(lengths)[:-1])], lengths])
    return np.concatenate(counts, 1)


def wer(counts: np.ndarray) -> str:
    return f"{100 * counts[0].sum() / counts[1].sum():.1f}"


def wer_with_interval(counts: np.ndarray) -> str:
    return "{} ({:.1f} to {:.1f})".format(wer(counts), *bootstrap_interval(100 * counts[0], counts[1]))


def difference(first: np.ndarray, second: np.ndarray) -> str:
    """In points of WER, with its 95% interval by a paired bootstrap."""
    excess, words = 100 * (first[0] - second[0]), first[1]
    return "{:+.1f} ({:+.1f} to {:+.1f})".format(excess.sum() / words.sum(), *bootstrap_interval(excess, words))
