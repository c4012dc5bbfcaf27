"""What the decoder is fed in training, when it is not just the true tokens. Shapes: B examples, U labels."""

from dataclasses import dataclass

import torch
from torch import Tensor

from asr.train.objectives.config import Sampling
from asr.train.objectives.forward import ForwardPass, TeacherForcing


def draw(logits: Tensor, temperature: float) -> Tensor:
    """A sample from each row by the Gumbel trick, which stays on the device. The likeliest at temperature 0."""
    if not temperature:
        return logits.argmax(-1)
    noise = torch.empty_like(logits, dtype=torch.float32).exponential_().log()
    return (logits.float() - temperature * noise).argmax(-1)


@dataclass
class _Scheduled(TeacherForcing):
    config: Sampling

    def keeps_truth(self, forward: ForwardPass) -> Tensor:
        """[B, U], drawn anew at each call. The start token is always kept."""
        config, inputs = self.config, forward.batch.inputs
        chance = 1 - (1 - config.final) * max(0.0, forward.progress - config.start) / (1 - config.start)
        keeps = torch.rand(inputs.shape, device=inputs.device) < chance
        keeps[:, 0] = True
        return keeps

    @torch.no_grad()
    def predictions(self, forward: ForwardPass, inputs: Tensor) -> Tensor:
        """The logits [B, U, V] for each input, from those before it. The first place has none, and holds junk."""
        decoder = forward.model.decoder
        return decoder.logits(decoder(inputs[:, None], decoder.start(forward.memory)).hidden[:, 0]).roll(1, dims=1)


class Sequential(_Scheduled):
    """The original (Bengio et al., 2015): token by token, each prediction made from the mixed tokens before it."""

    @torch.no_grad()
    def __call__(self, forward: ForwardPass) -> Tensor:
        decoder, inputs, keeps = forward.model.decoder, forward.batch.inputs.clone(), self.keeps_truth(forward)
        state = decoder.start(forward.memory)
        for place in range(1, inputs.shape[1]):
            logits = decoder.logits(decoder(inputs[:, None, place - 1 : place], state).hidden[:, 0, 0])
            inputs[:, place] = torch.where(keeps[:, place], inputs[:, place], draw(logits, self.config.temperature))
        return inputs


class TwoPass(_Scheduled):
    """Mihaylova and Martins (2019): a teacher-forced pass, whose predictions are fed as mixtures of embeddings."""

    def __call__(self, forward: ForwardPass) -> Tensor:
        embedding, inputs = forward.model.decoder.embedding, forward.batch.inputs
        shares = (self.predictions(forward, inputs).float() / max(self.config.temperature, 1e-6)).softmax(-1)
        return torch.where(self.keeps_truth(forward)[..., None], embedding(inputs), shares @ embedding.weight)


@dataclass
class Parallel(_Scheduled):
    """Duckworth et al. (2019): every place at once, in rounds. Each round settles one more token at the front."""

    rounds: int

    def __call__(self, forward: ForwardPass) -> Tensor:
        truth = inputs = forward.batch.inputs
        for settled in range(1, self.rounds + 1):
            drawn = draw(self.predictions(forward, inputs), self.config.temperature)
            mixed = torch.where(self.keeps_truth(forward), truth, drawn)
            inputs = torch.cat([inputs[:, :settled], mixed[:, settled:]], dim=1)
        return inputs
