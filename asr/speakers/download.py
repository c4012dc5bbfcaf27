"""Finds the published weights of CAM++, downloading them the first time. Imports no torch."""

import hashlib
import logging
import os
from pathlib import Path

from filelock import FileLock

from asr.download import download
from asr.errors import AsrError, UsageError, cause
from asr.files import cache_folder

FILE_NAME = "campplus_cn_en_common.pt"
MODEL_ID = "iic/speech_campplus_sv_zh_en_16k-common_advanced"
URL = f"https://modelscope.cn/models/{MODEL_ID}/resolve/master/{FILE_NAME}"
SHA256 = "92f29b94e6948786a26778c9e302525d185bb08c8b9f5252ed98776902840199"


def locate_speaker_model(model: str | os.PathLike[str] | None) -> Path:
    """A file, a folder that holds it, or by default the makers' own, which is downloaded once."""
    if model is not None and os.fspath(model) != MODEL_ID:
        path = Path(model, FILE_NAME) if os.path.isdir(model) else Path(model)
        if not os.path.isfile(path):
            raise UsageError(f"{path}: no such speaker model; give a copy of {URL}")
        return path
    path = cache_folder() / FILE_NAME
    try:
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            with FileLock(f"{path}.lock"):
                _download(path)
    except OSError as error:
        raise AsrError(f"{path}: cannot be written: {cause(error)}") from error
    return path


def _download(path: Path) -> None:
    if path.exists():  # another process was first
        return
    logging.getLogger("asr").info("downloading the speaker model (28 MB), once")
    try:
        download(URL, partial := path.with_suffix(".download"))
    except AsrError as error:
        raise AsrError(f"{error}, or give --speaker-model a copy of that file") from error
    if hashlib.sha256(partial.read_bytes()).hexdigest() != SHA256:
        partial.unlink()
        raise AsrError(f"{URL}: its SHA-256 sum is not the published one, so it was deleted")
    partial.replace(path)
