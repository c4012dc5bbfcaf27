"""Word times: the model's token times say roughly where each edge is, and the audio says exactly.

One Viterbi search lays out the letters of a window's words over its T hops. Two words either share a boundary or have
a pause between them. A layout scores how well the audio fits it, less a cost for each edge's distance from where the
tokens put it.
"""

from collections.abc import Sequence

import numpy as np

from asr.align.acoustics import Scores
from asr.align.letters import ANY_SOUND, HOP_SECONDS, SILENCE, letter_classes, spoken_characters
from asr.align.pauses import Span
from asr.align.timing import EdgeFit, TokenTimes
from asr.align.words import WordTokens

_PAUSE_COST = 3.0  # nats for each pause, so that a stop consonant's closure is not taken for one
_MIN_PAUSE_HOPS = 2
_MIN_WORD_HOPS = 2  # a letter takes at least one
_MAX_LETTERS = 10  # of a token, that count; the fits have seen few longer tokens
_MAX_REACH = 0.5  # seconds from a token's peak; if the next token starts later, a pause lies between
# Seconds that a word may spread beyond where its tokens put it. Further off is laughter, or speech with no words.
_MAX_SPREAD = 0.5
_SPREAD_COST = 1e3  # nats for each second beyond that, which is more than any letter gains


def word_times(words: Sequence[WordTokens], pieces: Sequence[bytes], times: TokenTimes, sums: Scores) -> list[Span]:
    """In order and without overlap. `sums` are the window's `running_scores`, whose last hop may pass its end."""
    if not words:
        return []
    spellings = [letter_classes(word.text) or [ANY_SOUND] for word in words]
    spellings = [letters + letters[-1:] * (_MIN_WORD_HOPS - len(letters)) for letters in spellings]
    layout = _best_layout(spellings, _expected_edges(words, pieces, times), times.fit, sums)
    return [(start * HOP_SECONDS, end * HOP_SECONDS) for start, end in layout]


def spell_out(starting: Scores, sums: Scores, letters: Sequence[int], min_hops: int) -> tuple[Scores, list[Scores]]:
    """From the best score [T + 1] for each start of a word, to that for each end, and what `trace_letters` needs.

    A letter that lasts from s to e adds sums[e] - sums[s], so the best s for each e is a running maximum.
    """
    entries = []
    for letter in letters:
        entries.append(starting - sums[letter])
        starting = _best_earlier(entries[-1], min_hops) + sums[letter]
    return starting, entries


def trace_letters(entries: Sequence[Scores], end: int, min_hops: int) -> list[int]:
    """Each letter's first hop, in a word that ends at `end`."""
    edges = [end]
    for entry in reversed(entries):
        edges.append(int(entry[: edges[-1] - min_hops + 1].argmax()))
    return edges[:0:-1]


def _expected_edges(words: Sequence[WordTokens], pieces: Sequence[bytes], times: TokenTimes) -> Scores:
    """[words, 3] in seconds: each one's start after a pause, its boundary with the next, and its end before a pause.

    Spaces and punctuation have no sound, and are timed anywhere in a pause, so they are passed over. Part of a
    character counts as a letter.
    """
    counts = [len(spoken_characters(piece.decode(errors="replace"))) for piece in pieces]
    spoken = [[token for token in range(word.first, word.end) if counts[token]] or [word.first] for word in words]
    first, last = np.array([(tokens[0], tokens[-1]) for tokens in spoken]).T
    following = np.append(first[1:], last[-1])
    # A written word that the tokenizer cannot spell has no tokens, and may stand after the last one.
    peaks, letters = np.append(times.peaks, times.starts[-1]), np.minimum([*counts, 0], _MAX_LETTERS)
    reach = np.clip(np.append(times.starts[1:], times.starts[-1]) - peaks, 0, _MAX_REACH)[last]
    fit, peak = times.fit, peaks[last]
    starts = peaks[first] + fit.start_offset + fit.start_per_letter * letters[first]
    ends = peak + fit.end_offset + fit.end_reach * reach + fit.end_per_letter * letters[last]
    joins = peak + fit.join_offset + fit.join_reach * reach + fit.join_per_letter * letters[last]
    joins += fit.join_share * (peaks[following] - peak) + fit.join_per_next_letter * letters[following]
    return np.stack([starts, joins, ends], 1)


def _best_layout(spellings: Sequence[list[int]], expected: Scores, fit: EdgeFit, sums: Scores) -> list[tuple[int, int]]:
    """In hops. Each array [T + 1] holds the best score of the words so far, for each time that an edge could have."""
    room, pause, min_pause = sums.shape[1] - 1, sums[SILENCE], _MIN_PAUSE_HOPS
    min_hops = int(sum(map(len, spellings)) <= room)  # a text that is too long for its audio still gets times
    late = np.arange(-room, room + 1) * HOP_SECONDS
    too_late = _SPREAD_COST * np.maximum(late - _MAX_SPREAD, 0)
    start_costs, join_costs, end_costs = np.outer([fit.start_cost, fit.join_cost, fit.end_cost], np.abs(late))
    # For each edge, the slice of those costs that has its zero at the edge's expected time.
    hops = np.clip((expected / HOP_SECONDS).round(), 0, room).astype(int)
    around = [[slice(room - hop, 2 * room - hop + 1) for hop in edges] for edges in hops.tolist()]

    steps, joined, paused = [], np.full(room + 1, -np.inf), np.zeros(room + 1)
    for letters, (start, join, end) in zip(spellings, around, strict=True):
        apart = paused + pause - start_costs[start]
        ending, entries = spell_out(np.maximum(joined, apart) - too_late[::-1][start], sums, letters, min_hops)
        ending -= too_late[end]
        pausing = ending - pause - end_costs[end]
        steps.append((joined >= apart, entries, pausing))
        joined, paused = ending - join_costs[join], _best_earlier(pausing, min_pause) - _PAUSE_COST

    layout, latest, joins_next = [], room, False
    for is_joined, entries, pausing in reversed(steps):
        last = latest if joins_next else int(pausing[: latest + 1].argmax())
        first = trace_letters(entries, last, min_hops)[0]
        layout.append((first, last))
        joins_next = bool(is_joined[first])
        latest = first if joins_next else first - min_pause
    return layout[::-1]


def _best_earlier(scores: Scores, hops: int) -> Scores:
    """For each time, the best of the scores that lie at least so many hops before it."""
    best = np.empty_like(scores)
    best[:hops] = -np.inf
    np.fmax.accumulate(scores[: max(0, len(scores) - hops)], out=best[hops:])
    return best
