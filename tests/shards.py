"""Writes utterances as Hugging Face's Parquet or as WebDataset's tar. The benchmarks use it too."""

import io
import json
import tarfile
from pathlib import Path

import pyarrow
from pyarrow import parquet


def write_tar(path, members):
    path.parent.mkdir(parents=True, exist_ok=True)
    with tarfile.open(path, "w") as tar:
        for name, content in members:
            (member := tarfile.TarInfo(name)).size = len(content)
            tar.addfile(member, io.BytesIO(content))


def write_shard(path, utterances, group_rows=100):
    files = [Path(each.audio) for each in utterances]
    if path.suffix == ".tar":
        members = []
        for number, (each, file) in enumerate(zip(utterances, files, strict=True)):
            members += [(f"{number:06}{file.suffix}", file.read_bytes()), (f"{number:06}.txt", each.text.encode())]
            members += [(f"{number:06}.json", json.dumps({"speaker": each.speaker}).encode())]
        return write_tar(path, members)
    rows = [
        {"audio": {"bytes": file.read_bytes(), "path": file.name}, "text": each.text, "speaker_id": each.speaker}
        for each, file in zip(utterances, files, strict=True)
    ]
    path.parent.mkdir(parents=True, exist_ok=True)
    parquet.write_table(pyarrow.Table.from_pylist(rows), path, row_group_size=group_rows)
