"""Whether a decoded window can be trusted, on the evidence of the audio and of the model. No text is ever banned."""

import math
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, replace

from asr.align.path import stall_counts
from asr.align.pauses import PAUSES, Span, skipped_speech
from asr.audio.windows import WINDOWS, Window
from asr.transcribe.result import DecodingResult
from asr.transcribe.transcript import Word


@dataclass(frozen=True)
class LoopConfig:
    max_words_per_second: int = 7  # faster than anyone speaks
    max_compression_ratio: float = 2.4  # Whisper's own limit; only repetition compresses better
    max_stall: float = 3.5  # tokens without progress; the guard has been penalising them, and they won all the same
    repeat_tokens: int = 4  # a run this long that comes again in an overlong text begins its loop


@dataclass(frozen=True)
class EvidenceConfig:
    """A segment's evidence of speech: its mean word log-probability, plus these terms."""

    margin: float = 0.1  # seconds around its words, since their edges are no more exact
    likely: float = 0.9  # VAD probability above which a second counts 1
    certain: float = 0.99  # and above which, as noises seldom are, it counts `certain_weight` more
    certain_weight: float = 10.0
    no_speech_weight: float = 2.0  # times the window's probability of no speech, the model's or else the VAD's
    min_word_probability: float = 0.01  # a floor, so that one wild word does not sink a sentence
    threshold: float = -0.8  # set on the non-speech clips of the trust benchmark


@dataclass(frozen=True)
class TailConfig:
    """Where speech breaks off, a transducer may finish the sentence by itself, at the last frames."""

    min_word_seconds: float = 0.1  # of speech; real words have more, on average
    doubtful: float = 0.5  # probability of the first token of the first invented word
    invented: float = 0.3  # and the geometric mean of that over all of them; a faint word that the VAD missed is surer


_LOOPS, _EVIDENCE, _TAILS = LoopConfig(), EvidenceConfig(), TailConfig()


def needs_fallback(result: DecodingResult, may_repeat: bool = False) -> bool:
    """Attention lost its place, or the text loops, or has more words than anyone can say, or none for plain speech."""
    if not result.text.strip():
        return result.window.speech_seconds() >= PAUSES.min_skipped_speech
    has_stalled = max(_stall_counts(result), default=0) > _LOOPS.max_stall
    letters = bytes(ord(letter) % 251 for letter in result.text)  # as UTF-8, ordinary Hindi compresses like a loop
    is_loop = not may_repeat and len(letters) / len(zlib.compress(letters)) > _LOOPS.max_compression_ratio
    return result.hypothesis.is_truncated or has_stalled or is_loop or _is_too_fast(result)


def without_loop(result: DecodingResult) -> DecodingResult:
    """The last resort. Cuts where attention lost its place for good, or else where an overlong text first repeats."""
    hypothesis, tokens = result.hypothesis, result.hypothesis.tokens
    counts = _stall_counts(result)
    if counts and counts[-1] > _LOOPS.max_stall:
        kept = max((place + 1 for place, count in enumerate(counts) if not count), default=0)
    elif hypothesis.is_truncated or _is_too_fast(result):
        size = _LOOPS.repeat_tokens
        runs = [tokens[first : first + size] for first in range(len(tokens) - size + 1)]
        kept = next((place for place, run in enumerate(runs) if runs.index(run) < place), len(tokens))
    else:
        return result
    return _cut(result, kept)


def without_invented_tail(result: DecodingResult) -> DecodingResult:
    """For a model that marks each token. Cuts unlikely last words for which too little speech is left."""
    words, scores = result.words, result.hypothesis.scores
    for place, word in enumerate(words[1:], start=1):
        tail = [scores[each.first] for each in words[place:]]
        if tail[0] < math.log(_TAILS.doubtful) and sum(tail) / len(tail) < math.log(_TAILS.invented):
            left = result.window.speech_seconds(result.times.peaks[word.first], threshold=WINDOWS.speech_threshold)
            if left < _TAILS.min_word_seconds * len(tail):
                return _cut(result, word.first)
    return result


def _cut(result: DecodingResult, kept: int) -> DecodingResult:
    hypothesis, times, tokens = result.hypothesis, result.times, result.hypothesis.tokens
    scores, attention = hypothesis.scores[: kept + 1], hypothesis.attention[: kept + 1]
    return replace(
        result,
        hypothesis=replace(hypothesis, tokens=tokens[:kept], scores=scores, attention=attention),
        pieces=result.pieces[:kept],
        times=times._replace(starts=times.starts[: kept + 1], peaks=times.peaks[:kept]),
    )


def unattended_speech(result: DecodingResult) -> list[Span]:
    """Punctuation is left out, since it often attends to the start of the next word."""
    peaks = [peak for word in result.words for peak in result.times.peaks[word.first : word.spoken_end]]
    return skipped_speech(result.window, peaks) if peaks and result.shows_skips else []


def is_spoken(words: Sequence[Word], no_speech: float, window: Window) -> bool:
    """A sneeze can fool the VAD, and the model will put words to anything. They are seldom both fooled."""
    config = _EVIDENCE
    span = words[0].start - window.start - config.margin, words[-1].end - window.start + config.margin
    likely, certain = (window.speech_seconds(*span, threshold=level) for level in (config.likely, config.certain))
    confidence = sum(math.log(max(word.probability, config.min_word_probability)) for word in words) / len(words)
    evidence = likely + config.certain_weight * certain + confidence - config.no_speech_weight * no_speech
    return evidence > config.threshold


def _stall_counts(result: DecodingResult) -> list[float]:
    return stall_counts(result.hypothesis.attention, result.pieces) if result.is_guarded else []


def _is_too_fast(result: DecodingResult) -> bool:
    return len(result.text.split()) > 1 + _LOOPS.max_words_per_second * result.window.seconds
