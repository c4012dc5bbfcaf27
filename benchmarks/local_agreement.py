"""A live baseline on faster-whisper: a word is committed once two readings in a row agree on it.

This is LocalAgreement-2 (Macháček et al., 2023), with a second between readings and a buffer cut after 15 s.
"""

import time
from collections.abc import Iterator
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

import numpy as np

from asr.audio import SAMPLE_RATE
from asr.text.normalise import fold

_STEP_SECONDS, _BUFFER_SECONDS, _PROMPT_CHARACTERS = 1.0, 15.0, 200


class Commit(NamedTuple):
    word: str
    received: float  # seconds of audio that had been read
    shown: float  # on a clock that began with the audio


class LocalAgreement:
    def __init__(self, model: Path, threads: int) -> None:
        from faster_whisper import WhisperModel

        self._model = WhisperModel(str(model), device="cpu", compute_type="int8", cpu_threads=threads)
        self.busy_seconds = 0.0

    def commits(self, audio: np.ndarray) -> Iterator[Commit]:
        """As if at real speed: each reading takes all that would have arrived by the time the last one ended."""
        length, start, received, clock = len(audio) / SAMPLE_RATE, 0.0, 0.0, 0.0
        committed, pending = [], []  # each word with its start and its end
        while received < length:
            received = min(length, max(received + _STEP_SECONDS, clock))
            prompt = "".join(word for word, _, end in committed if end <= start)[-_PROMPT_CHARACTERS:]
            began = time.perf_counter()
            heard, sentence_ends = self._read(audio, start, received, prompt)
            self.busy_seconds += (spent := time.perf_counter() - began)
            clock = max(clock, received) + spent
            heard = _after(committed, heard)
            pairs = takewhile(lambda pair: fold(pair[0][0]) == fold(pair[1][0]), zip(heard, pending, strict=False))
            count = len(heard) if received == length else len(list(pairs))
            yield from (Commit(word, received, clock) for word, _, _ in heard[:count])
            committed, pending = committed + heard[:count], heard[count:]
            if committed and received - start > _BUFFER_SECONDS:
                done = committed[-1][2]
                overdue = done if received - start > 1.5 * _BUFFER_SECONDS else start
                start = max((end for end in sentence_ends[:-1] if end <= done), default=overdue)

    def _read(self, audio: np.ndarray, start: float, end: float, prompt: str) -> tuple[list, list[float]]:
        part = audio[round(start * SAMPLE_RATE) : round(end * SAMPLE_RATE)]
        settings = {"language": "en", "beam_size": 1, "temperature": 0, "word_timestamps": True}
        segments = list(self._model.transcribe(part, initial_prompt=prompt, **settings)[0])
        words = [(word.word, start + word.start, start + word.end) for each in segments for word in each.words]
        return words, [start + segment.end for segment in segments]


def _after(committed: list, heard: list) -> list:
    """Times wander from one reading to the next, so the first words may still repeat the last committed ones."""
    heard = [word for word in heard if not committed or word[1] > committed[-1][2] - 0.1]
    old, new = ([fold(word) for word, _, _ in words] for words in (committed[-5:], heard[:5]))
    return heard[next((count for count in range(5, 0, -1) if old[-count:] == new[:count]), 0) :]
