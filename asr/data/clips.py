"""A split's utterances, checked and measured, with their audio ready to be read."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from asr.audio import SAMPLE_RATE, Samples
from asr.audio.recording import Recording, normalise_level
from asr.data.utterance import MAX_OVERRUN_SECONDS, Utterance
from asr.errors import AsrError

T = TypeVar("T")
_UTTERANCES_PER_TASK = 1024
_SPOT_CHECKS = 200


@dataclass(frozen=True, slots=True)
class Clip:
    utterance: Utterance
    seconds: float
    held: NDArray[np.float16] | None = None  # the samples, when the corpus is small enough to keep in memory
    corpus: int = 0  # which of the training splits it is from

    def samples(self) -> Samples:
        if self.held is not None:
            return self.held.astype(np.float32)
        samples = _read_whole(self.utterance)
        if fault := self.utterance.overrun(seconds := len(samples) / SAMPLE_RATE):
            raise fault
        if abs(seconds - self.seconds) > MAX_OVERRUN_SECONDS:  # so it may not be the audio that its text is for
            raise AsrError(f"{self.utterance.name}: lasts {seconds:.1f} s, and not the stated {self.seconds:.1f} s")
        return samples


def measure(utterances: Sequence[Utterance], cache_hours: float, faults: list[str]) -> list[Clip]:
    """A corpus of up to `cache_hours` is decoded whole, and kept. In a larger one, stated durations are trusted."""
    stated = sum(each.seconds or 0 for each in utterances)
    is_trusted = stated > 3600 * cache_hours and _durations_hold(utterances)
    clips = list(_parallel_map(_stated_clip if is_trusted else _probe_clip, utterances, faults))
    if sum(clip.seconds for clip in clips) > 3600 * cache_hours:
        return clips
    return list(_parallel_map(_load_clip, [clip.utterance for clip in clips], faults))


def _durations_hold(utterances: Sequence[Utterance]) -> bool:
    """By a sample, which finds a column that is stale or in another unit."""
    stated = [each for each in utterances if each.seconds and not each.packed]
    for each in stated[:: 1 + len(stated) // _SPOT_CHECKS]:
        try:
            if abs(_probe_clip(each).seconds - (each.seconds or 0)) > MAX_OVERRUN_SECONDS:
                return False
        except AsrError:
            return False
    return True


def _stated_clip(utterance: Utterance) -> Clip:
    return Clip(utterance, utterance.seconds) if utterance.seconds else _probe_clip(utterance)


def _probe_clip(utterance: Utterance) -> Clip:
    if utterance.packed:  # measured for its shard's index
        return Clip(utterance, utterance.seconds or 0.0)
    available = Recording(utterance.audio, name=utterance.name).seconds() - utterance.start
    if fault := utterance.overrun(available):
        raise fault
    return Clip(
        utterance, min(utterance.seconds, available) if utterance.is_excerpt and utterance.seconds else available
    )


def _load_clip(utterance: Utterance) -> Clip:
    samples = _read_whole(utterance)
    return Clip(utterance, len(samples) / SAMPLE_RATE, samples.astype(np.float16))


def _read_whole(utterance: Utterance) -> Samples:
    recording = utterance.recording()
    samples = recording.read()
    if recording.warnings:  # its text would describe audio that is not there
        raise AsrError(recording.warnings[0])
    return normalise_level(samples)


def _parallel_map(read: Callable[[Utterance], T], utterances: Sequence[Utterance], faults: list[str]) -> Iterator[T]:
    def read_chunk(first: int) -> list[T | str]:
        results: list[T | str] = []
        for utterance in utterances[first : first + _UTTERANCES_PER_TASK]:
            try:
                results.append(read(utterance))
            except AsrError as error:
                results.append(str(error))
        return results

    pool = ThreadPoolExecutor(min(8, os.cpu_count() or 1))
    try:
        for results in pool.map(read_chunk, range(0, len(utterances), _UTTERANCES_PER_TASK)):
            faults += [result for result in results if isinstance(result, str)]
            yield from (result for result in results if not isinstance(result, str))
    finally:
        pool.shutdown(cancel_futures=True)
