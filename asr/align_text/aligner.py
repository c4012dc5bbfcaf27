"""Times a text that the user already has, and finds where it departs from the audio.

The audio is transcribed first, which places the text whatever its length and faults. Words that were heard as they
are written take their times from that. A window with any other word then gets a forced alignment.
"""

import math
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby, pairwise
from typing import NamedTuple

from asr.align.pauses import Span
from asr.align.words import WordTokens
from asr.audio.recording import Recording
from asr.audio.windows import Window, cut_windows
from asr.errors import AsrError, UsageError
from asr.families.base.model import SpeechModel
from asr.families.model_set import ModelSet
from asr.speakers.names import named
from asr.text.pairing import Pair, is_uneven, likeness, pair_up, shares_heard, spoken_part
from asr.text.punctuation import ends_sentence
from asr.text.scripts import Written, split_line
from asr.text.tokenizer import Tokenizer
from asr.transcribe.decode import WindowDecoder
from asr.transcribe.options import Options
from asr.transcribe.schedule import Progress, Schedule
from asr.transcribe.speakers import SpeakerLabeller
from asr.transcribe.words import floored, plain_segment, sentences, timed_words
from asr.transcript import Disagreement, Segment, Transcript, Word, spoken_by

_FIRST_PASS_SHARE = 0.7  # of the progress bar: transcribing costs more than forced alignment does
_MISSED_SECONDS = 0.1  # for a word or two that were missed: they lie beside a neighbour, not amid a pause
_MIN_SCORE = -5.0  # nats for a written word; the model mishears too, so a likelier one is not reported
_MIN_EXTRA_PROBABILITY = 0.5  # of a lone word that the text lacks; below it, it is probably not there
# A rare name is unlikely too. But then the model wrote something like it, and was not sure:
_MIN_LIKENESS = 0.6  # a share of the letters
_CERTAIN = 0.9  # a probability


@dataclass
class _AlignedWord:
    """A word of the forced alignment."""

    word: Word  # as the model would spell it, with the best times so far
    language: str | None
    written: int | None  # None for speech that the text lacks
    is_settled: bool
    score: float = -math.inf  # its log-probability, once it has been aligned


class Mismatch(NamedTuple):
    written: range  # of the words; empty for speech that the text lacks
    heard: Span | None  # when something else was said there
    reason: str


@dataclass(frozen=True)
class Alignment:
    transcript: Transcript
    words: Sequence[Word]  # one for each written word, or of a book, for each in the part that is read
    is_confirmed: Sequence[bool]  # whether each was heard as it is written
    mismatches: Sequence[Mismatch]  # in order


def align(
    models: ModelSet,
    options: Options,
    recording: Recording,
    written: Sequence[Written],
    on_progress: Progress = lambda _: None,
    keep_lines: bool = False,
) -> Alignment:
    """With `keep_lines`, each line or cue of the text is one segment. The text's own speakers come before any found."""
    is_labelled = any(word.speaker for word in written)
    if options.speaker_names and not (is_labelled or options.speakers):
        raise UsageError("speaker names need --speakers, or a text with speakers' labels")
    labeller = SpeakerLabeller(models, options) if options.speakers and not is_labelled else None
    call, names = labeller.prepare(recording) if labeller else None, options.speaker_names
    options = replace(options, speakers=None, speaker_model=None, speaker_names=(), verbatim=True, replace=None)
    share = _FIRST_PASS_SHARE
    schedule = Schedule(models, options, lambda seconds: on_progress(share * seconds))
    (transcript,) = schedule.transcribe([recording])
    if isinstance(transcript, AsrError):
        raise transcript
    model = models.for_language(transcript.language)
    heard = [
        _AlignedWord(unit, segment.language, None, True)
        for segment in transcript.segments
        for word in segment.words
        for unit in _units(word)
    ]
    written, pairs, unread = _paired(written, [item.word for item in heard])
    items = [_aligned_words(pair, written, heard, transcript.duration) for pair in pairs]

    spoken = [item for pair, group in zip(pairs, items, strict=True) if not _is_unspoken(pair) for item in group]
    middles, position = [(item.word.start + item.word.end) / 2 for item in spoken], 0.0
    for window in cut_windows(recording.blocks(), model.max_seconds):
        inside = spoken[bisect_left(middles, window.start) : bisect_left(middles, window.start + window.seconds)]
        for part, run in _by_language(window, inside):
            if not all(item.is_settled for item in run):
                own = models.for_language(run[0].language or transcript.language)
                _force_align(schedule.router.decoder(own), own.tokenizer, part, run)
        on_progress((1 - share) * (window.start + window.seconds - position))
        position = window.start + window.seconds

    words = _in_order([item for group in items for item in group if item.written is not None], written)
    found = [_disagreement(model.tokenizer, *each, written, heard, words) for each in zip(pairs, items, strict=True)]
    segments = list(_segments(model, words, written, keep_lines))
    mismatches = [
        Mismatch(pair.written, (each.start, each.end) if pair.heard else None, f"line {each.line}: {each}")
        for pair, each in zip(pairs, found, strict=True)
        if each
    ]
    transcript = replace(transcript, segments=segments, disagreements=[*unread, *filter(None, found)])
    transcript = labeller.label(transcript, recording, call) if labeller else named(transcript, names)
    return Alignment(transcript, words, [pair.is_equal for pair in pairs for _ in pair.written], mismatches)


