"""Downloads a file, resumes where the connection broke, and waits when the server asks for that."""

import errno
import http.client
import logging
import re
import time
import urllib.error
import urllib.request
from contextlib import suppress
from email.utils import parsedate_to_datetime
from pathlib import Path
from typing import Any

from tqdm import tqdm

from asr.errors import AsrError, cause

ATTEMPTS = 5  # in a row without a new byte
_TIMEOUT_SECONDS, _MAX_WAIT_SECONDS = 60, 600
_PASSING_STATUSES = (408, 429, 500, 502, 503, 504)
_DISK_ERRORS = (errno.ENOSPC, errno.EDQUOT, errno.EROFS, errno.EACCES)


def download(url: str, partial: Path) -> None:
    """Goes on from what `partial` already holds. The caller checks it, and gives it its name."""
    partial.touch()
    failures = 0
    while True:
        had = partial.stat().st_size
        try:
            return _continue_download(url, partial, had)
        except urllib.error.HTTPError as error:
            if error.code == 416:
                return None  # there is nothing after what we have
            wait_to_retry(url, error.code, error.headers, failures := failures + 1)
        except (OSError, http.client.HTTPException) as error:
            if is_disk_error(error):
                raise AsrError(f"{partial}: cannot be written: {cause(error)}") from error
            failures = 0 if partial.stat().st_size > had else failures + 1
            if failures >= ATTEMPTS:
                reason = cause(error.__context__ or error)  # urllib wraps the socket's error
                raise AsrError(f"{url}: {reason}; the same command goes on from where it broke") from error
            time.sleep(0.25 * failures**2)


def wait_to_retry(name: str, status: int, headers: Any, failures: int) -> None:
    """After a server's refusal. Raises `AsrError` if asking again will not help, or not soon."""
    if status not in _PASSING_STATUSES:
        raise AsrError(_answer(name, status))
    if failures >= ATTEMPTS:
        raise AsrError(f"{_answer(name, status)}, {failures} times in a row; try again later")
    seconds = failures**2 if (asked := _asked_seconds(headers)) is None else asked
    announce_wait(name, status, seconds)
    time.sleep(seconds)


def announce_wait(name: str, status: int, seconds: float) -> None:
    """Raises `AsrError` if it is too long."""
    if seconds > _MAX_WAIT_SECONDS:
        raise AsrError(f"{_answer(name, status)}, and asks to wait {seconds / 60:.0f} minutes; try again then")
    logging.getLogger("asr").info("%s; trying again in %.0f s", _answer(name, status), seconds)


def _answer(name: str, status: int) -> str:
    return f"{name}: the server answers {status} {http.client.responses.get(status, '')}".rstrip()


def is_disk_error(error: BaseException) -> bool:
    return isinstance(error, OSError) and error.errno in _DISK_ERRORS


def _asked_seconds(headers: Any) -> float | None:
    """`Retry-After` holds seconds or a date. Hugging Face's hub says it in `RateLimit`, once no request remains."""
    if (asked := headers.get("Retry-After", "").strip()).isdecimal():
        return float(asked)
    with suppress(ValueError):
        return max(0.0, parsedate_to_datetime(asked).timestamp() - time.time())
    limit = re.search(r"\br=0; ?t=(\d+)", headers.get("RateLimit", ""))
    return float(limit[1]) if limit else None


def _continue_download(url: str, partial: Path, had: int) -> None:
    request = urllib.request.Request(url, headers={"Range": f"bytes={had}-"} if had else {})
    with urllib.request.urlopen(request, timeout=_TIMEOUT_SECONDS) as response:
        had = had if response.status == 206 else 0  # a server may ignore the range
        total = had + int(response.headers["Content-Length"]) if response.headers["Content-Length"] else None
        bar = tqdm(total=total, initial=had, unit="B", unit_scale=True, disable=None, leave=False)
        with bar, partial.open("ab" if had else "wb") as file:
            while chunk := response.read1(2**20):
                bar.update(file.write(chunk))
    if total is not None and partial.stat().st_size < total:
        raise ConnectionError("the connection closed early")
