"""The alignment guard: a hypothesis must keep step with the audio. Shapes: B clips, N hypotheses, T frames."""

from collections.abc import Callable, Iterable, Sequence

import torch
from torch import Tensor
from torch.nn import functional

from asr.align.path import extend_path, token_weight, update_stall
from asr.audio.windows import Window
from asr.data.batch import on_device
from asr.model.memory import Memory
from asr.search.scorers import Scorer, Step
from asr.text.tokenizer import Tokenizer

_FREE_STALL = 2.0  # tokens without progress; punctuation and word endings make none
_FREE_LEFT_OVER = 1.0  # seconds of speech after the path, which the last word may still cover
_STOP_PENALTY = 2.0  # nats for each further second that stopping would leave
_MAX_STOP_PENALTY = 5.0  # nats; bounded, since the VAD can take other sounds for speech
_PATH_SLACK = 0.2  # attention mass; a path ends where it has all but this, since stray weight lies anywhere


class TokenWeights:
    """`token_weight` for a tensor of tokens. A device needs it as a table, which a CPU would be slow to start with."""

    def __init__(self, tokenizer: Tokenizer, vocabulary: int, device: torch.device) -> None:
        self._piece = tokenizer.piece
        self._table = None if device.type == "cpu" else self._weights(range(vocabulary)).to(device)

    def __call__(self, tokens: Tensor) -> Tensor:
        return self._weights(tokens.tolist()) if self._table is None else self._table[tokens]

    def _weights(self, tokens: Iterable[int]) -> Tensor:
        return torch.tensor([token_weight(self._piece(token)) for token in tokens])


class AlignmentGuard(Scorer):
    """Penalises each token after attention has stalled or turned back, and stopping with speech left over.

    Words that are really repeated attend to new audio each time, so they cost nothing.
    """

    def __init__(
        self,
        windows: Sequence[Window],
        frame_seconds: float,
        stop: int,
        weights: Callable[[Tensor], Tensor],
    ) -> None:
        self._windows, self._frame_seconds = windows, frame_seconds
        self._stop, self._weights = stop, weights

    def start(self, memory: Memory) -> None:
        self._mask = memory.mask
        times = torch.arange(self._mask.shape[-1] + 1).numpy() * self._frame_seconds
        rows = [torch.from_numpy(window.speech_left(times)) for window in self._windows]
        self._speech_left = on_device(torch.stack(rows).float(), self._mask.device)  # [B, T + 1]
        # The best path to each frame; the count of stalled tokens; the last token's weight, for the one to come.
        best = torch.zeros_like(self._speech_left)
        self.state = best, torch.zeros_like(best[:, 0]), torch.ones_like(best[:, 0])

    def score(self, scores: Tensor, step: Step) -> Tensor:
        before, stall, weight = self.state
        best = extend_path(before, step.attention * self._mask[step.clips])
        stall = update_stall(stall, best[:, -1] - before[:, -1], weight)
        self.state, penalty = (best, stall, weight), functional.relu(stall - _FREE_STALL)
        # By the tokens so far: attention that means to stop often jumps to the end.
        left_over = self._speech_left[step.clips, (before < before[:, -1:] - _PATH_SLACK).sum(-1)]
        stop_penalty = (_STOP_PENALTY * (left_over - _FREE_LEFT_OVER)).clamp(0, _MAX_STOP_PENALTY)
        stop_scores = scores[:, self._stop] - stop_penalty * (penalty == 0)
        if not scores.is_cpu or penalty.any():  # on a CPU, asking is far cheaper than a pass over the vocabulary
            scores -= penalty[:, None]
        scores[:, self._stop] = stop_scores
        return scores

    def reorder(self, parents: Tensor, tokens: Tensor) -> None:
        best, stall, _ = self.state
        self.state = best[parents], stall[parents], self._weights(tokens)
