"""Finds a recording's voices among the embeddings of its phrases."""

import numpy as np
from numpy.typing import NDArray

from asr.speakers.phrases import Floats

# An embedding is its speaker's direction plus noise, which falls as the phrase grows. Similarities are divided by
# the share that is not noise, so one threshold suits quick exchanges and speeches alike.
_NOISE_SECONDS = 1.0  # the length at which that share is a half
_SAME_VOICE = 0.6  # the mean similarity above which two clusters are one speaker
_SURELY_SAME = 0.65  # and above which they are not parted even to make up a given count
# Shouts, laughs and crosstalk form small clusters near a real voice. So a cluster's similarity to a larger one, as
# a share of that one's to itself, must be below a limit that rises from `_MIN_SPEAKER` to `_AMPLE_SPEAKER` seconds.
_LIMITS = (0.5, 0.7)
_AMPLE_SPEAKER = 15.0
_MIN_PHRASE = 0.8  # seconds; shorter phrases say too little to found a speaker
_MIN_SPEAKER = 2.0  # seconds of speech; a smaller cluster is a laugh, a cough or two voices at once
_MAX_PHRASES = 2000  # that are compared, spread over the recording; memory grows with its square


def find_voices(embeddings: Floats, seconds: Floats, count: int | None) -> Floats:
    """A unit vector for each speaker, from the phrases' [P, 192] and their lengths. There are at most `count`."""
    chosen = np.flatnonzero(seconds >= _MIN_PHRASE)
    chosen = chosen if len(chosen) >= (count or 1) else np.arange(len(seconds))
    chosen = chosen[np.unique(np.linspace(0, len(chosen) - 1, _MAX_PHRASES).round().astype(int))]
    vectors, lengths = embeddings[chosen].astype(np.float32), seconds[chosen]
    corrected = vectors * np.sqrt(1 + _NOISE_SECONDS / lengths)[:, None]
    clusters = _clusters(corrected @ corrected.T, lengths, count)
    voices = np.stack([lengths[members] @ vectors[members] for members in clusters])
    return voices / np.linalg.norm(voices, axis=1, keepdims=True).clip(1e-9)


def _clusters(similarity: Floats, seconds: Floats, count: int | None) -> list[NDArray]:
    """Average linkage, undone from the top until each cluster is one voice, or `count` of them are large enough."""
    from scipy.cluster.hierarchy import linkage  # slow to import
    from scipy.spatial.distance import squareform

    size, ceiling = len(seconds), float(similarity.max())
    merges = linkage(squareform(ceiling - similarity, checks=False), "average") if size > 1 else np.zeros((0, 4))
    members, totals = [np.array([index]) for index in range(size)], list(seconds)
    for left, right in merges[:, :2].astype(int):
        members.append(np.concatenate([members[left], members[right]]))
        totals.append(totals[left] + totals[right])

    def cut(same_voice: float, min_seconds: float) -> list[int]:
        nodes = {len(members) - 1}
        for node in range(len(members) - 1, size - 1, -1):
            left, right, distance, _ = merges[node - size]
            if ceiling - distance > same_voice or sum(totals[each] >= min_seconds for each in nodes) == count:
                break
            nodes ^= {node, int(left), int(right)}
        return sorted((node for node in nodes if totals[node] >= min_seconds), key=lambda node: -totals[node])

    if count:  # a speaker who is hard to find said little, and is not half of another
        nodes = cut(_SURELY_SAME, _MIN_SPEAKER)
        return [members[node] for node in (nodes if len(nodes) == count else cut(np.inf, 0.0))]
    kept = list[NDArray]()
    for node in cut(_SAME_VOICE, _MIN_SPEAKER):
        limit = np.interp(totals[node], [_MIN_SPEAKER, _AMPLE_SPEAKER], _LIMITS)
        if all(
            similarity[np.ix_(members[node], other)].mean() <= limit * _coherence(similarity, other) for other in kept
        ):
            kept.append(members[node])
    return kept or [members[-1]]


def _coherence(similarity: Floats, members: NDArray) -> float:
    among = similarity[np.ix_(members, members)]
    return float((among.sum() - among.trace()) / (among.size - len(members))) if len(members) > 1 else 1.0
