"""Whether a reading can be trusted, on the evidence of the audio and of the model. No text is ever banned."""

import math
from dataclasses import replace

from asr.align.path import stall_counts
from asr.align.pauses import Span, skipped_speech
from asr.align.timing import TokenTimes
from asr.align.words import group_words
from asr.audio.windows import Window
from asr.transcribe.reader import Reader, Reading
from asr.transcribe.segments import compression_ratio
from asr.transcribe.transcript import Segment

_WORDS_PER_SECOND = 7
_LOOP_RATIO = 2.4
_STALLED_TOKENS = 3.5
_LEAST_EVIDENCE = -0.8


def went_wrong(reading: Reading, reader: Reader) -> bool:
    """Attention lost its place, or the text loops, or it has more words than anyone can say."""
    hypothesis, text = reading.hypothesis, reader.tokenizer.decode(reading.hypothesis.tokens)
    is_too_fast = len(text.split()) > 1 + _WORDS_PER_SECOND * reading.window.seconds
    has_stalled = reader.follows_audio and max(stall_counts(hypothesis.attention[:-1]), default=0) > _STALLED_TOKENS
    return hypothesis.was_cut or is_too_fast or has_stalled or compression_ratio(text) > _LOOP_RATIO


def unread_speech(reading: Reading, reader: Reader) -> list[Span]:
    """Punctuation is left out, since it is often read from the start of the next word."""
    groups = group_words([reader.tokenizer.piece(token) for token in reading.hypothesis.tokens])
    read_at = [peak for group in groups for peak in reading.times.peaks[group.first : group.spoken_end]]
    return skipped_speech(reading.window, read_at) if read_at and reader.follows_audio else []


def without_stalled_end(reading: Reading) -> Reading:
    """Cut after the last token that was in step, if attention never found its place again."""
    hypothesis, counts = reading.hypothesis, stall_counts(reading.hypothesis.attention[:-1])
    if not counts or counts[-1] <= _STALLED_TOKENS:
        return reading
    kept = max((place + 1 for place, count in enumerate(counts) if not count), default=0)
    tokens, scores, attention = (
        hypothesis.tokens[:kept],
        hypothesis.scores[: kept + 1],
        hypothesis.attention[: kept + 1],
    )
    times = TokenTimes(reading.times.starts[: kept + 1], reading.times.peaks[:kept])
    return replace(
        reading, hypothesis=replace(hypothesis, tokens=tokens, scores=scores, attention=attention), times=times
    )


def is_spoken(segment: Segment, window: Window) -> bool:
    """A sneeze can fool the detector, and the model will put words to anything. They are seldom both fooled."""
    span = segment.start - window.start - 0.1, segment.end - window.start + 0.1
    by_detector = window.speech_seconds(*span, threshold=0.9) + 6 * window.speech_seconds(*span, threshold=0.99)
    confidence = sum(math.log(max(word.probability, 0.01)) for word in segment.words) / len(segment.words)
    return by_detector + confidence - 2 * segment.no_speech_prob > _LEAST_EVIDENCE
