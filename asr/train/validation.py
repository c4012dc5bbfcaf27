"""Dev-set losses and alignment heads, with teacher forcing. Shapes: B examples, U labels, T frames."""

from collections.abc import Iterator
from itertools import product

import torch
from torch import Tensor

from asr.cluster import Cluster
from asr.data.batch import Batch
from asr.data.dataset import AsrDataset
from asr.data.order import row_group
from asr.data.sampler import Example, batch_by_duration
from asr.model.decoder import Head
from asr.model.memory import length_mask
from asr.model.transformer import Transformer
from asr.train.metrics import MetricsTracker
from asr.train.objectives.forward import ForwardPass, LossTerm
from asr.train.step import TrainStep

_MAX_HEADS = 4  # the search keeps the attention of each, at every step
_MIN_RELATIVE_SCORE = 0.8  # of the best head's; a weaker one would blur their mean
_DIAGONAL_BAND = 0.15  # fraction of the utterance on each side; wide, since the rate of speech varies


class Validator:
    def __init__(
        self,
        train_step: TrainStep,
        data: AsrDataset,
        cluster: Cluster,
    ) -> None:
        self._train_step, self._criterion, self._data, self._cluster = train_step, train_step.criterion, data, cluster
        examples = (Example((index,), 1.0, clip.seconds) for index, clip in enumerate(data.clips))
        self._examples = sorted(examples, key=lambda it: (row_group(data.clips[it.clips[0]]) or (), it.seconds))
        decoder = self._criterion.model.config.decoder
        self._heads = list(product(range(decoder.layers), range(decoder.heads)))

    @torch.no_grad()
    def losses(self) -> dict[str, float]:
        metrics = MetricsTracker()
        for batch in self._batches():
            with self._train_step.autocast():
                metrics.add(self._criterion.terms(batch, 1.0))
        return metrics.take_means(self._cluster)

    @torch.no_grad()
    def best_heads(self) -> dict[Head, float]:
        """The heads that best follow the audio, each with the share of its attention that lies on the spoken token."""
        metrics = MetricsTracker()
        for batch in self._batches() if self._heads else ():
            forward = self._criterion.forward(batch, 1.0, self._heads)
            mask = _target_mask(forward, _DIAGONAL_BAND)
            on_target = forward.decoded.attention[:, 0] * mask[:, :, None]  # [B, U, heads, T]
            count = sum(map(len, batch.transcripts))
            metrics.add({str(index): LossTerm(mass, count) for index, mass in enumerate(on_target.sum((0, 1, 3)))})
        scores = metrics.take_means(self._cluster)
        ranked = sorted(scores, key=scores.__getitem__, reverse=True)[:_MAX_HEADS]
        kept = [index for index in ranked if scores[index] >= _MIN_RELATIVE_SCORE * scores[ranked[0]]]
        return {self._heads[int(index)]: scores[index] for index in kept}

    @torch.no_grad()
    def attention_picture(self) -> Tensor | None:
        """Every head's attention [layers, heads, U, T] on one long dev utterance, if the model has a decoder."""
        if not isinstance(self._criterion.model, Transformer):
            return None
        self._criterion.model.eval()
        batch = self._data.batch([self._examples[len(self._examples) * 3 // 4]])
        attention = self._criterion.forward(batch, 1.0, self._heads).decoded.attention[0, 0].transpose(0, 1)
        return attention.unflatten(0, (self._criterion.model.config.decoder.layers, -1)).cpu()

    def _batches(self) -> Iterator[Batch]:
        self._criterion.model.eval()
        shard = self._cluster.shard(self._examples)
        return map(self._data.batch, batch_by_duration(shard, self._train_step.device_seconds))


def _target_mask(forward: ForwardPass, diagonal_band: float) -> Tensor:
    """[B, U, T]: where each token is spoken, by CTC forced alignment, or roughly by the diagonal without CTC."""
    batch = forward.batch
    token_mask = length_mask(batch.label_lengths - 1, batch.labels.shape[1])[..., None]
    return token_mask & (forward.spans if forward.model.ctc is not None else forward.off_diagonal.abs() < diagonal_band)
