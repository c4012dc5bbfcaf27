"""Raw blocks out of audio and video files: libsndfile for the lossless formats, FFmpeg's libraries for the rest.

FFmpeg alone would not do. It refuses a big-endian WAV of floats, and takes five times as long over any WAV.
"""

from collections.abc import Callable, Generator, Iterator
from contextlib import suppress
from itertools import pairwise
from typing import IO, Any, NamedTuple

import numpy as np
import soundfile

from asr.audio import Samples
from asr.audio.mending import is_cut_short, split_streams, with_true_size
from asr.errors import AsrError

BLOCK_SECONDS = 4
MAX_GAP_SECONDS = 24 * 3600

_RESTARTING = ("mpegts", "mpeg")  # formats whose files can be laid end to end, each with a clock of its own

Warn = Callable[[str], None]

# Seconds. Timestamps are rounded (to milliseconds in Matroska), so only a clear jump counts as a gap.
_MIN_GAP = 0.05
_MAX_RESTARTING_GAP = 300.0  # seconds; where clocks restart, a longer jump is a join and no dropout
_SEEK_PREROLL = 1.0  # seconds; a lossy decoder needs the frames before the first that is wanted
# A header's duration is approximate, so a file is truncated only below this fraction of it, less the slack.
_MIN_DECODED_FRACTION = 0.98
_DURATION_SLACK = 0.5  # seconds


class Block(NamedTuple):
    samples: Samples  # [frames, channels]
    rate: int


def read_blocks(file: IO[bytes], start: float, warn: Warn, track: int | None = None) -> Iterator[Block]:
    """From `start` seconds on, on the container's clock. By default, of the track that a player would play."""
    if (mended := with_true_size(file)) is not file:
        warn("its header was never finished, and gives too short a length; all of its audio was read")
    file, is_short = mended, is_cut_short(mended)
    sound = _open_lossless(file) if track in (None, 1) else None
    if sound is not None:
        with sound:
            if is_short:
                warn(_truncation_warning(sound.frames / sound.samplerate))
            try:
                if start:
                    sound.seek(min(round(start * sound.samplerate), sound.frames))
                while len(samples := sound.read(BLOCK_SECONDS * sound.samplerate, "float32", always_2d=True)):
                    yield Block(samples, sound.samplerate)
                    start += len(samples) / sound.samplerate
                return
            except soundfile.SoundFileError:
                pass  # libsndfile gives up the whole block at a damaged frame; FFmpeg reads on from here
    yield from _join_frames(_decode_with_ffmpeg(file, start, warn, track))


def stream_blocks(pipe: Any) -> Iterator[Block]:
    """From an unseekable stream, buffering as little as possible to probe it."""
    with _av_open(pipe, {"probesize": "2048", "analyzeduration": "1", "max_size": "2048"}) as container:
        yield from (block for _, block in _decode_frames(container, _track(container, None), []))


def declared_seconds(file: IO[bytes], track: int | None = None) -> float | None:
    """The length that the header states, if it states one."""
    file = with_true_size(file)
    sound = _open_lossless(file)
    if sound is not None:
        with sound:
            return sound.frames / sound.samplerate
    with _open_container(file) as container:
        return None if len(split_streams(file)) > 1 else _track_seconds(container, _track(container, track))


def _open_lossless(file: IO[bytes]) -> soundfile.SoundFile | None:
    file.seek(0)
    if file.read(4) not in (b"RIFF", b"RIFX", b"RF64", b"fLaC", b"FORM", b"NIST") or len(split_streams(file)) > 1:
        return None
    file.seek(0)
    try:
        sound = soundfile.SoundFile(_Nameless(file))
    except soundfile.SoundFileError:
        return None
    if 0 < sound.frames < 2**62:  # otherwise it was written to a pipe, with no length
        return sound
    sound.close()
    return None


class _Nameless:
    """Hides a file's name, so that its content alone decides the format."""

    def __init__(self, file: IO[bytes]) -> None:
        self.read, self.seek, self.tell = file.read, file.seek, file.tell


def _open_container(file: IO[bytes]) -> Any:
    file.seek(0)
    return _av_open(_Nameless(file), {})


def _av_open(source: Any, options: dict[str, str]) -> Any:
    import av

    # Older tags are often not UTF-8. PyAV 19 takes them as they are, and Python 3.11 gets only an earlier one.
    lenient: dict[str, Any] = {"metadata_errors": "ignore"} if int(av.__version__.partition(".")[0]) < 19 else {}
    try:
        # With no protocol allowed, a playlist posing as audio cannot open other files or addresses.
        container = av.open(source, "r", options=options | {"protocol_whitelist": "none"}, **lenient)
    except (av.FFmpegError, OSError, ValueError) as error:
        raise AsrError("not audio or video, or too damaged to read") from error
    if not container.streams.audio:
        container.close()
        raise AsrError("has no audio track")
    return container


def _track(container: Any, number: int | None, warn: Warn = lambda _: None) -> Any:
    tracks = list(container.streams.audio)
    if number is not None and number > len(tracks):
        raise AsrError(f"has no audio track {number}; it has {len(tracks)}")
    if number is not None:
        return tracks[number - 1]
    usable = [each for each in tracks if each.codec_context is not None] or tracks
    chosen = next((each for each in usable if each.disposition & each.disposition.default), usable[0])
    if len(tracks) > 1:
        names = [
            " ".join(filter(None, [str(n), x.language, x.metadata.get("title", "")[:40]]))
            .encode(errors="ignore")
            .decode()
            for n, x in enumerate(tracks, 1)
        ]
        own = names.pop(tracks.index(chosen))
        warn(f"audio track {own} was read; --audio-track chooses another ({', '.join(names)})")
    return chosen


