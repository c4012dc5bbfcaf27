"""The style stage of a stream. A word that is shown never changes, so one that later words may change is held back."""

from collections.abc import Sequence

from asr.transcribe.style import Style
from asr.transcript import Word


class Captions:
    def __init__(self, style: Style) -> None:
        self._style, self._held = style, list[Word]()
        self.shown, self.tentative = list[Word](), ""

    def add(self, committed: Sequence[Word], tentative: Sequence[Word], language: str | None, is_final: bool) -> None:
        """The newly `committed` words, and those that may follow. If it `is_final`, no speech follows at once."""
        words = [*self._held, *committed]
        settled = len(words) if is_final else self._style.settled(words, language, self.shown)
        self.shown += self._style.words(words[:settled], language, self.shown) if settled else []
        self._held = words[settled:]
        self.tentative = "".join(it.word for it in self._style.words([*self._held, *tentative], language, self.shown))
