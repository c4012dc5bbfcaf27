"""Holds a model that is being fine-tuned near what it predicted at the start."""

from copy import deepcopy

import torch

from asr.data.batch import on_device
from asr.kernels.choose import choose_kernels
from asr.kernels.swap import install
from asr.model.transformer import Transformer
from asr.train.low_rank import merge_low_rank
from asr.train.objectives.forward import Forward, Objective, Term


class Distillation(Objective):
    """The divergence from the starting model at each label, given the same audio and the same text so far."""

    def __init__(self, weight: float, model: Transformer) -> None:
        self._weight, self._teacher = weight, deepcopy(model).eval().requires_grad_(False)
        merge_low_rank(self._teacher)
        install(self._teacher, choose_kernels(next(model.parameters()).device, "auto"))  # it needs no gradients

    def __call__(self, forward: Forward) -> dict[str, Term]:
        teacher, batch = self._teacher, forward.batch
        with torch.no_grad(), torch.autocast(batch.samples.device.type, enabled=False):
            memory = teacher.encode(batch.samples, on_device(batch.sample_counts, batch.samples.device))
            hidden = teacher.decoder(batch.inputs[:, None], teacher.decoder.start(memory)).hidden[:, 0]
            taught = teacher.decoder.logits(hidden).float().log_softmax(-1)
        divergence = (taught.exp() * (taught - forward.scores)).sum(-1)
        return {"distillation": forward.per_label(divergence, self._weight)}
