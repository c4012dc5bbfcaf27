"""Downloads a file, and resumes where the connection broke."""

import http.client
import time
import urllib.error
import urllib.request
from pathlib import Path

from tqdm import tqdm

from asr.errors import AsrError, cause

TIMEOUT_SECONDS = 60
NETWORK_ERRORS = (OSError, http.client.HTTPException)
_ATTEMPTS = 5  # in a row without a new byte


def download(url: str, partial: Path) -> None:
    """Goes on from what `partial` already holds. The caller checks it, and gives it its name."""
    partial.touch()
    failures = 0
    while True:
        had = partial.stat().st_size
        try:
            return _continue_download(url, partial, had)
        except NETWORK_ERRORS as error:
            if isinstance(error, urllib.error.HTTPError) and error.code == 416:
                return None  # there is nothing after what we have
            failures = 0 if partial.stat().st_size > had else failures + 1
            if failures >= _ATTEMPTS:
                raise AsrError(f"{url}: {cause(error)}; the same command goes on from where it broke") from error
            time.sleep(0.25 * failures**2)


def _continue_download(url: str, partial: Path, had: int) -> None:
    request = urllib.request.Request(url, headers={"Range": f"bytes={had}-"} if had else {})
    with urllib.request.urlopen(request, timeout=TIMEOUT_SECONDS) as response:
        had = had if response.status == 206 else 0  # a server may ignore the range
        total = had + int(response.headers["Content-Length"]) if response.headers["Content-Length"] else None
        bar = tqdm(total=total, initial=had, unit="B", unit_scale=True, disable=None, leave=False)
        with bar, partial.open("ab" if had else "wb") as file:
            while chunk := response.read1(2**20):
                bar.update(file.write(chunk))
    if total is not None and partial.stat().st_size < total:
        raise ConnectionError("the connection closed early")
