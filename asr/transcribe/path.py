"""The path from a recording to its transcript. Start here, and read on in this order:

    recording -> windows -> decode -> judge -> words -> style -> speakers -> Transcript
                               ^________|

`Transcriber` has a method for each part: `windows` cuts the recording, `add` takes windows as far as styled segments,
and `finish` labels the speakers. To style is to spell words as the user asked, such as a hotword's capitals.
`retry.py` is the loop, `decode.py` and `judge/checks.py` are its two halves, and `words.py` times what it accepts.

`schedule.py` calls those methods. A window's result depends only on what `windows` gave before it for the same
recording, so the schedule may batch them as it likes, and must only keep that order.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import islice

import numpy as np

from asr.audio import SAMPLE_RATE, Samples
from asr.audio.recording import Recording
from asr.audio.windows import Window, cut_windows
from asr.errors import AsrError, UsageError
from asr.families.base.model import SpeechModel
from asr.speakers.calls import Call
from asr.transcribe.alternatives import WindowAlternatives, best_alternatives, window_alternatives
from asr.transcribe.decode import Attempt, Encode, WindowDecoder
from asr.transcribe.language import LanguageTracker
from asr.transcribe.options import Options
from asr.transcribe.retry import decode_until_trusted
from asr.transcribe.speakers import SpeakerLabeller
from asr.transcribe.words import LONG_PAUSE, restyled, window_segments
from asr.transcript import Segment, Transcript, clock

AMPLE_OPENING = 6.0  # seconds of a window that are enough to tell a recording's language from
MAX_OPENING_WINDOWS = 8  # among which such a one is sought


@dataclass(eq=False)
class Draft:
    """One recording on its way."""

    recording: Recording
    call: Call | None = None  # if it has a speaker on each channel
    passes: int = 1  # over the recording: one for each channel, when they are kept apart
    samples_read: int = 0
    undecoded: list[float] = field(default_factory=list)  # the starts of windows that have been cut
    languages: LanguageTracker = field(default_factory=LanguageTracker)
    segments: list[Segment] = field(default_factory=list)  # in order of time, and not numbered yet
    alternatives: list[WindowAlternatives] = field(default_factory=list)
    lost: list[tuple[float, float]] = field(default_factory=list)  # speech that got no trusted words


class Transcriber:
    """A model with one request's options. For each recording: `windows`, `add` for all of them, and then `finish`."""

    def __init__(self, model: SpeechModel, options: Options) -> None:
        if options.speaker_names and options.speakers is None:
            raise UsageError("speaker names need --speakers")
        self._model, self._options, self.decoder = model, options, WindowDecoder(model, options)
        self._labeller = SpeakerLabeller(model, options) if options.speakers else None

    def windows(self, draft: Draft) -> Iterator[Window]:
        """Reads the recording, and cuts it at its pauses."""
        call = draft.call = self._labeller.prepare(draft.recording) if self._labeller else None
        draft.passes = draft.recording.channels() if self._options.separate_channels or call else 1
        for channel in range(1, draft.passes + 1) if draft.passes > 1 else [None]:
            yield from _ample_window_first(self._cut(draft, channel))

    def add(self, batch: Sequence[tuple[Draft, Window]], encode: Encode | None = None) -> None:
        """Decodes, judges, times and styles the next windows of any drafts. If it raises, it has changed nothing."""
        tokenizer, languages = self._model.tokenizer, {draft: draft.languages.copy() for draft, _ in batch}
        attempts = [Attempt(window, languages[draft]) for draft, window in batch]
        outcomes = decode_until_trusted(attempts, partial(self.decoder.decode, encode=encode), self._model.checks)
        for (draft, window), outcome in zip(batch, outcomes, strict=True):
            for decoded in filter(lambda each: each.words, outcome.accepted):
                timed = window_segments(decoded, self._options.temperature)
                segments = [restyled(each, self.decoder.respeller, tokenizer) for each in timed]
                draft.segments += segments
                if self._options.n_best:
                    draft.alternatives.append(window_alternatives(decoded, "".join(each.text for each in segments)))
            draft.segments.sort(key=lambda segment: segment.start)
            draft.lost += [(each.start, each.start + each.seconds) for each in outcome.lost]
            draft.languages = languages[draft]
            draft.undecoded.remove(window.start)

    def finish(self, draft: Draft) -> Transcript:
        """With what needs the whole recording: alternatives and speakers."""
        transcript = self.transcript(draft, draft.segments)
        if self._options.n_best:
            transcript = replace(transcript, alternatives=best_alternatives(draft.alternatives, self._options.n_best))
        try:
            return self._labeller.label(transcript, draft.recording, draft.call) if self._labeller else transcript
        except AsrError as error:  # the text is worth having without them
            return replace(transcript, warnings=[*transcript.warnings, f"the speakers are not labelled: {error}"])

    def transcript(self, draft: Draft, segments: Sequence[Segment]) -> Transcript:
        recording, spoken = draft.recording, Counter(each.language for each in segments for _ in each.words)
        lost = [
            f"{recording.name}: the speech from {clock(a)} to {clock(b)} got no words" for a, b in _joined(draft.lost)
        ]
        return Transcript(
            [replace(segment, id=number) for number, segment in enumerate(segments)],
            max(spoken, key=spoken.__getitem__, default=self.decoder.language),
            draft.samples_read / SAMPLE_RATE,
            [*recording.warnings, *lost],
            _audio=recording.path,
        )

    def _cut(self, draft: Draft, channel: int | None) -> Iterator[Window]:
        blocks = self._blocks(draft, channel)
        blocks = draft.call.without_bleed(blocks, channel) if draft.call and channel else blocks
        for window in cut_windows(blocks, self._model.max_seconds):
            draft.undecoded.append(window.start)
            yield replace(window, channel=channel)

    def _blocks(self, draft: Draft, channel: int | None) -> Iterator[Samples]:
        """What lies outside `clip_timestamps` is silenced, so the VAD leaves it out and times stay the recording's."""
        draft.samples_read, clips = 0, self._options.clip_timestamps
        for block in draft.recording.blocks(channel):
            times = (draft.samples_read + np.arange(len(block) if clips else 0)) / SAMPLE_RATE
            yield block * (np.searchsorted(clips, times, "right") % 2 == 1) if clips else block
            draft.samples_read += len(block)


def _ample_window_first(windows: Iterable[Window]) -> Iterator[Window]:
    """So that a recording's language is not detected from a lone "hello" at its start."""
    opening, rest = list[Window](), iter(windows)
    for window in islice(rest, MAX_OPENING_WINDOWS):
        opening.append(window)
        if window.seconds >= AMPLE_OPENING:
            break
    yield from sorted(opening, key=lambda each: -each.seconds)
    del opening
    yield from rest


def _joined(spans: Iterable[tuple[float, float]]) -> list[tuple[float, float]]:
    joined = list[tuple[float, float]]()
    for start, end in sorted(spans):
        if joined and start - joined[-1][1] < LONG_PAUSE:
            joined[-1] = joined[-1][0], max(end, joined[-1][1])
        else:
            joined.append((start, end))
    return joined
