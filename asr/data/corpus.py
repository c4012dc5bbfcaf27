"""Recognises the layout of a corpus and reads it."""

from collections.abc import Iterator
from pathlib import Path

from asr.data.folders import read_kaldi, read_librispeech, read_pairs
from asr.data.manifests import read_manifest
from asr.data.sheets import read_sheet, read_workbook
from asr.data.utterance import Utterance
from asr.errors import AsrError
from asr.files import find_files

_READERS = {
    **dict.fromkeys((".jsonl", ".json"), read_manifest),
    **dict.fromkeys((".csv", ".tsv"), read_sheet),
    **dict.fromkeys((".jsonl.gz", ".json.gz"), read_manifest),
    **dict.fromkeys((".xlsx", ".xls", ".ods"), read_workbook),
}
MANIFEST_ENDINGS = tuple(_READERS)


def read_corpus(path: Path, faults: list[str]) -> list[Utterance]:
    """The usable utterances. Every bad row adds a line to `faults`, which names its file and line."""
    by_id: dict[str, Utterance] = {}
    found: list[str] = []
    for utterance in _read(path, found):
        if (first := by_id.setdefault(utterance.id, utterance)) is not utterance:
            found.append(f"{utterance.origin}: {utterance.id} is already at {first.origin}")
    if not by_id and not found:
        raise AsrError(f"{path}: holds no utterances")
    faults += dict.fromkeys(found)
    return list(by_id.values())


def find_split(data: Path, name: str) -> Path | None:
    """The manifest or the folder that is called `name`. A manifest comes first: the folder may hold only its audio."""
    candidates = [*(data / f"{name}{suffix}" for suffix in _READERS), data / name, data / "LibriSpeech" / name]
    return next((path for path in candidates if path.exists()), None)


def _read(path: Path, faults: list[str]) -> Iterator[Utterance]:
    if not path.exists():
        raise AsrError(f"{path}: no such file or folder")
    if not path.is_dir():
        for ending in filter(path.name.lower().endswith, _READERS):
            return _READERS[ending](path, faults)
        raise AsrError(f"{path}: not a corpus; give a folder, or a file that ends in {', '.join(_READERS)}")
    if (path / "wav.scp").exists():
        return read_kaldi(path, faults)
    files = list(find_files(path))
    if any(file.name.endswith(".trans.txt") for file in files):
        return read_librispeech(files, faults)
    sheets = [file for file in files if file.parent == path and file.name.lower().endswith(MANIFEST_ENDINGS)]
    sheets = [file for file in sheets if not file.name.startswith("~$")]  # Excel's mark for a workbook that is open
    if named := [sheet for sheet in sheets if sheet.stem.lower().removesuffix(".jsonl") in ("metadata", "manifest")]:
        return _read(named[0], faults)
    pairs_faults: list[str] = []
    if (pairs := list(read_pairs(path, files, pairs_faults))) or not sheets:
        faults += pairs_faults
        return iter(pairs)
    if len(sheets) > 1:
        raise AsrError(f"{path}: holds several manifests ({', '.join(sheet.name for sheet in sheets)}); name one")
    return _read(sheets[0], faults)
