"""Guided attention: losses on where chosen cross-attention heads look. Shapes: B examples, U labels, T frames."""

from collections.abc import Sequence
from dataclasses import dataclass

from asr.model.decoder import Head
from asr.train.objectives.config import CtcGuide, DiagonalGuide
from asr.train.objectives.forward import ForwardPass, LossTerm, Objective


@dataclass
class DiagonalGuidance(Objective):
    """The mass that lies off the diagonal (Tachibana et al., 2018). Silence bends the true path, so this fades."""

    config: DiagonalGuide
    heads: Sequence[Head] = ()

    def __call__(self, forward: ForwardPass) -> dict[str, LossTerm]:
        penalty = 1 - (-forward.off_diagonal.square() / (2 * self.config.width**2)).exp()
        losses = (forward.decoded.attention[:, 0].mean(2) * penalty).sum(-1)
        weight = self.config.weight * max(0.0, 1 - forward.progress / self.config.end)
        return {"guidance": forward.per_label(losses, weight)}


@dataclass
class CtcGuidance(Objective):
    """Minus the log of each head's mass inside its token's span, by CTC's forced alignment, which gets no gradient."""

    config: CtcGuide
    heads: Sequence[Head] = ()

    def __call__(self, forward: ForwardPass) -> dict[str, LossTerm]:
        if forward.progress < self.config.start:
            return {}
        inside = (forward.decoded.attention[:, 0] * forward.spans[:, :, None]).sum(-1)  # [B, U, heads]
        return {"guidance": forward.per_label(-(inside + 1e-6).log().mean(-1), self.config.weight)}
