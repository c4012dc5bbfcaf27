"""Finds a recording's voices among the embeddings of its phrases, by merging clusters until the rest are distinct.

A telephone or a room makes all voices alike, so no similarity marks one speaker. What counts is the contrast of two
clusters: how much more alike their phrases are within each than between them.

Shapes: P phrases, K clusters.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from asr.speakers.phrases import Floats, unit

# An embedding is its speaker's direction plus noise, which falls as the phrase grows. Each is scaled up by the share
# that is not noise, so two phrases of one voice have a similarity near 1, in quick exchanges and speeches alike.
_NOISE_SECONDS = 1.0  # the length at which that share is a half
_MIN_PHRASE = 0.8  # seconds; shorter phrases say too little to found a speaker
_MAX_PHRASES = 2000  # that are compared, spread over the recording; memory grows with its square
_MIN_SPEAKER = 2.0  # seconds of speech; a smaller cluster is a laugh, a cough or two voices at once
_SURELY_ONE = -0.1  # the margin below which two clusters are not parted even to make up a given count


class _Clusters(NamedTuple):
    voices: Floats  # [K, 192], from the one that says the most
    speakers: int  # how many of them say enough
    margin: float  # by which the nearest two have more contrast than one voice could


def find_voices(embeddings: Floats, seconds: Floats, count: int | None) -> Floats:
    """A unit vector for each speaker, from the phrases' [P, 192] and their lengths. There are at most `count`."""
    chosen = np.flatnonzero(seconds >= _MIN_PHRASE)
    chosen = chosen if len(chosen) >= (count or 1) else np.arange(len(seconds))
    chosen = chosen[np.unique(np.linspace(0, len(chosen) - 1, _MAX_PHRASES).round().astype(int))]
    lengths = seconds[chosen].astype(np.float32)
    vectors = embeddings[chosen].astype(np.float32) * np.sqrt(1 + _NOISE_SECONDS / lengths)[:, None]
    steps = list(_merges(vectors, lengths, _seeds(vectors, lengths, count or 1)))
    distinct = next(each for each in steps if each.margin > 0)
    if count is None:
        return distinct.voices[: max(1, distinct.speakers)]
    plausible = [each for each in steps if each.speakers >= count and each.margin > _SURELY_ONE]
    voices = (plausible or [distinct])[-1].voices[:count]
    while len(voices) < min(count, len(vectors)):  # one who is hard to find said little, and is not half of another
        voices = np.vstack([voices, unit(vectors[[(vectors @ voices.T).max(1).argmin()]])])
    return voices


_SEED_SIMILARITY = 0.9  # so high that a seed is all one voice
_MAX_SEEDS = 200  # time grows with its square


def _seeds(vectors: Floats, seconds: Floats, least: int) -> Floats:
    """The directions [K, 192] of small clusters, by average linkage."""
    from scipy.cluster.hierarchy import fcluster, linkage  # slow to import
    from scipy.spatial.distance import squareform

    if len(vectors) <= least:
        return unit(vectors)
    similarity = vectors @ vectors.T
    ceiling = float(similarity.max())
    tree = linkage(squareform(ceiling - similarity, checks=False), "average")
    number = 1 + np.count_nonzero(ceiling - tree[:, 2] < _SEED_SIMILARITY)
    return unit(_weights(fcluster(tree, max(number, least), "maxclust"), seconds)[:_MAX_SEEDS] @ vectors)


def _merges(vectors: Floats, seconds: Floats, voices: Floats) -> Iterator[_Clusters]:
    """Down to one cluster. Before each merge, phrases move to the nearest voice, which mends an earlier mistake."""
    while True:
        weights = _weights((vectors @ voices.T).argmax(1), seconds)
        sums, totals = weights @ vectors, weights.sum(1)
        within, between = _coherences(vectors, weights, sums), sums @ sums.T / np.outer(totals, totals)
        margins = (within[:, None] + within) / 2 - between - _limits(totals)
        np.fill_diagonal(margins, np.inf)
        yield _Clusters(unit(sums), int((totals >= _MIN_SPEAKER).sum()), float(margins.min()))
        if len(sums) == 1:
            return
        may_merge = margins <= max(0.0, margins.min())
        kept, merged = divmod(np.where(may_merge, between, -np.inf).argmax(), len(sums))
        sums[kept] += sums[merged]
        voices = unit(np.delete(sums, merged, 0))


def _weights(labels: NDArray, seconds: Floats) -> Floats:
    """The seconds [K, P] of each phrase in each cluster, from the largest."""
    weights = (labels == np.unique(labels)[:, None]) * seconds
    return weights[np.argsort(-weights.sum(1), kind="stable")]


_PRIOR_PAIRS = 8.0  # square seconds of pairs with a similarity of 1, which steady a cluster that has few of its own
_MIN_COHERENCE = 0.75  # a looser cluster is a blend of voices, which would contrast with nothing and swallow the rest


def _coherences(vectors: Floats, weights: Floats, sums: Floats) -> Floats:
    """The mean similarity [K] within each cluster. No phrase is paired with itself, so noise adds nothing."""
    squares = np.square(weights)
    similarities = np.square(sums).sum(1) - squares @ np.square(vectors).sum(1)
    pairs = np.square(weights.sum(1)) - squares.sum(1)
    return ((similarities + _PRIOR_PAIRS) / (pairs + _PRIOR_PAIRS)).clip(_MIN_COHERENCE)


_DRIFT_SECONDS, _DRIFT = (40.0, 240.0), (0.15, 0.25)  # between equal parts; a manner changes more over minutes
_FRINGE = 0.45  # if one part is far smaller, since shouts, laughs and crosstalk form small clusters near a real voice
_CHANCE = 0.4  # more, over each part's seconds, since a few phrases that were picked as alike are partly so by chance


def _limits(totals: Floats) -> NDArray:
    """The most contrast [K, K] that two parts of one voice would have, from their seconds."""
    first, second = totals[:, None], totals
    drift, imbalance = np.interp(first + second, _DRIFT_SECONDS, _DRIFT), ((first - second) / (first + second)) ** 4
    return drift + imbalance * (_FRINGE - drift) + _CHANCE * (1 / first + 1 / second)