def _track_seconds(container: Any, track: Any) -> float | None:
    format_name = container.format.name
    if format_name in _RESTARTING:  # their length is guessed from the last timestamp
        return None
    # For a bare stream FFmpeg guesses from the first frames' bit rate. An MP3's index also gives it a start time.
    if format_name in ("aac", "ac3", "eac3", "amr") or (format_name == "mp3" and not track.start_time):
        return None
    if track.duration:
        return float(track.duration * track.time_base)
    return container.duration / 1e6 if container.duration and len(container.streams) == 1 else None


def _decode_with_ffmpeg(file: IO[bytes], start: float, warn: Warn, number: int | None) -> Iterator[Block]:
    parts, errors, reached, expected = split_streams(file), list[Exception](), 0.0, 0.0
    for part in parts:
        try:
            for container, track in _tracks_in_turn(part, number, warn):
                stated = _track_seconds(container, track)
                may_seek = len(parts) == 1 and container.format.name not in _RESTARTING
                seconds = yield from _on_the_clock(container, track, max(0.0, start - reached), may_seek, errors, warn)
                reached, expected = reached + seconds, expected + (stated or 0.0)
        except AsrError as error:
            if part is parts[0]:
                raise
            errors.append(error)  # a recording that stopped just as a new link began
    if not reached and errors:
        raise AsrError("its audio track cannot be decoded")
    if max(reached, start) < _MIN_DECODED_FRACTION * expected - _DURATION_SLACK:
        warn(_truncation_warning(max(reached, start)))
    elif errors:
        warn("is damaged in places; the rest was read")


def _tracks_in_turn(file: IO[bytes], number: int | None, warn: Warn) -> Iterator[tuple[Any, Any]]:
    """One track; or in joined broadcasts, whose parts may number their audio differently, each that follows it."""
    import av

    with _open_container(file) as container:
        if number or container.format.name not in _RESTARTING or len(container.streams.audio) == 1:
            yield container, _track(container, number, warn)
            return
        spans: dict[int, list[int]] = {}  # each track's first and last byte
        with suppress(av.FFmpegError, IndexError):
            for packet in (each for each in container.demux(*container.streams.audio) if each.pos is not None):
                spans.setdefault(packet.stream.index, [packet.pos, 0])[1] = packet.pos
        is_serial = all(before[1] < after[0] for before, after in pairwise(spans.values()))
        indices = [*spans] if spans and is_serial else [_track(container, None, warn).index]
    for index in indices:
        with _open_container(file) as container:
            yield container, container.streams[index]


def _on_the_clock(
    container: Any, track: Any, start: float, may_seek: bool, errors: list[Exception], warn: Warn
) -> Generator[Block, None, float]:
    """With silence in the gaps between its frames. Returns the time that it reached."""
    import av

    origin, seeks = (container.start_time or 0) / 1e6, may_seek and start > _SEEK_PREROLL
    if seeks:
        try:
            container.seek(int((origin + start - _SEEK_PREROLL) * 1e6))
        except av.FFmpegError:
            container.seek(0)
    clock, may_restart = None, container.format.name in _RESTARTING
    for time, (samples, rate) in _decode_frames(container, track, errors):
        stamp = (clock or 0.0) if time is None else time - origin
        if clock is None:
            clock = min(stamp, start) if seeks else 0.0
        if may_restart and not -_SEEK_PREROLL < stamp - clock < _MAX_RESTARTING_GAP:
            if stamp > clock:
                warn(f"its clock jumps ahead at {clock:.0f} s, which was taken for a join and not for silence")
            origin, stamp = origin + stamp - clock, clock
        if stamp - clock > MAX_GAP_SECONDS:
            raise AsrError(f"its timestamps jump by more than the limit of {MAX_GAP_SECONDS // 3600} hours")
        if stamp - clock > _MIN_GAP:
            yield from _silence(stamp - max(clock, start), rate, samples.shape[1])
            clock = stamp
        yield Block(samples[max(0, round((start - clock) * rate)) :], rate)
        clock += len(samples) / rate
    return clock or start


def _decode_frames(container: Any, track: Any, errors: list[Exception]) -> Iterator[tuple[float | None, Block]]:
    """Every frame that can be decoded, with its timestamp. The format may change from one to the next."""
    import av

    converters: dict[tuple[str, str, int], Any] = {}
    try:
        for packet in container.demux(track):
            try:
                frames = packet.decode()
            except av.FFmpegError as error:
                errors.append(error)
                continue
            for frame in frames:
                layout = (frame.format.name, frame.layout.name, frame.sample_rate)
                if layout not in converters:
                    converters[layout] = av.AudioResampler(format="flt")
                for floats in converters[layout].resample(frame):
                    yield frame.time, Block(floats.to_ndarray().reshape(floats.samples, -1), frame.sample_rate)
    except av.FFmpegError as error:
        errors.append(error)


def _silence(seconds: float, rate: int, channels: int) -> Iterator[Block]:
    for remaining in range(round(seconds * rate), 0, -rate):
        yield Block(np.zeros((min(remaining, rate), channels), np.float32), rate)


def _join_frames(frames: Iterator[Block]) -> Iterator[Block]:
    """Joins a codec's short frames into blocks that are long enough to compare channels in."""
    pending: list[Samples] = []
    count, layout = 0, (0, 0)
    for samples, rate in frames:
        if pending and (layout != (rate, samples.shape[1]) or count >= BLOCK_SECONDS * rate):
            yield Block(np.concatenate(pending), layout[0])
            pending, count = [], 0
        pending.append(samples)
        count, layout = count + len(samples), (rate, samples.shape[1])
    if pending:
        yield Block(np.concatenate(pending), layout[0])


def _truncation_warning(seconds: float) -> str:
    return f"is cut short; only the first {seconds:.1f} s could be read"
