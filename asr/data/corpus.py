"""Recognises the layout of a corpus and reads it."""

import glob
from collections.abc import Iterator, Sequence
from pathlib import Path

from asr.data.folders import read_kaldi, read_librispeech, read_pairs
from asr.data.manifests import read_manifest
from asr.data.shards import SHARD_ENDINGS, is_shard, read_shards
from asr.data.sheets import read_sheet, read_workbook
from asr.data.utterance import Utterance
from asr.errors import AsrError
from asr.files import find_files, is_audio

_READERS = {
    **dict.fromkeys((".jsonl", ".json"), read_manifest),
    **dict.fromkeys((".csv", ".tsv"), read_sheet),
    **dict.fromkeys((".jsonl.gz", ".json.gz"), read_manifest),
    **dict.fromkeys((".xlsx", ".xls", ".ods"), read_workbook),
}
MANIFEST_ENDINGS = tuple(_READERS)
_UNREADABLE = {
    (".arrow",): "Arrow, which cannot be read; save the dataset with to_parquet",
    (".tar.gz", ".tgz", ".tar.bz2", ".tar.xz", ".tar.zst"): "a compressed archive, which cannot be read; decompress it",
    (".zip", ".7z", ".rar"): "an archive that cannot be read; unpack it",
    (".ark",): "a Kaldi archive, which cannot be read; give a folder whose wav.scp names audio files",
    (".tfrecord", ".tfrecords"): "TFRecord, which cannot be read; convert it to Parquet or tar",
    (".h5", ".hdf5"): "HDF5, which cannot be read; convert it to Parquet or tar",
    (".mdb", ".lmdb"): "LMDB, which cannot be read; convert it to Parquet or tar",
    (".mds",): "Mosaic's MDS, which cannot be read; convert it to Parquet or tar",
}


def read_corpus(path: Path, faults: list[str]) -> list[Utterance]:
    """The usable utterances. Every bad row adds a line to `faults`, which names its file and line."""
    by_id: dict[str, Utterance] = {}
    found: list[str] = []
    try:
        for utterance in _read(path, found):
            if (first := by_id.setdefault(utterance.id, utterance)) is not utterance:
                found.append(f"{utterance.origin}: {utterance.id} is already at {first.origin}")
    finally:  # it explains a failure better than the reader can
        if not by_id:
            refuse_unreadable(path)
    if not by_id and not found:
        raise AsrError(f"{path}: holds no utterances")
    faults += dict.fromkeys(found)
    return list(by_id.values())


def refuse_unreadable(path: Path) -> None:
    """Names the format of a file, or of a folder without audio, if that is known and cannot be read."""
    files = list(find_files(path)) if path.is_dir() else [path] * path.exists()
    for file in () if any(is_audio(each) or is_shard(each) for each in files) else files:
        for endings in filter(file.name.lower().endswith, _UNREADABLE):
            raise AsrError(f"{file}: is {_UNREADABLE[endings]}")


def find_split(data: Path, name: str) -> Path | None:
    """The manifest, the folder or the pattern of shards that is called `name`.

    A manifest comes first, since the folder may hold only its audio. Shards come last: one may be a leftover archive.
    """
    candidates = [*(data / f"{name}{suffix}" for suffix in _READERS), data / name, data / "LibriSpeech" / name]
    patterns = (
        folder / f"{each}{tail}{ending}"
        for each in ((name, "validation") if name == "dev" else (name,))  # as Hugging Face calls it
        for folder in (data, data / "data")
        for tail in ("", "[-_.][0-9]*", "/*")
        for ending in SHARD_ENDINGS
    )
    return next(filter(Path.exists, candidates), None) or next(filter(_matching_shards, patterns), None)


def _matching_shards(pattern: Path) -> Sequence[Path]:
    """Only the file's name is a pattern."""
    return sorted(filter(is_shard, map(Path, glob.glob(str(Path(glob.escape(str(pattern.parent)), pattern.name))))))


def _read(path: Path, faults: list[str]) -> Iterator[Utterance]:
    if not path.exists():
        if matching := _matching_shards(path):
            return read_shards(matching, faults)
        raise AsrError(f"{path}: no such file or folder")
    if not path.is_dir():
        if is_shard(path):
            return read_shards([path], faults)
        for ending in filter(path.name.lower().endswith, _READERS):
            return _READERS[ending](path, faults)
        endings = ", ".join([*_READERS, *SHARD_ENDINGS])
        raise AsrError(f"{path}: not a corpus; give a folder, or a file that ends in {endings}")
    if (path / "wav.scp").exists():
        return read_kaldi(path, faults)
    files = list(find_files(path))
    if any(file.name.endswith(".trans.txt") for file in files):
        return read_librispeech(files, faults)
    sheets = [file for file in files if file.parent == path and file.name.lower().endswith(MANIFEST_ENDINGS)]
    sheets = [file for file in sheets if not file.name.startswith("~$")]  # Excel's mark for a workbook that is open
    if named := [sheet for sheet in sheets if sheet.stem.lower().removesuffix(".jsonl") in ("metadata", "manifest")]:
        return _read(named[0], faults)
    if (shards := list(filter(is_shard, files))) and not any(map(is_audio, files)):
        try:
            return iter(list(read_shards(shards, faults)))
        except AsrError:
            if len(sheets) != 1:  # which is otherwise the corpus, and these are leftover archives
                raise
    pairs_faults: list[str] = []
    if (pairs := list(read_pairs(path, files, pairs_faults))) or not sheets:
        faults += pairs_faults
        return iter(pairs)
    if len(sheets) > 1:
        raise AsrError(f"{path}: holds several manifests ({', '.join(sheet.name for sheet in sheets)}); name one")
    return _read(sheets[0], faults)
