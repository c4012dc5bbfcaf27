"""The checks that every decoded window goes through, in a file or a stream. No text is ever banned.

A check gets a `Decoded`: a window, with its timed tokens and words. If it finds a fault, it yields verdicts, the best
first: `Retry` in some way, `Accept` with a mended text, or `GiveUp`. A retry that was already tried is passed over.

To add one, write a function like these, and give it a row in `CHECKS`. One that is for a single family goes in that
family's `checks`, which run first. `python -m benchmarks repairs` then shows whether it earns its place.
"""

import math
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import replace

from asr.align.path import stall_counts
from asr.align.pauses import MIN_SKIPPED_SPEECH, skipped_speech
from asr.align.words import WordTokens
from asr.audio.windows import CLEAR_SPEECH, SPEECH_THRESHOLD, Window
from asr.judge.decoded import Decoded
from asr.judge.language import is_foreign, is_misled
from asr.judge.verdict import OTHER_MODEL, SPLIT, Accept, Check, GiveUp, Retry, Verdict

MIN_SECONDS_TO_SPLIT = 4.0  # the halves of a shorter window give the model too little to go on
CERTAIN_SPEECH = 0.99  # the VAD's probability, which noise seldom reaches
MIN_WORD_SECONDS = 0.25  # of such speech
MAX_NO_SPEECH = 0.6  # Whisper's own limit; above it, a second model would only invent words
UNSURE, MIN_UNSURE_WORDS = -1.0, 4  # Whisper's own limit for the mean log-probability

MAX_WORDS_PER_SECOND = 7  # faster than anyone speaks
MAX_COMPRESSION_RATIO = 2.4  # Whisper's own limit; only repetition compresses better
MAX_STALL = 3.5  # tokens without progress; the guard has been penalising them, and they won all the same
LOOP_TOKENS = 4  # a run this long that comes again in an overlong text begins its loop

MAX_TOKEN_SECONDS = 0.7  # from its peak; if the next token starts later, a pause lies between
LEAD, LAG = 0.25, 0.1  # seconds of sound before a sentence's first peak, and after its last token
# Set on the sounds of ESC-10, and on speech in loud noise:
MIN_EVIDENCE = -1.0
PEAK_OF_A_WORD, PEAK_WEIGHT = 0.0025, 0.4  # even one word brings the VAD so near to 1, and a sneeze or a crow does not
SURE_WORD, SURE_WORD_SECONDS = 0.9, 0.3  # each word of that probability lets so much faint speech count as clear


def language_change(decoded: Decoded) -> Iterator[Verdict]:
    """A model that is told one language translates the other, or leaves it out."""
    if decoded.guess.change:
        yield Retry(decoded.window.split(*decoded.guess.change), SPLIT)


def empty(decoded: Decoded) -> Iterator[Verdict]:
    window = decoded.window
    has_word = not window.settled and window.speech_seconds(threshold=CERTAIN_SPEECH) >= MIN_WORD_SECONDS
    if not decoded.words and (has_word or window.speech_seconds() >= MIN_SKIPPED_SPEECH):
        yield from () if is_foreign(decoded) else _in_halves(window)
        if decoded.tokenizer.scripts and (has_word or decoded.no_speech < MAX_NO_SPEECH):
            yield Retry([window], OTHER_MODEL)
        yield GiveUp([window])


def wrong_language(decoded: Decoded) -> Iterator[Verdict]:
    if decoded.words and is_foreign(decoded):
        yield Retry([decoded.window], OTHER_MODEL)


def loop(decoded: Decoded) -> Iterator[Verdict]:
    """Attention lost its place, or the text repeats itself, or has more words than anyone can say."""
    window, hypothesis = decoded.window, decoded.hypothesis
    attention = hypothesis.attention if hypothesis.follows_audio else None
    stalls = [] if attention is None else stall_counts(attention, decoded.pieces)
    is_too_fast = len(decoded.text.split()) > 1 + MAX_WORDS_PER_SECOND * window.seconds
    is_overlong = hypothesis.is_truncated or is_too_fast
    letters = bytes(ord(letter) % 251 for letter in decoded.text)  # as UTF-8, ordinary Hindi compresses like a loop
    repeats = not decoded.are_repeats_counted and len(letters) / len(zlib.compress(letters)) > MAX_COMPRESSION_RATIO
    if is_overlong or repeats or max(stalls, default=0) > MAX_STALL:
        yield from _in_halves(window)
    if stalls and stalls[-1] > MAX_STALL:
        yield Accept(decoded.keeping(range(max((n for n, count in enumerate(stalls, 1) if not count), default=0))))
    elif is_overlong:
        yield Accept(decoded.keeping(range(_first_repeat(hypothesis.tokens))))


