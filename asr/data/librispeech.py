"""Downloads, verifies and unpacks the subsets of LibriSpeech that are missing."""

import hashlib
import logging
import re
import shutil
import tarfile
import tempfile
from pathlib import Path

from asr.download import download
from asr.errors import AsrError, UsageError, cause, suggestion

# Each subset's resource number at openslr.org. Resource 31 is Mini LibriSpeech.
SUBSETS = {
    **dict.fromkeys(["dev-clean", "dev-other", "test-clean", "test-other"], 12),
    **dict.fromkeys(["train-clean-100", "train-clean-360", "train-other-500"], 12),
    **dict.fromkeys(["train-clean-5", "dev-clean-2"], 31),
}

logger = logging.getLogger(__name__)


def fetch_subset(name: str, data: Path, mirror: str) -> Path:
    """Leaves the subset in `data/LibriSpeech/name`, whole or not at all. An archive already in `data` is used."""
    if name not in SUBSETS:
        raise UsageError(f"{data}: has no split called {name}, and LibriSpeech has none{suggestion(name, SUBSETS)}")
    base, archive = f"{mirror.rstrip('/')}/{SUBSETS[name]}", data / f"{name}.tar.gz"
    partial, was_there = data / f"{name}.tar.gz.partial", archive.exists()
    expected = _published_checksum(base, archive.name)
    try:
        data.mkdir(parents=True, exist_ok=True)
        if not was_there:
            logger.info("downloading %s/%s", base, archive.name)
            download(f"{base}/{archive.name}", partial)
        with (archive if was_there else partial).open("rb") as file:
            is_intact = hashlib.file_digest(file, "md5").hexdigest() == expected
        if not is_intact:
            partial.unlink(missing_ok=True)
            remedy = "delete it to download it again" if was_there else "run the command again to download it afresh"
            raise AsrError(f"{archive}: its MD5 sum is not the published one; {remedy}")
        if not was_there:
            partial.replace(archive)
        return _unpack(archive, name, data)
    except (OSError, tarfile.TarError, EOFError) as error:
        raise AsrError(f"{archive}: {cause(error)}") from error


def _published_checksum(base: str, file_name: str) -> str:
    url = f"{base}/md5sum.txt"
    with tempfile.TemporaryDirectory() as folder:
        download(url, path := Path(folder, "listing"))
        with path.open("rb") as file:
            listing = file.read(2**20).decode(errors="replace")
    if not (match := re.search(rf"^([0-9a-f]{{32}})\s+\*?{re.escape(file_name)}\s*$", listing, re.MULTILINE)):
        raise AsrError(f"{url}: lists no checksum for {file_name}")
    return match[1]


def _unpack(archive: Path, name: str, data: Path) -> Path:
    logger.info("unpacking %s", archive)
    scratch, target = data / f".{name}.partial", data / "LibriSpeech" / name
    shutil.rmtree(scratch, ignore_errors=True)
    try:
        with tarfile.open(archive, "r|gz") as tar:
            tar.extractall(scratch, filter="data")  # refuses paths and links that lead outside
        target.parent.mkdir(exist_ok=True)
        (scratch / "LibriSpeech" / name).rename(target)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
    return target
