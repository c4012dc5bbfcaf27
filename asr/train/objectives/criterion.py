"""Builds a recipe's objectives, and runs them on a batch."""

from collections.abc import Sequence

from asr.data.augment import Augmenter
from asr.data.batch import Batch, on_device
from asr.model.decoder import Head
from asr.model.transformer import Transformer
from asr.train.objectives.forward import Forward, Objective, Term
from asr.train.objectives.likelihood import CrossEntropy, Ctc
from asr.train.recipe import Recipe


class Criterion:
    def __init__(self, model: Transformer, recipe: Recipe) -> None:
        self.model = model
        self.device = next(model.parameters()).device
        self._augmenter = Augmenter(recipe.augment).to(self.device)
        self._objectives = _objectives(recipe)
        self._heads = [head for objective in self._objectives for head in objective.heads]

    def forward(self, batch: Batch, progress: float, heads: Sequence[Head] = ()) -> Forward:
        """Augmented while the model is in training mode."""
        model, batch = self.model, batch.to(self.device)
        if model.training:
            batch = self._augmenter.waveforms(batch)
        features, frames = model.filterbank(batch.samples, on_device(batch.sample_counts, self.device))
        if model.training:
            features = self._augmenter.features(features)
        return Forward(model, batch, model.encoder(features, frames), progress, heads or self._heads)

    def terms(self, batch: Batch, progress: float) -> dict[str, Term]:
        forward = self.forward(batch, progress)
        return {name: term for objective in self._objectives for name, term in objective(forward).items()}


def _objectives(recipe: Recipe) -> list[Objective]:
    loss = recipe.loss
    objectives: list[Objective] = [CrossEntropy(1 - loss.ctc_weight, loss.label_smoothing)]
    if loss.ctc_weight:
        objectives.append(Ctc(loss.ctc_weight))
    return objectives