def _paired(
    written: Sequence[Written], heard: Sequence[Word]
) -> tuple[Sequence[Written], list[Pair], list[Disagreement]]:
    """The words to time and their pairs. Of a book those are one part, and the rest is one disagreement."""
    texts, others = [word.text for word in written], [word.word for word in heard]
    chapter = spoken_part(texts, others)
    part = chapter or range(len(texts))
    pairs = pair_up(texts[part.start : part.stop], others)
    spoken = [pair.written for pair in pairs if pair.heard and pair.written]
    if not (chapter and spoken):
        return written, pairs, []
    first, last = part.start + spoken[0].start, part.start + spoken[-1].stop
    rest = "".join(texts[:first] + texts[last:]).strip()
    line = written[0 if first else last - 1].line
    unread = [Disagreement(0.0, 0.0, line, f"{rest[:200]} … {rest[-200:]}" if len(rest) > 400 else rest, "")]
    return written[first:last], pair_up(texts[first:last], others), unread * bool(rest)


def _units(word: Word) -> Iterator[Word]:
    """One token can hold several characters of a script without spaces."""
    units = split_line(word.word)
    units[0] = units[0] if word.word[0].isspace() else units[0].lstrip()
    for unit, start, end in zip(units, *_spread(word.start, word.end, len(units)), strict=True):
        yield Word(unit, start, end, word.probability)


def _spread(start: float, end: float, count: int) -> tuple[list[float], list[float]]:
    edges = [start + (end - start) * index / count for index in range(count + 1)]
    return edges[:-1], edges[1:]


def _is_unspoken(pair: Pair) -> bool:
    return not pair.heard and is_uneven(pair.written, pair.heard)


