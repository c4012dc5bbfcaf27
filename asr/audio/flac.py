"""What a FLAC's frames say about its length, since its header can be wrong, or be that of the first of several."""

import os
import re
from collections.abc import Iterator
from functools import reduce
from itertools import count, pairwise, takewhile
from typing import IO

from asr.files import read_at

_HEADER = re.compile(rb"fLaC[\0\x80]\0\0\x22")  # the mark, and the start of the STREAMINFO block
_HEADER_BYTES, _LENGTH_MASK = 26, (1 << 36) - 1  # up to the length in samples, which is the last 36 bits
_FRAME = re.compile(rb"\xff[\xf8\xf9](?=(.{8,14}))", re.DOTALL)
_BLOCK_SIZES = (0, 192, 576, 1152, 2304, 4608, 0, 0, *(256 << shift for shift in range(8)))
_PROBE_BYTES, _TAIL_BYTES, _SEARCH_BYTES = 1 << 16, 1 << 18, 1 << 20
_PROBE_RATIO = 0.6  # of each probe's place to the next one's; above a half, so that two lie around the first join


def stream_starts(file: IO[bytes]) -> list[int]:
    """Of FLAC files laid end to end. A long file is only probed, since each excerpt of it asks again."""
    end = file.seek(0, os.SEEK_END)
    if not (header := _header(file)) or (end > _SEARCH_BYTES and _counts_upward(file, header, end)):
        return [0]
    marks = (
        position + match.start()
        for position in range(0, end, _SEARCH_BYTES)
        for match in _HEADER.finditer(read_at(file, position, _SEARCH_BYTES + 7))
    )
    return [0, *list(marks)[1:]]


def mended_header(file: IO[bytes]) -> bytes | None:
    """The file's first bytes with its true length, if they state a shorter one. A length of 0 stands for unknown."""
    if not _HEADER.match(header := read_at(file, 0, _HEADER_BYTES)):
        return None
    stated, found = int.from_bytes(header) & _LENGTH_MASK, _last_sample(file, header)
    if not 0 < stated < found <= _LENGTH_MASK or len(stream_starts(file)) > 1:
        return None
    return (int.from_bytes(header) - stated + found).to_bytes(_HEADER_BYTES)


def _header(file: IO[bytes]) -> bytes | None:
    """Some taggers put ID3 before it."""
    tag = read_at(file, 0, 10)
    start = 10 + reduce(lambda size, byte: size << 7 | byte, tag[6:], 0) if tag.startswith(b"ID3") else 0
    return header if _HEADER.match(header := read_at(file, start, _HEADER_BYTES)) else None


def _counts_upward(file: IO[bytes], header: bytes, end: int) -> bool:
    """Whether the frames' numbers rise all the way to the stated length, as they do in one stream."""
    places = takewhile(lambda place: place > _PROBE_BYTES, (int(end * _PROBE_RATIO**step) for step in count(1)))
    probed = (next(_frames(read_at(file, place, _PROBE_BYTES), header), None) for place in places)
    samples = [_last_sample(file, header), *(frame.start for frame in probed if frame)]
    return samples[0] == int.from_bytes(header) & _LENGTH_MASK and all(a > b for a, b in pairwise(samples))


def _last_sample(file: IO[bytes], header: bytes) -> int:
    """By two frames that follow each other, since audio can look like one by chance. Tags may come after them."""
    for position in range(file.seek(0, os.SEEK_END), 0, -_TAIL_BYTES // 2):
        frames = list(_frames(read_at(file, max(0, position - _TAIL_BYTES), _TAIL_BYTES), header))
        if ends := [after.stop for before, after in pairwise(frames) if before.stop == after.start]:
            return ends[-1]
    return 0


def _frames(data: bytes, header: bytes) -> Iterator[range]:
    """The samples of each frame that begins in `data` (RFC 9639, section 9.1)."""
    for match in _FRAME.finditer(data):
        frame = match[0] + match[1]
        size_code, rate_code = divmod(frame[2], 16)
        ones = 8 - (frame[4] ^ 0xFF).bit_length()  # its number is coded as in UTF-8
        size_at = 4 + max(ones, 1)
        rate_at = size_at + {6: 1, 7: 2}.get(size_code, 0)
        checksum_at = rate_at + {12: 1, 13: 2, 14: 2}.get(rate_code, 0)
        if size_code and checksum_at < len(frame) and reduce(_crc8, frame[: checksum_at + 1], 0) == 0:
            number = reduce(lambda high, byte: high << 6 | byte & 0x3F, frame[5:size_at], frame[4] & 0x7F >> ones)
            first = number if frame[1] & 1 else number * int.from_bytes(header[10:12])
            yield range(first, first + (_BLOCK_SIZES[size_code] or int.from_bytes(frame[size_at:rate_at]) + 1))


def _crc8(checksum: int, byte: int) -> int:
    checksum ^= byte
    for _ in range(8):
        checksum = checksum << 1 ^ 0x107 * (checksum >> 7)
    return checksum
