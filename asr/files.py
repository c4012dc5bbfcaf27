"""Finding files, reading text as people save it, and writing files whole or not at all."""

import gzip
import json
import logging
import os
import platform
import re
import secrets
import tempfile
import time
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import IO, Any

from platformdirs import user_cache_path

from asr.errors import AsrError, UsageError, cause

MAX_TEXT_BYTES = 2**31
_MACHINE = f"{zlib.crc32(platform.node().encode()):08x}"
_SCRATCH = re.compile(r"\.[0-9a-f]{16}-([0-9a-f]{8})-(\d{1,9})(?:\.\w+)?\.partial")
_STALE_SECONDS = 3600
_AUDIO_EXTENSIONS = frozenset(
    "3gp aac ac3 aif aifc aiff amr ape au avi caf flac flv m2ts m4a m4b m4v mka mkv mov mp2 mp3 mp4 mpeg mpg mpga mts "  # noqa: SIM905
    "oga ogg ogv opus sph spx ts w64 wav weba webm wma wmv wv".split()
)


def read_text(path: Path, max_bytes: int = MAX_TEXT_BYTES) -> str:
    """UTF-8, -16 or -32, with every kind of line ending turned into a newline. A `.gz` file is unpacked."""
    too_large, raw = AsrError(f"{path}: larger than the limit of {max_bytes / 2**30:g} GiB for this file"), bytearray()
    try:
        if path.stat().st_size > max_bytes:
            raise too_large
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
            while block := file.read(1 << 20):
                raw += block
                if len(raw) > max_bytes:
                    raise too_large
    except (OSError, EOFError, zlib.error) as error:
        raise AsrError(f"{path}: {cause(error)}") from error
    try:
        text = raw.decode(json.detect_encoding(raw))
    except UnicodeDecodeError as error:
        # Guessing a legacy code page would silently change the letters of a transcript.
        line = raw.count(b"\n", 0, error.start) + 1
        raise AsrError(f"{path}:{line}: not UTF-8 text; save the file as UTF-8") from error
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise AsrError(f"{path}:{line}: holds a NUL character; save the file as UTF-8 text")
    # The first is what Windows makes of a line ending that was converted twice.
    return text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")


def numbered_lines(path: Path) -> Iterator[tuple[str, str]]:
    """Each line that is not blank, stripped, after its place as file:line."""
    name = str(path)
    for number, line in enumerate(read_text(path).split("\n"), start=1):
        if line := line.lstrip("\ufeff").strip():  # files that were joined keep their byte-order marks
            yield f"{name}:{number}", line


def read_json(path: Path) -> dict[str, Any]:
    try:
        content = json.loads(read_text(path))
    except RecursionError as error:
        raise AsrError(f"{path}: not valid JSON: it is nested too deeply") from error
    except json.JSONDecodeError as error:
        raise AsrError(f"{path}:{error.lineno}: not valid JSON: {error.msg}") from error
    if not isinstance(content, dict):
        raise AsrError(f"{path}: expected a JSON object")
    return content


def read_at(file: IO[bytes], position: int, size: int) -> bytes:
    file.seek(position)
    return file.read(size)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch path, which takes the place of `path` only if the block succeeds."""
    scratch = path.with_name(f".{secrets.token_hex(8)}-{_MACHINE}-{os.getpid()}{path.suffix}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        clear_scratch(path.parent)
        yield scratch
        with scratch.open("rb+") as written:
            os.fsync(written.fileno())
        scratch.replace(path)
    except OSError as error:
        raise AsrError(f"{path}: cannot be written: {cause(error)}") from error
    finally:
        with suppress(OSError):
            scratch.unlink()


@cache
def clear_scratch(folder: Path) -> None:
    """Deletes what a killed process left there. Another machine's process cannot be asked, so its file must be old."""
    import psutil

    with suppress(OSError):
        for match in filter(None, map(_SCRATCH.fullmatch, os.listdir(folder))):
            with suppress(OSError):
                is_dead = match[1] == _MACHINE and not psutil.pid_exists(int(match[2]))
                if is_dead or time.time() - (folder / match[0]).stat().st_mtime > _STALE_SECONDS:
                    (folder / match[0]).unlink()


def check_writable(folder: Path) -> None:
    """Makes the folder, so that hours of work are not lost to a bad destination."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
        clear_scratch(folder)
    except OSError as error:
        raise UsageError(f"{folder}: cannot be used as a folder for output: {cause(error)}") from error


def cache_folder() -> Path:
    return user_cache_path("lockstep", appauthor=False)


def file_identity(path: Path | str) -> tuple[str, int, int, int]:
    """Changes when the file does. Copying tools keep the time of modification, but none can set the time of change."""
    try:
        status = os.stat(path)
    except OSError as error:
        raise AsrError(f"{path}: {cause(error)}") from error
    return os.path.realpath(path), status.st_size, status.st_mtime_ns, status.st_ctime_ns


def is_occupied(folder: Path) -> bool:
    return os.path.isdir(folder) and any(not name.startswith(".") for name in os.listdir(folder))


def write_text(path: Path, text: str) -> None:
    with replacing(path) as scratch:
        scratch.write_text(text, encoding="utf-8", errors="replace", newline="\n")


def find_files(folder: Path) -> Iterator[Path]:
    """Every file below `folder` that is not hidden, in order. Links to folders are followed, each folder once."""
    seen = {os.path.realpath(folder)}
    for root, folders, names in os.walk(folder, followlinks=True):
        visible, folders[:] = sorted(name for name in folders if not name.startswith(".")), []
        for name in visible:
            if (real := os.path.realpath(os.path.join(root, name))) not in seen:
                seen.add(real)
                folders.append(name)
        for path in (Path(root, name) for name in sorted(names) if not name.startswith(".")):
            if os.path.isfile(path) or not os.path.exists(path):  # a broken link is for its reader to report
                yield path
            else:
                _warn_of_special(path)


@cache
def _warn_of_special(path: Path) -> None:
    """Once, however often its folder is listed. To open it could wait for ever."""
    logging.getLogger("asr").warning("%s: is a pipe, a socket or a device, so it is skipped", path)


def is_audio(path: Path) -> bool:
    """By its extension. A file that the user names is tried whatever it is called."""
    return path.suffix[1:].lower() in _AUDIO_EXTENSIONS
