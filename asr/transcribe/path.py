"""The path from a recording to its transcript. Start here, and read on in this order:

    recording -> windows -> decode -> judge -> words -> style -> speakers -> Transcript
                               ^________|

`Transcriber` has a method for each part: `windows` cuts the recording, `attempt` gives a window its model, `add` takes
attempts as far as styled segments, and `finish` labels the speakers. `retry.py` is the loop, and `routing.py` and
`judge/checks.py` are its two halves. `words.py` times what it accepts, and `style.py` makes that fit to read.

`schedule.py` calls those methods. A window's result depends only on what `windows` gave before it for the same
recording, so the schedule may batch them as it likes, and must only keep that order.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice

import numpy as np

from asr.audio import SAMPLE_RATE, Samples
from asr.audio.recording import Recording
from asr.audio.windows import Window, cut_windows
from asr.errors import AsrError, UsageError
from asr.families.base.model import SpeechModel
from asr.families.model_set import ModelSet
from asr.speakers.calls import Call, detect_call
from asr.transcribe.alternatives import WindowAlternatives, best_alternatives, window_alternatives
from asr.transcribe.decode import Attempt, Encode
from asr.transcribe.language import LanguageTracker
from asr.transcribe.options import Options
from asr.transcribe.retry import decode_until_trusted, joined_gaps
from asr.transcribe.routing import Router
from asr.transcribe.speakers import SpeakerLabeller
from asr.transcribe.words import window_segments
from asr.transcript import Gap, Segment, Transcript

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
    gaps: list[Gap] = field(default_factory=list)
    model: SpeechModel | None = None  # that was chosen for its latest window


class Transcriber:
    """Models with one request's options. For each recording: `windows`, `attempt` and `add` for each, and `finish`."""

    def __init__(self, models: ModelSet, options: Options, splits_calls: bool = False) -> None:
        """A call's sides are decoded apart when speakers are asked for, and always if it `splits_calls`."""
        if options.speaker_names and options.speakers is None:
            raise UsageError("speaker names need --speakers")
        self._options, self.router = options, Router(models, options)
        self._labeller = SpeakerLabeller(models, options) if options.speakers else None
        self._splits_calls = splits_calls

    def windows(self, draft: Draft) -> Iterator[Window]:
        """Reads the recording, and cuts it at its pauses."""
        if self._labeller:
            draft.call = self._labeller.prepare(draft.recording)
        elif self._splits_calls:
            draft.call = detect_call(draft.recording.unmixed_blocks())
        draft.passes = draft.recording.channels() if self._options.separate_channels or draft.call else 1
        for channel in range(1, draft.passes + 1) if draft.passes > 1 else [None]:
            yield from _ample_window_first(self._cut(draft, channel))

    def attempt(self, draft: Draft, window: Window) -> Attempt:
        attempt = self.router.first_attempt(window, draft.languages, draft.model)
        draft.model = attempt.model
        return attempt

    def add(self, batch: Sequence[tuple[Draft, Attempt]], encode: Encode | None = None) -> None:
        """Decodes, judges, times and styles the next windows of any drafts. If it raises, it has changed nothing."""
        languages = {draft: draft.languages.copy() for draft, _ in batch}
        attempts = [replace(attempt, languages=languages[draft]) for draft, attempt in batch]
        for (draft, attempt), outcome in zip(batch, decode_until_trusted(attempts, self.router, encode), strict=True):
            for model, decoded in filter(lambda each: each[1].words, outcome.accepted):
                style = self.router.decoder(model).style
                segments = [*style.segments(window_segments(decoded, self._options.temperature, model.name))]
                draft.segments += segments
                if self._options.n_best:
                    draft.alternatives.append(window_alternatives(decoded, "".join(it.text for it in segments), style))
            draft.segments.sort(key=lambda segment: segment.start)
            draft.gaps += outcome.gaps
            draft.languages = languages[draft]
            draft.undecoded.remove(attempt.window.start)

    def finish(self, draft: Draft) -> Transcript:
        """With what needs the whole recording: alternatives and speakers."""
        transcript = self.transcript(draft, draft.segments)
        if self._options.n_best:
            best, *others = best_alternatives(draft.alternatives, self._options.n_best)
            transcript = replace(transcript, alternatives=[replace(best, text=transcript.text), *others])
        try:
            return self._labeller.label(transcript, draft.recording, draft.call) if self._labeller else transcript
        except AsrError as error:  # the text is worth having without them
            return replace(transcript, warnings=[*transcript.warnings, f"the speakers are not labelled: {error}"])

    def transcript(self, draft: Draft, segments: Sequence[Segment]) -> Transcript:
        recording, spoken = draft.recording, Counter(each.language for each in segments for _ in each.words)
        gaps = joined_gaps(draft.gaps)
        return Transcript(
            self.in_sequence(segments),
            max(spoken, key=spoken.__getitem__, default=self.router.language),
            draft.samples_read / SAMPLE_RATE,
            [*recording.warnings, *(f"{recording.name}: {gap}" for gap in gaps)],
            gaps=gaps,
            _audio=recording.path,
        )

    def in_sequence(self, segments: Sequence[Segment]) -> list[Segment]:
        """From the recording's first on. No segment depends on a later one."""
        styled = self.router.decoder(self.router.opening).style.across_windows(segments)
        return [replace(segment, id=number) for number, segment in enumerate(styled)]

    def _cut(self, draft: Draft, channel: int | None) -> Iterator[Window]:
        blocks = self._blocks(draft, channel)
        blocks = draft.call.without_bleed(blocks, channel) if draft.call and channel else blocks
        for window in cut_windows(blocks, self.router.opening.max_seconds):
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
