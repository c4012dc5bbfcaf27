"""One recording on its way to a transcript."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from math import inf

import numpy as np

from asr.audio import SAMPLE_RATE, Samples
from asr.audio.recording import Recording
from asr.audio.windows import Window, cut_windows
from asr.errors import AsrError
from asr.speakers.calls import Call
from asr.text.tokenizer import Tokenizer
from asr.transcribe.alternatives import WindowAlternatives, best_alternatives
from asr.transcribe.language import LanguageTracker
from asr.transcribe.options import Options
from asr.transcribe.seams import SEAMS, bridge_between, meet, mended
from asr.transcribe.speakers import SpeakerLabeller
from asr.transcribe.transcript import Segment, Transcript, Word


@dataclass(eq=False)
class Job:
    recording: Recording
    options: Options
    language: str | None  # as asked for, or the model's only one
    tokenizer: Tokenizer
    mends_seams: bool
    labeller: SpeakerLabeller | None = None
    languages: LanguageTracker = field(default_factory=LanguageTracker)
    alternatives: list[WindowAlternatives] = field(default_factory=list)
    samples_read: int = 0
    passes: int = 1  # over the recording: one for each channel, when they are kept apart
    error: AsrError | None = None
    _call: Call | None = None
    _is_read: bool = False
    _undecoded: list[float] = field(default_factory=list)  # the starts of windows
    _waiting: list[Segment] = field(default_factory=list)  # behind an earlier window that is not decoded yet
    _settled: list[Segment] = field(default_factory=list)
    _bridges: dict[tuple[float, int | None], list[Word]] = field(default_factory=dict)  # by seam and channel

    @property
    def is_done(self) -> bool:
        return self._is_read and (self.error is not None or not self._undecoded)

    def windows(self, max_seconds: float) -> Iterator[Window]:
        try:
            self._call = self.labeller.prepare(self.recording) if self.labeller else None
            self.passes = self.recording.channels() if self.options.separate_channels or self._call else 1
            for channel in range(1, self.passes + 1) if self.passes > 1 else [None]:
                blocks = self._blocks(channel)
                blocks = self._call.without_bleed(blocks, channel) if self._call and channel else blocks
                last = None
                for window in (replace(each, channel=channel) for each in cut_windows(blocks, max_seconds)):
                    self._undecoded.append(window.start)
                    if self.mends_seams and last and meet(last, window):
                        self._bridges[window.start, channel] = []
                        if bridge := bridge_between(last, window):
                            self._undecoded.append(bridge.start)
                            yield bridge
                    yield (last := window)
        except AsrError as error:
            self.error = error
        self._is_read = True

    def add(self, window: Window, segments: Iterable[Segment], retries: Iterable[Window]) -> None:
        """What came of a window. The `retries` are parts of it that are still to be decoded."""
        if window.seam is None:
            self._waiting += segments
        else:
            self._bridges[window.seam, window.channel] = [word for each in segments for word in each.words]
        self._undecoded += [each.start for each in retries]
        self._undecoded.remove(window.start)

    def settle(self) -> list[Segment]:
        """The further segments before which no other can come, in order and numbered."""
        frontier = min(self._undecoded, default=inf) if self.passes == 1 or self.is_done else -inf
        self._waiting.sort(key=lambda each: each.start)
        for seam, channel in [key for key in list(self._bridges) if key[0] + SEAMS.after < frontier]:
            self._mend(seam, channel, self._bridges.pop((seam, channel)))
        count = sum(each.start < frontier for each in self._waiting)
        count = max(0, count - (self.mends_seams and not self.is_done))  # the next window may go on with its sentence
        ready, self._waiting = self._waiting[:count], self._waiting[count:]
        further = [replace(each, id=number) for number, each in enumerate(ready, start=len(self._settled))]
        self._settled += further
        return further

    def so_far(self) -> Transcript:
        """Without speakers, which need the whole recording."""
        self.settle()
        frontier = min(self._undecoded, default=inf) if self.passes == 1 else inf
        rest = (each for each in self._waiting if each.start < frontier)
        segments = [*self._settled, *(replace(each, id=n) for n, each in enumerate(rest, start=len(self._settled)))]
        spoken = Counter(segment.language for segment in segments for _ in segment.words)
        language = max(spoken, key=spoken.__getitem__, default=self.language)
        duration = self.samples_read / SAMPLE_RATE
        return Transcript(segments, language, duration, self.recording.warnings, _audio=self.recording.path)

    def result(self) -> Transcript | AsrError:
        if self.error:
            return self.error
        n_best = self.options.n_best
        transcript = replace(self.so_far(), alternatives=best_alternatives(self.alternatives, n_best) if n_best else [])
        try:
            return self.labeller.label(transcript, self.recording, self._call) if self.labeller else transcript
        except AsrError as error:  # the text is worth having without them
            return replace(transcript, warnings=[*transcript.warnings, f"the speakers are not labelled: {error}"])

    def _mend(self, seam: float, channel: int | None, bridge: Sequence[Word]) -> None:
        for first, second in pairwise(each for each in self._waiting if each.channel == channel):
            if first.start < seam - 0.001 <= second.start:  # times are rounded down
                others = [each for each in self._waiting if each is not first and each is not second]
                self._waiting = sorted(others + mended(first, second, bridge, self.tokenizer), key=lambda it: it.start)
                return

    def _blocks(self, channel: int | None) -> Iterator[Samples]:
        self.samples_read = 0
        for block in self.recording.blocks(channel):
            clips = self.options.clip_timestamps
            yield _only_clips(block, self.samples_read, clips) if clips else block
            self.samples_read += len(block)


def _only_clips(block: Samples, offset: int, timestamps: Sequence[float]) -> Samples:
    """The rest is silenced, so the VAD leaves it out and times stay those of the recording."""
    return block * (np.searchsorted(timestamps, (offset + np.arange(len(block))) / SAMPLE_RATE, "right") % 2 == 1)
