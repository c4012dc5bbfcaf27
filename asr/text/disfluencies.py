"""Finds fillers, stutters and repeated false starts. Whatever may carry meaning stays."""

import re
from collections.abc import Iterator, Sequence
from itertools import count

from asr.text.disfluency_words import DisfluencyWords
from asr.text.editing import Passage, respelled, without
from asr.transcript import Word

MAX_FALSE_START = 4  # words; a longer repeat is mostly meant
CONTEXT_WORDS = 12  # no rule looks further
_SUBJECT_REACH = 6  # words, from the start of a subject to its verb
_STRANDING_REACH = 3  # words, as from "what" to "is" in "what the problem is is"
_CONSONANTS = re.compile("[B-DF-HJ-NP-TV-XZ](?=.)[hlrt]?|[b-df-hj-np-tv-xz]{1,3}")
_ANSWERS = ("huh", "hum", "hmm", "oh")  # "uh huh" and "uh oh", written apart


def fluent(words: Sequence[Word], lists: DisfluencyWords, shown: int = 0) -> list[Word]:
    """The first `shown` words are not removed."""
    words, size = list(words), None
    while size != len(words):  # a removal brings words together, which may be a stutter again
        size, text = len(words), Text(words, lists)
        if all(map(text.is_sound, range(size))):
            break  # the sound is the whole answer
        fillers = {place for place in text.fillers() if place >= shown}
        words = without([text.before_filler(place, fillers) for place in range(size)], fillers)
        words = without(words, set(Text(words, lists).repeats(shown)))
    return words