def _aligned_words(
    pair: Pair, written: Sequence[Written], heard: Sequence[_AlignedWord], duration: float
) -> list[_AlignedWord]:
    if pair.is_equal:
        return [replace(heard[pair.heard.start], written=pair.written.start)]
    if not pair.written:
        return [replace(heard[index]) for index in pair.heard]
    items, count = [], len(pair.written)
    before = heard[pair.heard.start - 1].word.end if pair.heard.start else 0.0
    after = heard[pair.heard.stop].word.start if pair.heard.stop < len(heard) else duration
    if not _is_unspoken(pair) and heard:
        room, (last, first) = _MISSED_SECONDS, (written[pair.written.start + place] for place in (-1, 0))
        is_opening = pair.heard.stop < len(heard) and (ends_sentence(last.text) or last.cue != first.cue)
        if is_opening or not pair.heard.start:
            before = max(before, after - room)
        else:
            after = min(after, before + room)
    for place, (index, start, end) in enumerate(zip(pair.written, *_spread(before, after, count), strict=True)):
        near = heard[min(pair.heard.start + place * len(pair.heard) // count, len(heard) - 1)] if heard else None
        if near and pair.heard:
            start, end = near.word.start, near.word.end
        text = written[index].text
        spelling = text.lower() if text.isupper() and len(text.strip()) > 1 else text  # models seldom write capitals
        items.append(_AlignedWord(Word(spelling, start, end, 0.0), near.language if near else None, index, False))
    return items


def _by_language(window: Window, items: Sequence[_AlignedWord]) -> Iterator[tuple[Window, list[_AlignedWord]]]:
    """Each run of words in one language, with its part of the window. It may need a model of its own."""
    runs = [list(run) for _, run in groupby(items, lambda item: item.language)]
    cuts = [(before[-1].word.end + after[0].word.start) / 2 - window.start for before, after in pairwise(runs)]
    parts = (window.between(*span) for span in pairwise([0.0, *cuts, window.seconds + 1]))
    return ((part, run) for part, run in zip(parts, runs, strict=False) if part.seconds >= _MISSED_SECONDS)


def _force_align(decoder: WindowDecoder, tokenizer: Tokenizer, window: Window, items: Sequence[_AlignedWord]) -> None:
    tokens, groups = list[int](), list[WordTokens]()
    for item in items:
        spoken, marks = tokenizer.spell(item.word.word)
        first = len(tokens)
        tokens += [*spoken, *marks]
        groups.append(WordTokens(item.word.word, first, first + len(spoken), len(tokens)))
    decoded = decoder.force_align(window, tokens, items[0].language or decoder.language)
    if decoded is None:
        return  # their rough times stand
    for item, group, word in zip(items, groups, timed_words(decoded, groups), strict=True):
        item.word = replace(word, probability=item.word.probability) if item.is_settled else word
        item.score = sum(decoded.hypothesis.scores[group.first : group.spoken_end])


def _in_order(items: Sequence[_AlignedWord], written: Sequence[Written]) -> list[Word]:
    """Rough times can overlap. They give way to those that were measured."""
    words, previous = [], 0.0
    limits = [math.inf] * (len(items) + 1)  # the start of the next word that was measured
    for index in reversed(range(len(items))):
        is_measured = items[index].is_settled or items[index].score > -math.inf
        limits[index] = items[index].word.start if is_measured else limits[index + 1]
    for item, word, limit in zip(items, written, limits[1:], strict=True):
        start = max(previous, min(item.word.start, limit))
        previous = max(start, min(item.word.end, limit))
        words.append(Word(word.text, floored(start), floored(previous), item.word.probability))
    return words


def _disagreement(
    tokenizer: Tokenizer,
    pair: Pair,
    items: Sequence[_AlignedWord],
    written: Sequence[Written],
    heard: Sequence[_AlignedWord],
    words: Sequence[Word],
) -> Disagreement | None:
    """The model mishears too, so a difference counts only if the audio speaks against the written words."""
    if pair.is_equal:
        return None
    others = [heard[index].word for index in pair.heard]
    ours, theirs = "".join(written[index].text for index in pair.written), "".join(word.word for word in others)
    said = ours.replace("(", " ").replace(")", " ")  # a normaliser drops what they hold, whether it was spoken or not
    forms = {tokenizer.normalise(text, items[0].language).replace(" ", "") for text in (said, theirs)}
    if len(forms) == 1:
        return None
    if not pair.written:
        is_real = len(others) > 1 or others[0].probability >= _MIN_EXTRA_PROBABILITY
    else:
        is_likely = min(item.score for item in items) >= _MIN_SCORE and len(pair.heard) - len(pair.written) < 2
        is_unsure = min((word.probability for word in others), default=1.0) < _CERTAIN
        # Each unlikely word by itself too, or a neighbour that was misheard a little would lend it its likeness.
        unlikely = [place for place, item in enumerate(items) if item.score < _MIN_SCORE]
        shares = shares_heard([written[index].text for index in pair.written], theirs)
        is_alike = likeness(ours, theirs) >= _MIN_LIKENESS and all(shares[at] >= _MIN_LIKENESS for at in unlikely)
        is_spelling = is_unsure and is_alike and not any(map(str.isdigit, ours))
        is_real = not is_likely and not is_spelling
    timed = others or [words[index] for index in pair.written]
    line = written[min(pair.written.start, len(written) - 1)].line
    start, end = round(timed[0].start, 3), round(timed[-1].end, 3)
    return Disagreement(start, end, line, ours.strip(), theirs.strip()) if is_real else None


def _segments(
    model: SpeechModel, words: Sequence[Word], written: Sequence[Written], keep_lines: bool
) -> Iterator[Segment]:
    """A line of the text ends a segment, unless the next begins in lower case, as wrapped prose does."""

    def begins_segment(index: int) -> bool:
        before, word = written[index - 1], written[index]
        is_new = (
            before.cue != word.cue if keep_lines else before.line != word.line and not word.text.lstrip()[:1].islower()
        )
        return is_new or before.speaker != word.speaker

    ranges = (
        (offset + first, offset + last)
        for offset, end in pairwise([0, *filter(begins_segment, range(1, len(words))), len(words)])
        for first, last in ([(0, end - offset)] if keep_lines else sentences(words[offset:end]))
    )
    for number, (first, last) in enumerate(ranges):
        yield spoken_by(plain_segment(number, words[first:last], model), written[first].speaker)
