"""WebDataset's tar shards, in which the files of one utterance share a name and lie side by side."""

import json
import tarfile
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import Any

from asr.audio.recording import Packed
from asr.errors import AsrError, cause
from asr.files import is_audio, read_at

_TEXTS = ("txt", "text", "transcript", "wrd")
_MAX_TEXT_BYTES = 1 << 24


@dataclass(frozen=True, slots=True)
class TarMember(Packed):
    path: str
    offset: int
    size: int

    def content(self) -> bytes:
        with open(self.path, "rb", buffering=0) as file:
            return read_at(file, self.offset, self.size)


def tar_rows(path: Path) -> Iterator[tuple[str, dict[str, Any] | str, tuple[int, int] | None]]:
    """Each utterance's name, its fields or else its fault, and the place of its audio."""
    try:
        with path.open("rb") as file, tarfile.open(fileobj=file, mode="r:") as tar:
            members = [each for each in tar if each.isfile() and not each.name.rpartition("/")[2].startswith(".")]
            if read_at(file, tar.offset, 512) != bytes(512):  # the library takes a damaged header for the end
                raise tarfile.ReadError("it is damaged or cut short")
            for name, group in groupby(sorted(members, key=_sample_name), _sample_name):
                parts = {each.name[len(name) + 1 :].lower(): each for each in group}
                audio = [each for each in parts.values() if is_audio(Path(each.name))]
                if len(audio) == 1:
                    yield name, _fields(tar, parts), (audio[0].offset_data, audio[0].size)
                elif audio or parts.keys() & _TEXTS:
                    yield name, f"has {len(audio) or 'no'} audio files, and needs one", None
    except (tarfile.TarError, OSError) as error:
        raise AsrError(f"{path}: cannot be read as an uncompressed tar file: {cause(error)}") from error


def _sample_name(member: tarfile.TarInfo) -> str:
    """WebDataset's rule: the path up to the first dot of the file's name."""
    folder, slash, name = member.name.rpartition("/")
    return folder + slash + name.partition(".")[0]


def _fields(tar: tarfile.TarFile, parts: dict[str, tarfile.TarInfo]) -> dict[str, Any] | str:
    def text(member: tarfile.TarInfo) -> str:
        return tar.extractfile(member).read(_MAX_TEXT_BYTES).decode("utf-8-sig")  # type: ignore[union-attr]

    try:
        fields = json.loads(text(parts["json"])) if "json" in parts else {}
        own = next(filter(None, map(parts.get, _TEXTS)), None)
        return fields | ({"text": text(own)} if own else {})
    except UnicodeDecodeError:
        return "its text is not UTF-8"
    except (ValueError, TypeError, RecursionError):
        return "its .json is not a JSON object"
