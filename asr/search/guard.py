"""The alignment guard: a hypothesis must keep step with the audio. Shapes: B clips, N hypotheses, T frames."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from asr.align.path import extend_path, token_weight, update_stall
from asr.audio.windows import Window
from asr.data.batch import on_device
from asr.model.memory import Memory
from asr.search.scorers import Scorer, Step
from asr.text.tokenizer import Tokenizer


@dataclass(frozen=True)
class GuardConfig:
    free_stall: float = 2.0  # tokens without progress; punctuation and word endings make none
    free_left_over: float = 1.0  # seconds of speech after the path, which the last word may still cover
    stop_penalty: float = 2.0  # nats for each further second that stopping would leave
    max_stop_penalty: float = 5.0  # nats; bounded, since the VAD can take other sounds for speech
    path_slack: float = 0.2  # attention mass; a path ends where it has all but this, since stray weight lies anywhere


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
        config: GuardConfig = GuardConfig(),
    ) -> None:
        self._windows, self._frame_seconds, self._config = windows, frame_seconds, config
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
        (before, stall, weight), config = self.state, self._config
        best = extend_path(before, step.attention * self._mask[step.clips])
        stall = update_stall(stall, best[:, -1] - before[:, -1], weight)
        self.state, penalty = (best, stall, weight), functional.relu(stall - config.free_stall)
        # By the tokens so far: attention that means to stop often jumps to the end.
        left_over = self._speech_left[step.clips, (before < before[:, -1:] - config.path_slack).sum(-1)]
        stop_penalty = (config.stop_penalty * (left_over - config.free_left_over)).clamp(0, config.max_stop_penalty)
        stop_scores = scores[:, self._stop] - stop_penalty * (penalty == 0)
        if not scores.is_cpu or penalty.any():  # on a CPU, asking is far cheaper than a pass over the vocabulary
            scores -= penalty[:, None]
        scores[:, self._stop] = stop_scores
        return scores

    def reorder(self, parents: Tensor, tokens: Tensor) -> None:
        best, stall, _ = self.state
        self.state = best[parents], stall[parents], self._weights(tokens)
