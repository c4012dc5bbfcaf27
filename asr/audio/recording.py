"""Any audio input as a stream of mono 16 kHz blocks."""

import io
import math
import os
import shutil
import tempfile
import weakref
from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np
import soxr

from asr.audio import SAMPLE_RATE, Samples
from asr.audio.containers import BLOCK_SECONDS, Block, declared_seconds, read_blocks
from asr.errors import AsrError, UsageError, cause

MIN_RATE, MAX_RATE = 1_000, 768_000

Audio = Any  # a path, a binary file object, or (samples, rate)

MIN_PEAK = 0.1  # of full scale; quieter audio is raised to this, a level that models have met
MAX_GAIN = 1000.0  # amplitude ratio (60 dB), so that near-silence is not raised without limit
# Of the loudest channel's energy. The first channel above it is the reference for polarity, so that equal
# channels don't swap roles between blocks.
_MIN_REFERENCE_ENERGY = 0.5
_INVERSION_CORRELATION = -0.5  # with the reference; a channel below it would cancel that in the downmix


class Packed(ABC):
    """An audio file that lies inside another file."""

    __slots__ = ()

    @abstractmethod
    def content(self) -> bytes: ...


class Recording:
    """One input, or the part that begins at `start` and lasts `seconds`. Nothing is read until it is asked for."""

    def __init__(
        self,
        audio: Audio,
        *,
        name: str = "",
        start: float = 0.0,
        seconds: float | None = None,
        track: int | None = None,
        channel: int | None = None,
        on_block: Callable[[], None] = lambda: None,
    ) -> None:
        """Tracks and channels count from 1. `on_block` may raise, to end the reading."""
        self._start, self._seconds, self._track, self._channel, self._on_block = (
            start,
            seconds,
            track,
            channel,
            on_block,
        )
        self.path = os.path.abspath(audio) if isinstance(audio, str | os.PathLike) else None
        self.warnings: list[str] = []
        self._was_opened = False
        if isinstance(audio, str | os.PathLike):
            self._audio: Any = Path(audio)
            self.name = name or os.fspath(audio)
        elif isinstance(audio, Packed) or (hasattr(audio, "read") and not isinstance(audio, io.TextIOBase)):
            self._audio = audio
            self.name = name or str(getattr(audio, "name", "file object"))
        elif isinstance(audio, tuple) and len(audio) == 2:
            self._audio = as_block(*audio)
            self.name = name or "samples"
        else:
            raise UsageError("audio must be a path, a binary file object, or samples with their rate")

    def blocks(self, channel: int | None = None) -> Iterator[Samples]:
        """All channels mixed, or one of them, counted from 1. Each call starts again from the beginning."""
        remaining = None if self._seconds is None else round(self._seconds * SAMPLE_RATE)
        with self._naming_errors():
            for block in _resampled(self._raw_blocks(), channel):
                yield block[:remaining]
                if remaining is not None and (remaining := remaining - len(block)) <= 0:
                    return

    def unmixed_blocks(self) -> Iterator[Block]:
        """With their own rate and channels."""
        remaining = math.inf if self._seconds is None else self._seconds
        with self._naming_errors():
            for block in self._raw_blocks():
                yield block
                if (remaining := remaining - len(block.samples) / block.rate) <= 0:
                    return

    def read(self) -> Samples:
        return np.concatenate([np.zeros(0, np.float32), *self.blocks()])

    def channels(self) -> int:
        with self._naming_errors(), closing(self._raw_blocks()) as blocks:
            return next((block.samples.shape[1] for block in blocks), 1)

    def seconds(self) -> float:
        """As declared, or else counted."""
        return self.declared_seconds() or sum(len(samples) / rate for samples, rate in self.unmixed_blocks())

    def declared_seconds(self) -> float | None:
        """The length, where it can be had without decoding or using up a pipe."""
        if self._seconds is not None:
            return self._seconds
        if isinstance(self._audio, Block):
            return len(self._audio.samples) / self._audio.rate
        if not isinstance(self._audio, Path | Packed) or _is_pipe(self.path or ""):
            return None
        with self._naming_errors(), self._seekable() as file:
            seconds = declared_seconds(file, self._track)
        return None if seconds is None else max(0.0, seconds - self._start)

    def _raw_blocks(self) -> Generator[Block, None, None]:
        if isinstance(self._audio, Block):
            samples, rate = self._audio
            for first in range(0, len(samples), BLOCK_SECONDS * rate):
                yield Block(samples[first : first + BLOCK_SECONDS * rate], rate)
            return
        with self._seekable() as file:
            for samples, rate in read_blocks(file, self._start, self._warn, self._track):
                self._on_block()
                if self._channel and self._channel > samples.shape[1]:
                    raise AsrError(f"has no channel {self._channel}; it has {samples.shape[1]}")
                yield Block(samples[:, self._channel - 1 : self._channel] if self._channel else samples, rate)

    def _warn(self, text: str) -> None:
        if (warning := f"{self.name}: {text}") not in self.warnings:
            self.warnings.append(warning)

    @contextmanager
    def _seekable(self) -> Iterator[IO[bytes]]:
        with ExitStack() as stack:
            file = stack.enter_context(self._audio.open("rb")) if isinstance(self._audio, Path) else self._audio
            file = io.BytesIO(file.content()) if isinstance(file, Packed) else file
            if not (self._was_opened or (hasattr(file, "seekable") and file.seekable() and file.tell() == 0)):
                # An MP4's index may lie at its end, and some work reads twice, so a pipe is spooled to disk.
                self._audio = tempfile.TemporaryFile()  # noqa: SIM115
                weakref.finalize(self, self._audio.close)
                shutil.copyfileobj(file, self._audio)
                file = self._audio
            self._was_opened = True
            file.seek(0)
            if not file.read(1):
                raise AsrError("is empty (0 bytes)")
            yield file

    @contextmanager
    def _naming_errors(self) -> Iterator[None]:
        try:
            yield
        except (AsrError, OSError) as error:
            raise AsrError(f"{self.name}: {cause(error)}") from error


