"""Joint CTC and attention decoding (Watanabe et al., 2017).

Shapes: B clips, K beams, N hypotheses, T frames, V vocabulary.
"""

import torch
from torch import Tensor, nn

from asr.model.memory import Memory
from asr.search.scorers import Scorer, Step

# Probabilities are floored so that the product of two is still a normal fp32 number.
_FLOOR = -40.0


class CtcPrefixScorer(Scorer):
    """Mixes in the change that each token makes to log P(the labelling begins with this hypothesis).

    Summed over the frame at which the new token first appears, that is a matrix product for the whole vocabulary.
    The forward variables are then advanced only for the tokens that the beam keeps.
    """

    def __init__(self, head: nn.Module, weight: float, blank: int, stop: int) -> None:
        self._head, self._weight, self._blank, self._stop = head, weight, blank, stop

    def start(self, memory: Memory) -> None:
        log_probabilities = self._head(memory.output).log_softmax(-1).clamp_(min=_FLOOR)
        log_probabilities.masked_fill_(~memory.mask[..., None], _FLOOR)
        # Padding is a certain blank, so the last frame of the batch speaks for every clip.
        self._precise = torch.float32 if memory.output.is_mps else torch.float64  # long sums; Apple's GPUs lack fp64
        self._blanks = (log_probabilities[..., self._blank] * memory.mask).to(self._precise)  # [B, T]
        self._probabilities = log_probabilities.exp_()  # [B, T, V]
        # [N, T + 1]: the log-probability that the first t frames spell the hypothesis and end in a blank, or not.
        in_blank = nn.functional.pad(self._blanks.cumsum(-1), (1, 0))
        last, prefix = torch.full_like(memory.frames, self._blank), torch.zeros_like(memory.frames, dtype=torch.float32)
        self.state = in_blank, torch.full_like(in_blank, -torch.inf), last, prefix

    def score(self, scores: Tensor, step: Step) -> Tensor:
        in_blank, in_token, last, prefix = self.state
        either = torch.logaddexp(in_blank, in_token)
        peak = either[:, :-1].amax(-1, keepdim=True).clamp(min=-1e30)
        ready = scores.new_zeros(len(self._blanks), step.beam_size, self._blanks.shape[1])  # [B, K, T]
        ready[step.clips, step.beams] = (either[:, :-1] - peak).clamp(min=_FLOOR).exp().float()
        extended = (ready @ self._probabilities)[step.clips, step.beams].log_() + peak.float()  # [N, V]
        # The same token again needs a blank between the two.
        repeated = (in_blank[:, :-1] + self._emissions(step.clips, last)).logsumexp(-1, keepdim=True)
        extended.scatter_(-1, last[:, None], repeated.float())
        extended[:, self._stop] = either[:, -1].float()
        change = extended.clamp_(min=-1e30) - prefix[:, None]
        self._scored = step.clips, extended  # for the `reorder` of this same step
        # `scores` may hold -inf, which must survive a weight of 1.
        return scores.mul_(max(1 - self._weight, 1e-9)).add_(change.clamp_(max=0), alpha=self._weight)

    def reorder(self, parents: Tensor, tokens: Tensor) -> None:
        clips, extended = self._scored
        in_blank, in_token, last, clips = (each[parents] for each in (*self.state[:3], clips))
        ready = torch.where((tokens == last)[:, None], in_blank, torch.logaddexp(in_blank, in_token))
        in_token = _absorb(ready, self._emissions(clips, tokens))
        self.state = _absorb(in_token, self._blanks[clips]), in_token, tokens, extended[parents, tokens]

    def _emissions(self, clips: Tensor, tokens: Tensor) -> Tensor:
        """log P(token at each frame), [N, T]."""
        return self._probabilities[clips, :, tokens].to(self._precise).log()


def _absorb(arriving: Tensor, emissions: Tensor) -> Tensor:
    """Solves r[t + 1] = logaddexp(r[t], arriving[t]) + emissions[t], from r[0] = -inf, without a loop over t."""
    sums = emissions.cumsum(-1)
    solved = sums + (arriving[..., :-1] - (sums - emissions)).logcumsumexp(-1)
    return nn.functional.pad(solved, (1, 0), value=-torch.inf)
