"""Corpora whose audio is packed into large files. It is read in place; only an index of each shard is kept."""

import hashlib
import json
import logging
import os
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from asr.audio.recording import Packed, Recording
from asr.data.columns import column_key
from asr.data.parquet_shards import ParquetRow, parquet_rows
from asr.data.rows import LABELS, TEXT, labels
from asr.data.tar_shards import TarMember, tar_rows
from asr.data.utterance import BadRow, Utterance
from asr.errors import AsrError
from asr.files import cache_folder, file_identity, read_json, write_text

# For each ending: what lists a shard's rows, and what reads the audio at the place that a row gives.
_FORMATS: dict[str, tuple[Callable[[Path], Iterator[Any]], Callable[..., Packed]]] = {
    ".parquet": (parquet_rows, ParquetRow),
    ".tar": (tar_rows, TarMember),
}
SHARD_ENDINGS = tuple(_FORMATS)
_INDEX_VERSION = 1  # in every name, so that another format never reads these files
_SPLIT = re.compile(r"(?<![a-z])(train|dev|val|eval|test)(?:ing|id|idation|uation|el|elopment)?(?![a-z])")
_NUMBERED = re.compile(r"(.*)-\d+-of-(\d+)")  # as Hugging Face names them

logger = logging.getLogger(__name__)


def is_shard(path: Path) -> bool:
    return path.suffix.lower() in _FORMATS


def read_shards(paths: Sequence[Path], faults: list[str]) -> Iterator[Utterance]:
    """Columns of times and channels are ignored: they tell where the packed audio was cut from."""
    root = os.path.commonpath([path.absolute().parent for path in paths])
    names = [Path(os.path.relpath(path, root)).as_posix() for path in paths]
    if len(splits := {found[1] if (found := _SPLIT.search(name.lower())) else "others" for name in names}) > 1:
        raise AsrError(f"{root}: holds shards of several splits ({', '.join(sorted(splits))}); name those of one")
    sets = Counter(found.groups() for name in names if (found := _NUMBERED.match(name)))
    for (stem, total), count in sets.items():
        if count < int(total):
            logger.warning("%s: only %d of the %d shards of %s are read", root, count, int(total), stem)
    for path, name in zip(paths, names, strict=True):
        packed, audio = _FORMATS[path.suffix.lower()][1], str(path)
        for key, fields, place in _index(path):
            origin = f"{audio}:{key}"
            try:
                if isinstance(fields, str):
                    raise BadRow(fields)
                text, speaker, language = labels(fields)
                known = {"seconds": fields["seconds"], "language": language, "packed": packed(audio, *place)}
                yield Utterance(f"{name}:{key}", audio, text, origin, speaker, **known)
            except BadRow as error:
                faults.append(f"{origin}: {error}")


def _index(path: Path) -> list[Any]:
    identity = repr((_INDEX_VERSION, file_identity(path))).encode()
    stored = cache_folder() / "shards" / f"{hashlib.sha256(identity).hexdigest()[:32]}.json"
    with suppress(AsrError):
        return read_json(stored)["rows"]
    list_rows, packed = _FORMATS[path.suffix.lower()]
    rows = [(key, _by_key(fields), place) for key, fields, place in list_rows(path)]
    if not any(key in fields for _, fields, _ in rows if isinstance(fields, dict) for key in TEXT):
        raise AsrError(f"{path}: holds no audio with a text, under any of the names txt, {', '.join(TEXT)}")
    for number, (key, fields, place) in enumerate(rows):
        try:
            if isinstance(fields, dict):
                fields["seconds"] = Recording(packed(str(path), *place), name="its audio").seconds()
                rows[number] = key, fields if fields["seconds"] else "its audio is empty", place
        except AsrError as error:
            rows[number] = key, str(error), place
    with suppress(AsrError):  # it only saves time
        write_text(stored, json.dumps({"rows": rows}, default=str))
    return rows


def _by_key(fields: dict[str, Any] | str) -> dict[str, Any] | str:
    if isinstance(fields, str):
        return fields
    return {key: value for name, value in fields.items() if (key := column_key(name)) in LABELS}
