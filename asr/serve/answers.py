"""A transcript in the shapes that the page and OpenAI's clients expect."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from math import ceil, log
from string import ascii_uppercase
from typing import Any, NamedTuple

from asr.output.formats import bare_word, losses, render, word_fields
from asr.output.layout import Layout
from asr.output.paragraphs import ParagraphBreaks
from asr.text.languages import LANGUAGE_NAMES
from asr.transcript import Segment, Transcript, Word

# OpenAI's labels: A to Z, and then AA.
_SPEAKER_LETTERS = [first + second for first in ("", *"ABC") for second in ascii_uppercase]


def for_page(transcript: Transcript) -> dict[str, Any]:
    """What is known only at the end. The words went ahead of it."""
    return {"language": transcript.language, "duration": transcript.duration, "warnings": transcript.warnings}


def page_segment(segment: Segment, words: Sequence[Word], breaks: ParagraphBreaks) -> dict[str, Any]:
    fields = {"language": segment.language, "channel": segment.channel}
    return fields | {"words": page_words(words, breaks, segment.channel)}


def page_words(words: Sequence[Word], breaks: ParagraphBreaks, channel: int | None = None) -> list[dict[str, Any]]:
    return [
        word_fields(word)
        | ({"begins_paragraph": True} if breaks.begins(word, channel) else {})
        | ({} if word._verbatim is None else {"verbatim": word._verbatim})
        for word in words
    ]


class OpenAiAnswer(NamedTuple):
    """What a request asks to be answered with."""

    task: str
    form: str
    granularities: Collection[str]
    with_logprobs: bool
    asked_model: str

    @property
    def is_json(self) -> bool:
        return self.form.endswith("json")

    def model(self, transcript: Transcript) -> str:
        """Those that wrote it, the one with the most segments first."""
        counts = Counter(each.model for each in transcript.segments if each.model)
        return ", ".join(name for name, _ in counts.most_common()) or self.asked_model

    def whole(self, transcript: Transcript) -> str | dict[str, Any]:
        """Plain text, or a JSON body."""
        if self.form == "text":
            return f"{transcript.text}\n"
        if self.form in ("srt", "vtt"):
            return render(self.form, transcript, Layout()).decode()
        body: dict[str, Any] = {"text": transcript.text, "model": self.model(transcript)} | losses(transcript)
        if self.task == "transcribe":
            body["usage"] = {"type": "duration", "seconds": ceil(transcript.duration)}
        if self.form == "json":
            return body | (self._extras(transcript) if self.task == "transcribe" else {})
        body |= {"task": self.task, "duration": transcript.duration}
        if self.form == "diarized_json":
            return body | {"segments": [_diarized(each) for each in transcript.segments]}
        code = "en" if self.task == "translate" else transcript.language or ""
        body["language"] = LANGUAGE_NAMES.get(code, code).lower()
        if "segment" in self.granularities:
            own = ("words", "language", "channel", "speaker")
            rows = (vars(segment).items() for segment in transcript.segments)
            body["segments"] = [{"seek": 0} | {key: value for key, value in row if key not in own} for row in rows]
        if "word" in self.granularities:
            words = (word for segment in transcript.segments for word in segment.words)
            body["words"] = [{"word": bare_word(word.word), "start": word.start, "end": word.end} for word in words]
        return body

    def delta(self, segments: Sequence[Segment], is_first: bool) -> dict[str, Any]:
        text = "".join(each.text for each in segments)
        return {"type": "transcript.text.delta", "delta": text.lstrip() if is_first else text} | self._logprobs(
            segments
        )

    def last_events(self, transcript: Transcript) -> list[dict[str, Any]]:
        segments = [_diarized(each) for each in transcript.segments if self.form == "diarized_json"]
        done = {"type": "transcript.text.done", "text": transcript.text, "model": self.model(transcript)}
        return [*segments, done | self._extras(transcript) | losses(transcript)]

    def _extras(self, transcript: Transcript) -> dict[str, Any]:
        codes = dict.fromkeys(filter(None, [transcript.language, *(each.language for each in transcript.segments)]))
        return {"languages": [{"code": code} for code in codes]} | self._logprobs(transcript.segments)

    def _logprobs(self, segments: Sequence[Segment]) -> dict[str, Any]:
        words = (word for segment in segments for word in segment.words)
        return {"logprobs": word_logprobs(words)} if self.with_logprobs else {}


def word_logprobs(words: Iterable[Word]) -> list[dict[str, Any]]:
    """A word stands for a token, since words are what we score."""
    return [{"token": it.word, "bytes": [*it.word.encode()], "logprob": log(max(it.probability, 1e-4))} for it in words]


def _diarized(segment: Segment) -> dict[str, Any]:
    speaker = _SPEAKER_LETTERS[int(segment.speaker.split()[-1]) - 1] if segment.speaker else "unknown"
    fields = {"id": f"seg_{segment.id}", "start": segment.start, "end": segment.end, "text": segment.text.strip()}
    return {"type": "transcript.text.segment", **fields, "speaker": speaker}
