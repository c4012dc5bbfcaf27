"""Holds a model that is being fine-tuned near what it was at the start. Shapes: B examples, U labels, T frames."""

from copy import deepcopy

import torch
from torch import Tensor

from asr.model.network import Network
from asr.model.transformer import Transformer
from asr.train.lora import merge_lora
from asr.train.objectives.forward import ForwardPass, LossTerm, Objective, first_rows

_DRIFT_WEIGHT = 3.0  # beside 1 for the rivals, since a relative squared change is the smaller number


class Distillation(Objective):
    """Two distances from the starting model, which hears the same features.

    `rivals` is the divergence among every token but the true one (Lee et al., 2022). So the true token is free to rise,
    while the words that the corpus lacks keep their odds. `drift` is the encoder's relative squared change, and
    is all that holds a model without a decoder.

    The teacher runs in the student's precision. Kernels chosen by timing would let one seed train different models.
    """

    def __init__(self, weight: float, model: Network) -> None:
        self._drift_weight = _DRIFT_WEIGHT * weight
        self._weight, self._teacher = weight, deepcopy(model).eval().requires_grad_(False)
        merge_lora(self._teacher)

    def __call__(self, forward: ForwardPass) -> dict[str, LossTerm]:
        batch = forward.batch
        with torch.no_grad():
            padded = self._teacher.encoder(*forward.features)
        memory = first_rows(padded, len(batch.samples))
        is_frame = memory.key_bias.isfinite()[..., None]
        change, size = (
            (each * is_frame).square().sum() for each in (forward.memory.output - memory.output, memory.output)
        )
        drift = LossTerm(change / size * batch.label_count, batch.label_count, self._drift_weight)
        if not isinstance(self._teacher, Transformer):
            return {"drift": drift}
        with torch.no_grad():
            hidden = forward.decode(self._teacher.decoder, padded, batch.inputs).hidden[:, 0]
            teacher = _not_true(self._teacher.decoder.logits(hidden).float(), batch.labels)
        rivals = (teacher.exp() * (teacher - _not_true(forward.scores, batch.labels))).sum(-1)
        return {"rivals": forward.per_label(rivals, self._weight), "drift": drift}


def _not_true(scores: Tensor, labels: Tensor) -> Tensor:
    return scores.scatter(-1, labels[..., None], -1e4).log_softmax(-1)
