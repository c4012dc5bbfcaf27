"""What transcription returns. Times are seconds from the start of the recording."""

import os
from dataclasses import dataclass, field, replace
from importlib import import_module
from typing import Any


@dataclass(frozen=True)
class Word:
    word: str  # with its leading space and its punctuation, so that a segment's words join into its text
    start: float
    end: float
    probability: float
    speaker: str | None = None
    _verbatim: str | None = field(default=None, repr=False, compare=False)  # if it was tidied; for training data


@dataclass(frozen=True)
class Segment:
    """About a sentence. The four scores describe the whole window that it was decoded in."""

    id: int
    start: float
    end: float
    text: str
    tokens: list[int]
    words: list[Word]
    temperature: float
    avg_logprob: float
    compression_ratio: float
    no_speech_prob: float
    language: str | None = None
    channel: int | None = None  # counted from 1, when channels are transcribed separately
    speaker: str | None = None  # of all its words
    model: str | None = None  # that decoded it


def spoken_by(segment: Segment, speaker: str | None) -> Segment:
    return replace(segment, speaker=speaker, words=[replace(word, speaker=speaker) for word in segment.words])


@dataclass(frozen=True)
class Disagreement:
    """A place where a given text and its audio differ. Either `written` or `heard` may be empty."""

    start: float
    end: float
    line: int  # of the text, counted from 1
    written: str
    heard: str

    def __str__(self) -> str:
        written, heard = (
            text if len(text) <= 80 else f"{text[:45]} … {text[-30:]}" for text in (self.written, self.heard)
        )
        if written and heard:
            return f'the text has "{written}", but "{heard}" was heard'
        return f'"{written}" was not heard' if written else f'"{heard}" was heard, but is not in the text'


_REASONS = {
    "no words": "got no words",
    "unsure": "was too unclear to trust its words",
    "wrong language": "may be written in the wrong language",
}


@dataclass(frozen=True)
class Gap:
    """Speech that got no trusted words."""

    start: float
    end: float
    reason: str = "no words"  # or "unsure" or "wrong language", where it has words all the same

    def __str__(self) -> str:
        return f"the speech from {clock(self.start)} to {clock(max(self.end, self.start + 1))} {_REASONS[self.reason]}"


@dataclass(frozen=True)
class Alternative:
    text: str  # of the whole recording
    score: float  # the best one's log-probability, less how far this one was behind it in the search


@dataclass(frozen=True)
class Transcript:
    segments: list[Segment]
    language: str | None  # the one most spoken; None if there was no speech, or the model does not name its own
    duration: float
    warnings: list[str]
    disagreements: list[Disagreement] = field(default_factory=list)  # only from aligning a text
    alternatives: list[Alternative] = field(default_factory=list)  # only with `n_best`; the first is `text`
    gaps: list[Gap] = field(default_factory=list)  # each has a warning too
    _audio: str | None = field(default=None, repr=False, compare=False)  # the recording's path, for `write`

    @property
    def text(self) -> str:
        return "".join(segment.text for segment in self.segments).strip()

    @property
    def speakers(self) -> list[str]:
        """In order of first speech."""
        return list(dict.fromkeys(segment.speaker for segment in self.segments if segment.speaker is not None))

    def write(self, path: str | os.PathLike[str], **options: Any) -> None:
        """In the format that the extension names: txt, srt, vtt, tsv, json, ctm, rttm, docx, md or html.

        Options: `speaker_names`, `audio` (the recording's path, for html to play), `word_timestamps` (true by default,
        for json), `overwrite`, and the subtitle flags of `asr transcribe`, such as `max_line_width`.
        """
        import_module("asr.output.writer").write_transcript(self, path, **options)  # which imports this module


def clock(seconds: float) -> str:
    minutes, rest = divmod(int(seconds), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{rest:02}" if minutes >= 60 else f"{minutes}:{rest:02}"
