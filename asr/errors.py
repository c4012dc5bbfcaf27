"""Failures that the user can mend. Each message is one line that names the input and the cause."""

import os
import shlex
import subprocess
from collections.abc import Iterable
from difflib import get_close_matches


class AsrError(Exception):
    """An input could not be used."""

    exit_status = 1


class UsageError(AsrError):
    """The request itself is wrong: an unknown option, name or value."""

    exit_status = 2


class OverLimit(AsrError):
    """A request to the server is larger than a stated limit."""


class Busy(AsrError):
    """The server already has as many requests or streams as it takes."""


class MachineFault(AsrError):
    """The input may well be good. A server answers these with a status of 500."""


class OutOfMemory(MachineFault):
    """The device cannot hold this much work at once."""


class Overflow(MachineFault):
    """The model's scores are NaN, from which a search would make nonsense."""

    def __init__(self, message: str = "the model's scores are not numbers; try --precision fp32") -> None:
        super().__init__(message)


class CannotLoad(MachineFault):
    """A model that was needed in the course of the work could not be downloaded or read."""


class CannotExport(AsrError):
    """No published layout holds the model. The caller adds its name."""


class Interrupted(AsrError):
    """A signal stopped the work, which was saved first."""

    def __init__(self, message: str, signal_number: int) -> None:
        super().__init__(message)
        self.exit_status = 128 + signal_number


def suggestion(wrong: str, valid: Iterable[str]) -> str:
    """A clause that offers the nearest valid spelling, or nothing when none is near."""
    nearest = get_close_matches(wrong, list(valid), n=1)
    return f" (did you mean {nearest[0]}?)" if nearest else ""


def cause(error: BaseException) -> str:
    """A library's exception as one line, without its error number and file name."""
    text = getattr(error, "strerror", None) or str(error) or type(error).__name__
    return text.strip().splitlines()[0]


def quoted(path: object) -> str:
    """As it is typed into this system's shell, for a message that gives a command."""
    return subprocess.list2cmdline([str(path)]) if os.name == "nt" else shlex.quote(str(path))
