"""Encodes the windows of coming batches on spare cores.

Reading, the VAD and a search are many small operators, which gain little from a second thread. An encoder gains all
of it. Each window is encoded alone, so nothing depends on which of them were ready in time.
"""

from collections.abc import Iterable, Sequence
from concurrent.futures import Future
from functools import partial

from asr.audio.windows import Window
from asr.families.base.model import Encoded, SpeechModel
from asr.model.memory import Memory

_Key = tuple[SpeechModel, int]


class Lookahead:
    """For one thread. Work starts only in `advance`, so it stops soon after that thread is made to wait."""

    def __init__(self, full_window: bool) -> None:
        self._full_window, self._max_seconds = full_window, 0.0
        self._is_encoding = False  # what is needed now, on every core
        # By model and `id`, which stays a window's own as long as the window is held here.
        self._waiting: dict[_Key, Window] = {}
        self._started: dict[_Key, tuple[Window, Future[Memory]]] = {}

    def expect(self, windows: Iterable[tuple[SpeechModel, Window]], max_seconds: float) -> None:
        """In the order of need. Each must be taken at last. At most `max_seconds` of them are held encoded."""
        self._max_seconds = max_seconds
        self._waiting |= {(model, id(window)): window for model, window in windows}

    def advance(self) -> None:
        while self._waiting and not self._is_encoding and self._held_seconds() < self._max_seconds:
            key, window = next(iter(self._waiting.items()))
            model, _ = key
            future = model.backend.start_on_spare(partial(model.encode_part, [window], self._full_window))
            if future is None:
                return
            self._started[key] = self._waiting.pop(key), future

    def take(self, model: SpeechModel, windows: Sequence[Window]) -> dict[int, Future[Memory]]:
        """Those that were started, by their places. The rest are left to the caller."""
        keys = [(model, id(window)) for window in windows]
        for key in keys:
            self._waiting.pop(key, None)
        return {place: self._started.pop(key)[1] for place, key in enumerate(keys) if key in self._started}

    def encode(self, model: SpeechModel, windows: Sequence[Window], full_window: bool) -> Encoded:
        """As the model does, but with whatever has been started."""
        self._is_encoding = True
        try:
            encoded = model.encode(windows, full_window, self.take(model, windows))
        finally:
            self._is_encoding = False
        self.advance()
        return encoded

    def seconds_of(self, model: SpeechModel, window: Window) -> float:
        """Once it is encoded, with any padding."""
        return model.max_seconds if self._full_window or model.pads_every_window else window.seconds

    def _held_seconds(self) -> float:
        return sum(self.seconds_of(model, window) for (model, _), (window, _) in self._started.items())