class Text(Passage):
    def __init__(self, words: Sequence[Word], lists: DisfluencyWords) -> None:
        super().__init__(words)
        self._lists, self._binding = lists, lists.leading | lists.stranded
        self._function = self._binding | lists.closing | lists.conjunctions

    def fillers(self) -> Iterator[int]:
        for place in range(len(self.words)):
            if self.is_sound(place):
                yield place
            elif self._is_filler_phrase(place):
                yield from (place, place + 1)

    def before_filler(self, place: int, fillers: set[int]) -> Word:
        """Without a comma that only set off the filler."""
        word, after, lists = self.words[place], place + 1, self._lists
        if place in fillers or after not in fillers or self[place].closing != "," or self[after].opening:
            return word
        while after in fillers:
            after += 1
        is_verb = self.key(place) in lists.auxiliaries or self.preceding(place) in lists.subjects
        goes_on = self[after - 1].closing == "," and self.key(after) not in lists.subjects | lists.conjunctions
        is_stray = self._binds(place) or (is_verb and goes_on and not self._follows_stranding(place))
        return respelled(word, word.word[:-1]) if is_stray else word

    def repeats(self, shown: int) -> Iterator[int]:
        """From the end, since the copy that counts is the one that the sentence goes on from."""
        end = len(self.words)
        while end > 1:
            size = next((n for n in range(1, MAX_FALSE_START + 1) if self._is_repeat(end - n, n)), 0)
            if not size:
                end -= 1
                if end > shown and self._is_fragment(end - 1):
                    yield end - 1
                continue
            copies = [end - size]
            while self._is_copy(copies[-1] - size, size):
                copies.append(copies[-1] - size)
            end = copies[-1]
            gains_capital = self[end].spelling.islower() and self[copies[0]].spelling.istitle()
            for first in copies[:-1] if end < shown or gains_capital else copies[1:]:
                yield from range(first, first + size) if first >= shown else ()

    def is_open(self, place: int) -> bool:
        """Whether the words that come after this one may remove or change it."""
        if self.is_sound(place) or self._may_be_fragment(place):
            return True
        if self[place].closing == "," and self._binds(place):
            return True
        for phrase in self._lists.phrases:
            for first in (place, place - 1):
                if tuple(self.keys(first, place + 1)) == phrase[: place + 1 - first] and self._may_be_aside(first):
                    return self[place].closing in ("", ",")
        spoken = [each for each in range(max(place - CONTEXT_WORDS, 0), place + 1) if not self.is_sound(each)]
        keys = [self.key(each) for each in spoken]
        return not self[place].closing.strip(",") and any(
            keys[-said:] == keys[-said - size : -size] and self._is_unfinished(keys[-said - size : -said])
            for size in range(2, MAX_FALSE_START + 1)
            for said in range(1, min(size, len(keys) - size) + 1)
        )

    def is_sound(self, place: int) -> bool:
        parts = self[place]
        is_meant = self.following(place) in _ANSWERS or ("?" in parts.closing and not self.runs_on(place - 1))
        is_meant = is_meant or parts.spelling.isupper() or self._is_no(place)
        return self.key(place) in self._lists.sounds and not is_meant

    def _is_no(self, place: int) -> bool:
        """A sentence of "Uh uh." alone."""
        first = place - (self.preceding(place) == "uh")
        is_whole = self[first + 1].closing in (".", "!") and (not first or self[first - 1].closing in (".", "?", "!"))
        return is_whole and (self.key(first), self.following(first)) == ("uh", "uh")

    def _binds(self, place: int) -> bool:
        is_stranded = self.key(place) in self._lists.stranded and self._follows_stranding(place)
        return self.key(place) in self._binding and not (is_stranded or self._is_letter(place))

    def _follows_stranding(self, place: int) -> bool:
        lists = self._lists
        is_relative = self.key(place) in lists.auxiliaries and self.preceding(place) in ("that", "which")
        earlier = self.keys(place - _STRANDING_REACH, place)
        return is_relative or any(key in lists.stranding.get(self.key(place), ()) for key in earlier)

    def _starts_clause(self, place: int) -> bool:
        return not self.runs_on(place - 1) or self.key(place - 1) in self._lists.conjunctions

    def _is_letter(self, place: int) -> bool:
        """One of several that spell a word, or a name's, as in "plan A" and "World War I"."""
        if len(key := self.key(place)) != 1:
            return False
        others = (self.key(each) for each in (place - 2, place - 1, place + 1, place + 2))
        neighbours = [each for each in others if len(each) == 1 and each != key and each not in self._function]
        follows_name = self[place - 1].spelling.istitle() and self.runs_on(place - 2) and self.key(place - 1) != key
        is_capital = self[place].spelling.isupper() and self.runs_on(place - 1)
        return bool(neighbours) or (is_capital and (follows_name or key not in self._lists.subjects))

    def _may_be_aside(self, place: int) -> bool:
        before = self.preceding(place)
        if self.key(place) == "i":  # "I mean" is rarer than "I", which a stream should not hold back
            return not before or self.is_sound(place - 1)
        is_free = before in self._binding or before in self._lists.conjunctions
        return not before or self.is_sound(place - 1) or (is_free and before not in self._lists.governing)

    def _is_filler_phrase(self, place: int) -> bool:
        lists, last = self._lists, place + 1
        if (self.key(place), self.following(place)) not in lists.phrases:
            return False
        start = place - 1 if self.is_sound(place - 1) and not self[place - 1].closing else place
        governor = self.preceding(start - 1) if self.preceding(start) == "so" else self.preceding(start)  # just so
        if governor in lists.governing or not self._may_be_aside(place):
            return False
        if self[last].closing or not self.runs_on(last):
            after = next(each for each in count(last + 1) if not self.is_sound(each))
            corrects = self.key(last) == "mean" and (self[place - 1].closing == "," or not self._is_clause(after))
            return self[last].closing == "," and not corrects and self.key(after) != "of"  # you know, of course
        if self.is_sound(last + 1):
            return self.key(last) != "mean" or self._is_clause(last + 2)
        hesitates = start < place  # a model that writes "um you know" has left out the commas
        is_inside = self.preceding(start) in self._binding and not self._starts_clause(start)
        return self.key(last + 1) not in lists.objects and (is_inside or (hesitates and self._is_clause(last + 1)))

    def _is_clause(self, first: int) -> bool:
        """As "the shop is shut" is, and "the man who was here" is not."""
        lists = self._lists
        for place in range(first, first + _SUBJECT_REACH):
            if (key := self.key(place)) in lists.subjects or key in lists.auxiliaries:
                return (place == first) == (key in lists.subjects) and key != "than"
            if not self.runs_on(place) or (key in lists.objects and key != "of"):
                break
        return False

    def _may_be_fragment(self, place: int) -> bool:
        spelling, before = self[place].spelling, self.preceding(place)
        if spelling.endswith("-"):
            return spelling[:-1].isalpha()
        if not (self._lists.has_bare_fragments and _CONSONANTS.fullmatch(spelling)) or self[place].closing:
            return False
        is_named = before not in self._function or before in self._lists.determiners  # vitamin d, the b button
        return len(spelling) > 1 or not (before and is_named)

    def _is_fragment(self, place: int) -> bool:
        start, whole = self.key(place).rstrip("-"), self.key(place + 1)
        if whole.startswith(f"{start}'") and start != "that" and self.runs_on(place):  # we we're
            return start in self._lists.subjects or (start in self._lists.closing and self._starts_clause(place))
        is_spelled = len(start) == 1 and (len(whole) == 1 or len(self.key(place - 1)) == 1)
        is_name = self[place + 1].spelling[:1].isupper() and self[place].spelling != f"{start}-"
        is_cut = self.key(place).endswith("-") or not (is_spelled or is_name or whole == start)
        return self._may_be_fragment(place) and whole.startswith(start) and is_cut

    def _is_copy(self, first: int, size: int) -> bool:
        """Whether the same words come again straight after, in the same sentence."""
        ours, theirs = ([key.rstrip("-") for key in self.keys(start, start + size)] for start in (first, first + size))
        if first < 0 or ours != theirs or self[first + size].opening:
            return False
        is_broken = self[first + size - 1].closing in ("", ",", "—", "...", "…")
        is_acronym = any(len(self.key(each)) > 1 and self[each].spelling.isupper() for each in (first, first + size))
        return is_broken and all(map(self.runs_on, range(first, first + size - 1))) and not is_acronym

    def _is_repeat(self, last: int, size: int) -> bool:
        first, lists, key = last - size, self._lists, self.key(last)
        if not self._is_copy(first, size) or any(self[each].closing for each in range(last, last + size)):
            return False
        if size > 1:
            is_whole = self.key(last - 1) in lists.auxiliaries and self._follows_stranding(last - 1)  # what it is
            is_meant = is_whole or self.key(last + size) == key  # door to door to door
            return self._is_unfinished(self.keys(last, last + size)) and not is_meant
        is_name = self[first].spelling.istitle() and self.runs_on(first - 1) and key not in lists.subjects
        is_inverted = key in lists.subjects and self[first].closing and self.preceding(first) in lists.auxiliaries
        if is_name or is_inverted or self._is_letter(first) or self._is_letter(last):
            return False
        while self._is_copy(first - 1, 1) and last - first < MAX_FALSE_START:
            first -= 1
        if key in lists.stranded:
            return not (self.runs_on(first - 1) and (self[first].closing or self._follows_stranding(first)))
        return key in lists.leading or (key in lists.closing and self._starts_clause(first))

    def _is_unfinished(self, keys: Sequence[str]) -> bool:
        """As "we are going to" is, and "thank you" is not."""
        if keys[-1] in self._lists.coordinators or all(len(key) == 1 for key in keys):
            return False
        has_number = any(key[:1].isdigit() for key in keys)
        return self._function.issuperset(keys) or (keys[-1] in self._binding and not has_number)
