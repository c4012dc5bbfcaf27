"""A tree-constrained pointer-generator (Sun et al., 2021), which copies tokens of listed words."""

import torch
from torch import Tensor, nn


class Pointer(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.query = nn.Linear(width, width)
        self.outside = nn.Parameter(torch.zeros(width))  # the key for "nothing on the list"
        self.gate = nn.Linear(2 * width, 1)

    def forward(self, scores: Tensor, hidden: Tensor, embeddings: Tensor, allowed: Tensor) -> Tensor:
        """The model's log-probabilities [..., V], mixed with a pointer to the tokens that the trie `allowed` next."""
        keys = torch.cat([embeddings, self.outside[None]])
        logits = (self.query(hidden) @ keys.T).float()
        pointing = logits.masked_fill(~nn.functional.pad(allowed, (0, 1), value=True), -torch.inf).softmax(-1)
        gate = self.gate(torch.cat([hidden, pointing @ keys], dim=-1)).float().sigmoid()
        copied = gate * pointing[..., :-1]
        kept = scores + (1 - copied.sum(-1, keepdim=True)).clamp(min=1e-30).log()
        return torch.where(allowed, torch.logaddexp(kept, copied.clamp(min=1e-30).log()), kept)
