"""Divides a stream's audio into turns, by its pauses."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from asr.audio import SAMPLE_RATE, Samples
from asr.streaming.incoming import Tick


class Rule(NamedTuple):
    threshold: float  # the VAD's probability
    lead_in: float  # seconds before the speech that belong to its turn
    silence: float  # seconds that end it


class Piece(NamedTuple):
    """Of one turn."""

    start: float
    samples: Samples
    ends_turn: bool


class Turns:
    def __init__(self) -> None:
        self._taken, self._waiting = 0, np.zeros(0, np.float32)  # samples: all so far, and the last that are in no turn
        self._silent: int | None = None  # samples since the open turn's last speech

    def pieces(self, ticks: Iterable[Tick], rule: Rule | None) -> Iterator[Piece]:
        """As few as can be. Without a `rule`, all the audio is in the open turn."""
        parts = list[Samples]()
        for samples, speech in ticks:
            self._taken += len(samples)
            if rule is None or speech.max() >= rule.threshold:
                parts += [self._waiting, samples]
                self._waiting, self._silent = self._waiting[:0], 0
            elif self._silent is None:
                waiting = np.concatenate([self._waiting, samples])
                self._waiting = waiting[max(0, len(waiting) - round(rule.lead_in * SAMPLE_RATE)) :]
            else:
                parts.append(samples)
                self._silent += len(samples)
                if self._silent >= rule.silence * SAMPLE_RATE:
                    yield self._piece(parts, ends_turn=True)
                    parts, self._silent = [], None
        if parts:
            yield self._piece(parts, ends_turn=False)

    def end(self) -> Piece:
        """Now, whether or not a turn is open."""
        piece, self._waiting, self._silent = self._piece([self._waiting], ends_turn=True), self._waiting[:0], None
        return piece

    def _piece(self, parts: list[Samples], ends_turn: bool) -> Piece:
        samples = np.concatenate(parts)
        return Piece((self._taken - len(samples)) / SAMPLE_RATE, samples, ends_turn)
