"""The public entry: a loaded model that turns audio into transcripts."""

import logging
import math
import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

from torch import nn

from asr.align_text.aligner import align
from asr.audio.recording import Audio, Recording
from asr.backends.select import select_backend, use_threads
from asr.errors import AsrError, UsageError
from asr.families import AUTO
from asr.families.base.model import SpeechModel
from asr.families.model_set import Loader, ModelSet
from asr.streaming.stream import Stream
from asr.text.scripts import written_words
from asr.transcribe.options import PRECISIONS, check_device, options_from
from asr.transcribe.schedule import Schedule
from asr.transcript import Segment, Transcript


class Recognizer:
    """Made by `asr.load`. It keeps nothing from one call to the next, so threads can share it."""

    def __init__(self, models: ModelSet) -> None:
        self._models = models

    @property
    def _model(self) -> SpeechModel:
        return self._models.main

    @property
    def module(self) -> nn.Module:
        """The torch module, for research. With `precision="fp32"` on a CPU it computes just as it was trained to."""
        return self._model.module

    def transcribe(self, audio: Audio, rate: int | None = None, **options: Any) -> Transcript:
        """Transcribe a path, a binary file object, or samples at `rate`. Raises `AsrError` for a bad input.

        Options: `verbatim` (keep fillers, stutters and spoken numbers), `replace` (the path of a file of rules, or a
        dict from heard to written), `language` (detected by default), `task` ("transcribe" or "translate"),
        `initial_prompt`, `beam_size` (the model's own by default), `temperature` (above 0 it samples), `hotwords` (a
        list of words or phrases to favour), `lm` (the path of a text or an ARPA file), `lm_weight`, `n_best` (fills
        `alternatives`), `speakers` ("auto" or a number), `speaker_names`, `speaker_model`, `separate_channels`,
        `audio_track`, `clip_timestamps`, `full_window`, and `on_progress`, which is given the share that is done.
        """
        (transcript,) = self.transcribe_many([audio if rate is None else (audio, rate)], **options)
        return transcript

    def transcribe_many(self, audios: Iterable[Audio], *, return_errors: bool = False, **options: Any) -> list[Any]:
        """A `Transcript` for each path, file object or `(samples, rate)`, in order, batched across all of them.

        A bad input raises `AsrError`; with `return_errors`, the error takes its place and the rest are still done.
        """
        if isinstance(audios, str | os.PathLike):
            raise UsageError("transcribe_many takes a list of inputs; for a single one, use transcribe")
        request, results = _Request(audios, options), []
        schedule = Schedule(self._models, request.options, request.advance, math.inf if request.is_watched else 0)
        for result in schedule.transcribe(request.recordings):
            if isinstance(result, AsrError) and not return_errors:
                raise result
            results.append(result)
        request.finish()
        return results

    def segments(self, audio: Audio, rate: int | None = None, **options: Any) -> Iterator[Segment]:
        """As `transcribe`, but yields each segment once it is decoded. Speakers and separate channels need the end."""
        request = _Request([audio if rate is None else (audio, rate)], options)
        if request.options.n_best:
            raise UsageError("alternatives are of the whole transcript, so they need transcribe")
        return request.segments(Schedule(self._models, request.options, request.advance, eager_up_to=math.inf))

    def align(self, audio: Audio, text: str, **options: Any) -> Transcript:
        """Time `text` to a path, a file object or `(samples, rate)`. See the result's `disagreements` too.

        With `keep_lines`, each line of the text, or each cue of subtitles, is one segment.
        """
        if not isinstance(text, str) or options.get("separate_channels") or options.get("task") == "translate":
            raise UsageError("align takes one string, in the language that is spoken, for all channels together")
        if options.get("n_best"):
            raise UsageError("a text that is aligned has no alternatives")
        if options.get("replace"):
            raise UsageError("a text that is aligned stays as it is written, so it takes no replacements")
        keep_lines, request = options.pop("keep_lines", False), _Request([audio], options)
        (recording,), written = request.recordings, written_words(text)
        transcript = align(self._models, request.options, recording, written, request.advance, keep_lines).transcript
        request.finish()
        return transcript

    def stream(self, *, realtime: bool = True, **options: Any) -> Stream:
        """For live audio. Without `realtime` it never counts as behind, so the same chunks give the same words."""
        if options.get("separate_channels") or options.get("task") == "translate":
            raise UsageError("a stream transcribes all channels together, and cannot translate")
        if options.get("n_best"):
            raise UsageError("a stream gives no alternatives")
        for name in filter(options.get, ("speakers", "speaker_names", "audio_track", "clip_timestamps", "on_progress")):
            raise UsageError(f"{name} is for whole recordings, and not for a stream")
        return Stream(self._models, options_from(options), realtime)


class _Request:
    """A caller's inputs and keywords, and its progress as a share of all the audio."""

    def __init__(self, audios: Iterable[Audio], given: dict[str, Any]) -> None:
        self._report, self._done, self._total = given.pop("on_progress", None), 0.0, 0.0
        self.options, self.is_watched = options_from(given), self._report is not None
        self.recordings: Iterable[Recording] = (Recording(each, track=self.options.audio_track) for each in audios)
        if self.is_watched:
            if not callable(self._report):
                raise UsageError("on_progress must be a function, which is given the share that is done")
            self.recordings = list(self.recordings)
            for recording in self.recordings:
                with suppress(AsrError):  # reported when its turn comes
                    self._total += recording.seconds()

    def segments(self, schedule: Schedule) -> Iterator[Segment]:
        for event in schedule.events(self.recordings):
            if isinstance(event, AsrError):
                raise event
            if isinstance(event, Segment):
                yield event
            for warning in event.warnings if isinstance(event, Transcript) else ():
                logging.getLogger("asr").warning(warning)
        self.finish()

    def finish(self) -> None:
        if self.is_watched:
            self._report(1.0)

    def advance(self, seconds: float) -> None:
        self._done += seconds
        if seconds and self._done < self._total:
            self._report(self._done / self._total)


def load(
    model: str | os.PathLike[str] = AUTO,
    *,
    device: str = "auto",
    precision: str = "auto",
    threads: int | None = None,
) -> Recognizer:
    """Load a model by name, hub id or folder. `auto` picks one for each language, and loads it when it is first needed.

    `threads` sets torch's thread count for the whole process.
    """
    return Recognizer(loader_for(device, precision, threads).models(model))


def loader_for(device: str = "auto", precision: str = "auto", threads: int | None = None) -> Loader:
    """What `load` uses, for the commands, the server and the trainer."""
    if precision not in PRECISIONS:
        raise UsageError(f"unknown precision {precision!r}: use one of {', '.join(PRECISIONS)}")
    use_threads(threads)
    return Loader(select_backend(check_device(str(device))), precision)