def no_speech(decoded: Decoded) -> Iterator[Verdict]:
    """A sneeze can fool the VAD, and the model will put words to anything. They are seldom both fooled."""
    spoken = [words for words in decoded.sentences if _evidence(decoded, words) > MIN_EVIDENCE]
    if len(spoken) < len(decoded.sentences):
        kept = decoded.keeping([place for words in spoken for place in range(words[0].first, words[-1].end)])
        is_lost = not spoken and decoded.window.speech_seconds() >= MIN_SKIPPED_SPEECH
        yield GiveUp([decoded.window], kept) if is_lost else Accept(kept)


def skipped(decoded: Decoded) -> Iterator[Verdict]:
    """Speech in which no token lies. Punctuation is left out, since it often attends to the start of the next word."""
    window, hypothesis = decoded.window, decoded.hypothesis
    peaks = [peak for word in decoded.words for peak in hypothesis.times.peaks[word.first : word.spoken_end]]
    spans = skipped_speech(window, peaks) if peaks and hypothesis.follows_audio else []
    if not spans:
        return
    inner = [start for start, end in spans if start > 0 and end < window.seconds - 0.01]
    parts = [window.between(*span) for span in spans]
    kept = replace(decoded, skipped=[span for span in spans if span[0] not in inner])
    # A jump makes the words on both sides of it doubtful. A decoder seldom jumps at the start of a window.
    yield Retry(window.split(inner[0], inner[0]), SPLIT) if inner else Retry(parts, SPLIT, kept)
    yield GiveUp(parts, kept)


# In this order. Each sees the text as those above it left it, so `skipped` decodes again any speech that they dropped.
CHECKS: dict[str, Check] = {
    "language change": language_change,
    "loop": loop,
    "empty": empty,
    "no speech": no_speech,
    "wrong language": wrong_language,
    "skipped": skipped,
}


def doubt(decoded: Decoded) -> str | None:
    """Why a text that was accepted for want of a better one cannot be trusted, as a `Gap`'s reason."""
    if is_foreign(decoded) or is_misled(decoded):
        return "wrong language"
    is_unsure = len(decoded.words) >= MIN_UNSURE_WORDS and decoded.confidence(decoded.words) < UNSURE
    return "unsure" if is_unsure else None


def _in_halves(window: Window) -> Iterator[Retry]:
    if window.seconds > MIN_SECONDS_TO_SPLIT:
        yield Retry(window.split(window.seconds / 3, 2 * window.seconds / 3), SPLIT)


def _first_repeat(tokens: Sequence[int]) -> int:
    runs = [tokens[first : first + LOOP_TOKENS] for first in range(len(tokens) - LOOP_TOKENS + 1)]
    return next((place for place, run in enumerate(runs) if runs.index(run) < place), len(tokens))


def _evidence(decoded: Decoded, words: Sequence[WordTokens]) -> float:
    """That they were spoken: the VAD's around them and in the whole window, and the model's own."""
    window, (starts, peaks, _), end = decoded.window, decoded.hypothesis.times, words[-1].spoken_end
    span = peaks[words[0].first] - LEAD, min(starts[end], peaks[end - 1] + MAX_TOKEN_SECONDS) + LAG
    levels = SPEECH_THRESHOLD, CLEAR_SPEECH, CERTAIN_SPEECH
    faint, clear, certain = (window.speech_seconds(*span, level) for level in levels)
    low_peak = PEAK_WEIGHT * math.log(max(window.no_speech / PEAK_OF_A_WORD, 1.0))
    probabilities = list(map(decoded.hypothesis.probability, words))
    # A floor keeps one wild word from sinking the rest.
    confidence = sum(math.log(max(each, 0.01)) for each in probabilities) / len(words)
    sure = min(faint, SURE_WORD_SECONDS * sum(each > SURE_WORD for each in probabilities))
    return clear + 10 * certain + sure - low_peak + confidence - 2 * decoded.no_speech