def normalise_level(samples: Samples) -> Samples:
    """Without its DC offset, and with very quiet or over-range audio scaled to a peak that models have met."""
    if not len(samples):
        return samples
    centred = samples - samples.mean()
    return centred * level_gain(float(np.abs(centred).max()))


def level_gain(peak: float) -> np.float32:
    return np.float32(min(min(max(peak, MIN_PEAK), 1.0) / max(peak, 1e-9), MAX_GAIN))


def _is_pipe(path: str) -> bool:
    return os.path.exists(path) and not os.path.isfile(path)


def as_block(samples: Any, rate: Any) -> Block:
    if not isinstance(rate, int | float | np.number) or not MIN_RATE <= rate <= MAX_RATE:
        raise UsageError(f"the sample rate must be a number from {MIN_RATE} to {MAX_RATE}, given after the samples")
    if hasattr(samples, "detach"):  # a tensor, perhaps in a type that NumPy lacks
        samples = (samples.float() if samples.is_floating_point() else samples).detach().cpu()
    array = np.asarray(samples)
    if array.ndim not in (1, 2) or array.dtype.kind not in "fiu":
        raise UsageError("samples must be numbers, shaped [frames], [frames, channels] or [channels, frames]")
    if array.dtype.kind != "f":
        if array.itemsize > 4:
            raise UsageError("64-bit integer samples have no known full scale; give floats, or 16- or 32-bit integers")
        half_range = 2.0 ** (8 * array.itemsize - 1)
        array = array.astype(np.float32) / half_range - (array.dtype.kind == "u")
    if array.ndim == 1:
        array = array[:, None]
    elif 0 < array.shape[0] < array.shape[1] or array.shape[1] == 0:
        array = array.T
    return Block(array.astype(np.float32, copy=False), round(float(rate)))


class Resampler:
    """Blocks of any rate, which may change, to mono at 16 kHz: all channels mixed, or one, counted from 1."""

    def __init__(self, channel: int | None = None) -> None:
        self._channel, self._rate = channel, SAMPLE_RATE
        self._stream: soxr.ResampleStream | None = None

    def push(self, block: Block) -> Samples:
        (samples, rate), channel = block, self._channel
        if not MIN_RATE <= rate <= MAX_RATE:
            raise AsrError(f"its sample rate of {rate} Hz is outside the limits of {MIN_RATE} to {MAX_RATE} Hz")
        if not np.isfinite(samples).all():
            raise AsrError("holds samples that are NaN or infinite")
        rest = np.zeros(0, np.float32)
        if rate != self._rate:
            rest = self.flush()
            self._stream, self._rate = soxr.ResampleStream(rate, SAMPLE_RATE, 1), rate
        mono = mixed_down(samples) if channel is None else samples[:, channel - 1 : channel].sum(axis=1)
        return np.concatenate([rest, mono if self._stream is None else self._stream.resample_chunk(mono)])

    def flush(self) -> Samples:
        stream, nothing = self._stream, np.zeros(0, np.float32)
        self._stream, self._rate = None, SAMPLE_RATE
        return nothing if stream is None else stream.resample_chunk(nothing, last=True)


def _resampled(blocks: Iterator[Block], channel: int | None) -> Iterator[Samples]:
    resampler = Resampler(channel)
    yield from map(resampler.push, blocks)
    if len(rest := resampler.flush()):
        yield rest


def mixed_down(samples: Samples) -> Samples:
    """The mean of the channels, after inverting any that would cancel the loudest."""
    if samples.shape[1] == 1 or not len(samples):
        return np.ascontiguousarray(samples[:, 0])
    channels = np.ascontiguousarray(samples.T)
    centred = channels - channels.mean(axis=1, keepdims=True)
    energy = np.einsum("cn,cn->c", centred, centred).astype(np.float64)
    reference = int(np.argmax(energy >= _MIN_REFERENCE_ENERGY * energy.max()))
    covariance = np.einsum("cn,n->c", centred, centred[reference])
    is_inverted = covariance < _INVERSION_CORRELATION * np.sqrt(energy * energy[reference])
    return np.where(is_inverted[:, None], -channels, channels).mean(axis=0)
