"""Files that a decoder would read only in part: those whose header was never finished, and streams laid end to end."""

import io
import os
import re
import struct
from typing import IO, Any

from asr.audio.flac import mended_header, stream_starts
from asr.files import read_at

_CHUNK_NAME = re.compile(rb"[ -~]{4}")
_TRAILERS = (b"ID3", b"id3 ", b"LIST", b"TAG", b"APETAGEX", b"RIFF")  # what may follow the audio, whole or cut off
_MIN_EXTRA_BYTES, _MAX_PADDING_BYTES = (
    1024,
    1 << 16,
)  # less than the first is padding, and so are zeros up to the second
_RF64_SIZES = 20  # where it states the file's size, and then the audio's
_MAX_CHUNKS = 1000
_UNKNOWN_SIZE = 0x7FFF0000  # a program that writes to a pipe puts a size from here upward in the header
_OGG_HEADER = struct.Struct("<4sxB8xI8xB")  # the mark, the flags, the stream's serial number, the count of segments
_OGG_FIRST_PAGE = 2


class _View(io.RawIOBase):
    """Part of a file, with some of its first bytes replaced."""

    def __init__(self, file: IO[bytes], start: int, end: int, head: bytes = b"") -> None:
        self._file, self._start, self._size, self._head, self._position = file, start, end - start, head, 0

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = max(0, offset + (0, self._position, self._size)[whence])
        return self._position

    def readinto(self, buffer: Any) -> int:
        self._file.seek(self._start + self._position)
        data = self._file.read(max(0, min(len(buffer), self._size - self._position)))
        head = self._head[self._position : self._position + len(data)]
        buffer[: len(data)] = head + data[len(head) :]
        self._position += len(data)
        return len(data)


def with_true_size(file: IO[bytes]) -> Any:
    """A recorder that dies leaves the length that it last wrote. Then this is a view of the file with that mended."""
    end, header = file.seek(0, os.SEEK_END), read_at(file, 0, 12)
    if flac_head := mended_header(file):
        return _View(file, 0, end, flac_head)
    if header[:4] + header[8:] not in (b"RIFFWAVE", b"RF64WAVE", b"RIFXWAVE", b"FORMAIFF", b"FORMAIFC") or end < 44:
        return file
    order, position, audio = "<" if header[:4] in (b"RIFF", b"RF64") else ">", 12, None
    long_size = struct.unpack("<Q", read_at(file, _RF64_SIZES + 8, 8))[0] if header[:4] == b"RF64" else None
    for _ in range(_MAX_CHUNKS):
        if end - position < 8:
            return file
        name, size = struct.unpack(f"{order}4sI", start := read_at(file, position, 8))
        if audio is not None and start.startswith(_TRAILERS):
            return file
        if audio is not None and not (_CHUNK_NAME.fullmatch(name) and position + 8 + size <= end + 1):
            break
        audio = position if audio is None and name in (b"data", b"SSND") else audio
        size = long_size if long_size is not None and name == b"data" else size
        following = position + 8 + size
        position = following + (size % 2 and not read_at(file, following, 1).strip(b"\0"))  # not every writer pads
    if audio is None or end - position < _MIN_EXTRA_BYTES or audio > 1 << 24:
        return file
    if end - position <= _MAX_PADDING_BYTES and not any(read_at(file, position, end - position)):
        return file
    head = bytearray(read_at(file, 0, audio + 8))
    if long_size is not None:
        head[_RF64_SIZES : _RF64_SIZES + 16] = struct.pack("<QQ", end - 8, end - audio - 8)
    for at in (4, audio + 4) if long_size is None else ():
        struct.pack_into(f"{order}I", head, at, min(end - at - 4, 0xFFFFFFFF))
    return _View(file, 0, end, bytes(head))


def is_cut_short(file: IO[bytes]) -> bool:
    """Whether a WAV or AIFF holds less audio than its header says. The decoders read what is there, in silence."""
    end, position, form = file.seek(0, os.SEEK_END), 12, read_at(file, 0, 4)
    for _ in range(_MAX_CHUNKS if form in (b"RIFF", b"RIFX", b"FORM") else 0):
        header = read_at(file, position, 8)
        size = int.from_bytes(header[4:], "little" if form == b"RIFF" else "big")
        if header[:4] in (b"data", b"SSND"):
            return end - position - 8 < size < _UNKNOWN_SIZE
        position += 8 + size + size % 2
    return False


def split_streams(file: IO[bytes]) -> list[Any]:
    """WAV or FLAC files laid end to end, or the links of a chained Ogg, as radio is recorded. Any other is one part."""
    end, position, starts, was_first = file.seek(0, os.SEEK_END), 0, stream_starts(file), True
    while (header := read_at(file, starts[-1], 8)).startswith(b"RIFF") and len(starts) < _MAX_CHUNKS:
        if read_at(file, following := starts[-1] + 8 + int.from_bytes(header[4:], "little"), 4) != b"RIFF":
            break
        starts.append(following)
    while len(header := read_at(file, position, _OGG_HEADER.size)) == _OGG_HEADER.size:
        mark, flags, _, segments = _OGG_HEADER.unpack(header)
        if mark != b"OggS":  # after a link that was cut off in mid-page, the next begins inside that page
            back = max(starts[-1] + 1, position - (1 << 16))
            found = read_at(file, back, 1 << 17).find(b"OggS\0\2") if position else -1
            if found < 0:
                break
            position, was_first = back + found, False
            continue
        starts += [position] * bool(flags & _OGG_FIRST_PAGE and not was_first)
        position, was_first = position + _OGG_HEADER.size + segments + sum(file.read(segments)), flags & _OGG_FIRST_PAGE
    return [file] if len(starts) == 1 else [_View(file, *ends) for ends in zip(starts, [*starts[1:], end], strict=True)]
