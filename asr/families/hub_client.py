"""A repository on Hugging Face's hub, with its copy in the cache. Each failure is one line with its true cause."""

import logging
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from asr.download import announce_wait, is_disk_error, wait_to_retry
from asr.errors import AsrError, UsageError, cause

T = TypeVar("T")
_TIMEOUT_SECONDS = 20


@dataclass(frozen=True)
class Repository:
    id: str
    title: str  # in messages

    def snapshots(self) -> list[Path]:
        """Those in the cache, whole or not: that of the main branch, and then the others from the newest."""
        main = ""
        with suppress(OSError, ValueError):
            main = (self._folder / "refs/main").read_text().strip()
        folders = self._folder.glob("snapshots/*")
        return sorted(folders, key=lambda each: (each.name == main, each.stat().st_mtime), reverse=True)

    def is_settled(self, snapshot: Path, file: str) -> bool:
        """Whether the file is there, or the repository is known to lack it."""
        from huggingface_hub import try_to_load_from_cache

        return try_to_load_from_cache(self.id, file, revision=snapshot.name) is not None

    def clear_partial_downloads(self) -> None:
        """A download that was killed leaves its file for good. One that is still running holds the file's lock."""
        from filelock import FileLock

        locks = self._folder.parent / ".locks" / self._folder.name
        with suppress(OSError):
            for path in self._folder.glob("blobs/*.incomplete"):
                with suppress(OSError), FileLock(locks / f"{path.name.partition('.')[0]}.lock", timeout=0):
                    path.unlink()

    def file_names(self) -> list[str]:
        """Ask this first: without a network it fails at once, where a download would try again and again."""
        from huggingface_hub import model_info

        card = self._ask(lambda: model_info(self.id, revision="main", timeout=_TIMEOUT_SECONDS))
        return [each.rfilename for each in card.siblings or ()]

    def size(self, file: str) -> int:
        """In bytes. From the file's own headers, since a mirror's list of files may have no sizes."""
        from huggingface_hub import get_hf_file_metadata, hf_hub_url

        return self._ask(lambda: get_hf_file_metadata(hf_hub_url(self.id, file), timeout=_TIMEOUT_SECONDS).size or 0)

    def download(self, file: str) -> Path | None:
        """None if the repository lacks it, which the cache then notes.

        A file at a time, since after a failure the client's `snapshot_download` can return a folder that is not whole.
        """
        from huggingface_hub import errors, hf_hub_download

        def request() -> Path | None:
            with suppress(errors.RemoteEntryNotFoundError):
                return Path(hf_hub_download(self.id, file))
            return None

        return self._ask(request)

    @property
    def _folder(self) -> Path:
        from huggingface_hub import constants

        return Path(constants.HF_HUB_CACHE, f"models--{self.id.replace('/', '--')}")

    def _ask(self, request: Callable[[], T]) -> T:
        retries, failures = logging.getLogger("huggingface_hub.utils._http"), 0
        while True:
            retries.addFilter(self._on_retry)
            try:
                return request()
            except AsrError:
                raise
            except Exception as error:  # each transport under the client has exceptions of its own
                self._wait_or_raise(error, failures := failures + 1)
            finally:
                retries.removeFilter(self._on_retry)

    def _on_retry(self, record: logging.LogRecord) -> bool:
        """The client tries some requests again by itself. Its lines would bury ours, and it waits without limit."""
        if found := re.match(r"Rate limited\. Waiting ([\d.]+)s", record.getMessage()):
            announce_wait(self.title, 429, float(found[1]))
        return False

    def _wait_or_raise(self, error: Exception, failures: int) -> None:
        from huggingface_hub import constants, errors

        chain = list(_causes(error))
        refusal = next((each for each in chain if isinstance(each, errors.HfHubHTTPError)), None)
        log_in = "run hf auth login, or set HF_TOKEN"
        if isinstance(refusal, errors.GatedRepoError):  # which is a kind of the next
            reason = f"is gated; accept its terms at {constants.ENDPOINT}/{self.id}, and then {log_in}"
        elif isinstance(refusal or error, errors.RepositoryNotFoundError | errors.HFValidationError):
            raise UsageError(f"unknown {self.title}: no such folder, and no public model on the hub") from error
        elif refusal and refusal.response.status_code == 401:
            reason = f"the hub refuses your token; {log_in} anew. A public model needs none."
        elif refusal:
            return wait_to_retry(self.title, refusal.response.status_code, refusal.response.headers, failures)
        elif constants.HF_HUB_OFFLINE or any(map(_is_transport_error, chain)):
            why = "HF_HUB_OFFLINE is set" if constants.HF_HUB_OFFLINE else cause(chain[-1])
            reason = f"is not on this machine, and the hub cannot be reached ({why}); use asr download with a network"
        elif full := next(filter(is_disk_error, chain), None):
            reason = f"{constants.HF_HUB_CACHE} cannot be written: {cause(full)}; HF_HOME chooses another folder"
        else:
            reason = f"the download failed: {cause(chain[-1])}"
        raise AsrError(f"{self.title}: {reason}") from error


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    """The client wraps most failures in one that blames the connection."""
    while error is not None:
        yield error
        error = error.__cause__ or error.__context__


def _is_transport_error(error: BaseException) -> bool:
    """By name, since the client's releases use different HTTP libraries."""
    return any(kind.__name__ == "TransportError" for kind in type(error).__mro__)
