"""Results on standard output; messages and progress on standard error."""

import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING

from tqdm import tqdm

from asr.errors import AsrError, cause

if TYPE_CHECKING:
    from asr.audio.recording import Recording
    from asr.transcribe.schedule import Progress

_LONG_SECONDS = 30


class OutputLost(Exception):
    """No fault of one input, so it ends the command."""


def show(text: str) -> None:
    """At once, and in UTF-8 whatever the locale."""
    if text:
        with tqdm.external_write_mode():
            try:
                sys.stdout.buffer.write(text.encode(errors="replace"))
                sys.stdout.buffer.flush()
            except OSError as error:
                os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or the last flush would fail too
                raise OutputLost(f"standard output cannot be written: {cause(error)}") from error


def say(message: str) -> None:
    # A file's name must not break the line, or steer the terminal.
    printable = "".join(c if c.isprintable() else repr(c)[1:-1] for c in message)
    tqdm.write(f"asr: {printable}", file=sys.stderr)


@contextmanager
def audio_progress(recordings: Sequence["Recording"]) -> Iterator["Progress"]:
    """A bar over the seconds of audio, shown on a terminal unless the work is short."""
    if not sys.stderr.isatty():
        yield lambda _: None
        return
    lengths = []
    for recording in recordings:
        with suppress(AsrError):  # reported when its turn comes
            lengths.append(recording.declared_seconds())
    total = None if None in lengths else sum(filter(None, lengths))
    layout = "{l_bar}{bar}| {n:.0f}/{total:.0f} s of audio, {remaining} left" if total else "{n:.0f} s of audio"
    delay = 0 if total and total > _LONG_SECONDS else 1  # a delayed bar appears only after the first batch
    with tqdm(total=total, bar_format=layout, delay=delay, leave=False, smoothing=0, miniters=0) as bar:
        # A header's length can be a little short.
        yield lambda seconds: bar.update(min(seconds, total - bar.n) if total else seconds)
