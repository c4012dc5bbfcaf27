"""What a format needs to know beside the transcript. Imports no torch."""

from collections.abc import Sequence
from dataclasses import dataclass

from asr.output.subtitles import CueLimits


@dataclass(frozen=True)
class Layout:
    name: str = "audio"  # of the recording: a document's title, and the first field of a ctm or an rttm
    with_words: bool = True  # in json
    cue_limits: CueLimits = CueLimits()
    highlight_words: bool = False  # in subtitles
    audio: Sequence[str] = ()  # where a page may find the recording, as paths from its own folder
    paragraph_starts: Sequence[int] = ()  # the segments that begin one, where a person has chosen them
