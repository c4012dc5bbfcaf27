"""Parquet files with the audio inside, as Hugging Face's datasets are stored.

A row can only be read with its whole row group. So training goes through a few groups at a time, which stay in memory.
"""

from collections import OrderedDict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from threading import Lock
from typing import Any

from asr.audio.recording import Packed
from asr.errors import AsrError, cause

POOL_BYTES = 512 << 20  # of row groups, in each rank: about 8 hours of FLAC

_groups, _reading = OrderedDict[tuple[str, int], Any](), Lock()  # the most recently used is last


@dataclass(frozen=True, slots=True)
class ParquetRow(Packed):
    path: str
    column: str
    group: int
    group_bytes: int
    row: int

    def content(self) -> bytes:
        with _reading:
            if (key := (self.path, self.group)) not in _groups:
                while _groups and self.group_bytes + sum(size for size, _ in _groups.values()) > POOL_BYTES:
                    _groups.popitem(last=False)
                _groups[key] = self.group_bytes, self._read_group()
            _groups.move_to_end(key)
            return _groups[key][1][self.row].as_py() or b""

    def _read_group(self) -> Any:
        with _opened(self.path) as file:
            return file.read_row_group(self.group, [self.column], use_threads=False).flatten().column(0)


def parquet_rows(path: Path) -> Iterator[tuple[str, dict[str, Any], tuple[str, int, int, int]]]:
    """Each row's number, its fields, and the place of its audio, which is not read."""
    try:
        with _opened(path) as file:
            leaves = [file.schema.column(index) for index in range(len(file.schema))]
            audio, first = _audio_column(leaves), 1
            plain = [each.path for each in leaves if each is not audio and "." not in each.path]
            for group in range(file.num_row_groups):
                sizes = file.metadata.row_group(group)
                rows = file.read_row_group(group, plain, use_threads=False).to_pylist() or [{}] * sizes.num_rows
                for row, fields in enumerate(rows):
                    yield str(first + row), fields, (audio.path, group, sizes.total_byte_size, row)
                first += sizes.num_rows
    except AsrError as error:
        raise AsrError(f"{path}: {error}") from error


def _audio_column(leaves: list[Any]) -> Any:
    binary = [each for each in leaves if each.physical_type == "BYTE_ARRAY" and each.logical_type.type == "NONE"]
    binary = [each for each in binary if not each.max_repetition_level]
    named = [each for each in binary if each.path.lower().partition(".")[0] == "audio"]
    if len(named or binary) != 1:
        found = ", ".join(each.path for each in binary) or "none"
        raise AsrError(f"needs one column that holds audio files as bytes, and has {found}")
    return (named or binary)[0]


@contextmanager
def _opened(path: Path | str) -> Iterator[Any]:
    import pyarrow
    from pyarrow import parquet

    try:
        with parquet.ParquetFile(path) as file:
            yield file
    except (pyarrow.ArrowException, OSError) as error:
        raise AsrError(f"cannot be read as Parquet: {cause(error)}") from error
