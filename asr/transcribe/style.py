"""The style stage: words as the user wants to read them. Its parts are pure functions in `text/`."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby

from asr.families.base.model import SpeechModel
from asr.text.editing import capitalised
from asr.text.normalise import fold
from asr.text.punctuation import ends_sentence
from asr.text.replacements import Replacements
from asr.text.respelling import Respeller
from asr.text.tidy import tidied, unsettled
from asr.transcribe.options import Options
from asr.transcribe.words import sentences, with_words
from asr.transcript import Segment, Word


class Style:
    """For one model's words, with one request's options."""

    def __init__(self, model: SpeechModel, options: Options) -> None:
        self._tokenizer, self._replacements = model.tokenizer, options.replace or Replacements({})
        self._tidies, self._translates = not (options.verbatim or model.is_verbatim), options.task == "translate"
        self.respeller = Respeller(options.hotwords, [options.language, *options.languages], model.tokenizer)

    def segments(self, segments: Sequence[Segment]) -> Iterator[Segment]:
        """Those of one window. They are cut anew if their words change."""
        for language, group in groupby(segments, lambda each: each.language):
            run = list(group)
            words = self.words(old := [word for segment in run for word in segment.words], language)
            parts = (words[first:last] for first, last in sentences(words))
            yield from run if words == old else (with_words(run[0], part, self._tokenizer) for part in parts)

    def across_windows(self, segments: Sequence[Segment]) -> list[Segment]:
        """A model may end one window with a full stop, and begin the next in lower case."""
        result, last = list(segments), dict[int | None, str]()
        for place, segment in enumerate(segments if self._tidies else ()):
            (first, *rest), before = segment.words, last.get(segment.channel, "")
            if first.word.islower() and ends_sentence(before) and not before.endswith(("..", "…")):
                words = [replace(first, word=capitalised(first.word)), *rest]
                result[place] = replace(segment, words=words, text="".join(word.word for word in words))
            last[segment.channel] = segment.words[-1].word
        return result

    def words(self, words: Sequence[Word], language: str | None, before: Sequence[Word] = ()) -> list[Word]:
        """`before` is what a stream has shown already."""
        spelled = self.respeller.words(words, before)
        verbatim = self._replacements.words(spelled, before)
        if not self._tidies:
            return verbatim
        tidy = tidied(spelled, "en" if self._translates else language, before)
        return verbatim if tidy == spelled else _remembering(self._replacements.words(tidy, before), verbatim)

    def settled(self, words: Sequence[Word], language: str | None, before: Sequence[Word]) -> int:
        """How many of the words a stream may show, since no word to come can change them."""
        counts = [rules.unsettled(words) for rules in (self.respeller.signs, self._replacements)]
        held = max(*counts, unsettled(words, language, before) if self._tidies else 0)
        return self.settled(words[:-held], language, before) if held else len(words)


def _remembering(words: Sequence[Word], verbatim: Sequence[Word]) -> list[Word]:
    """Each word notes what was said since the one before it, unless that lies outside its sentence's clip."""
    ends, firsts, said = [word.end for word in words], {first for first, _ in sentences(words)}, [""] * len(words)
    for word in verbatim:
        place = bisect_left(ends, middle := (word.start + word.end) / 2)
        if place < len(words) and (place not in firsts or middle >= words[place].start):
            said[place] += word.word
    return [
        word if fold(text) == fold(word.word) else replace(word, _verbatim=text)
        for word, text in zip(words, said, strict=True)
    ]
