"""Training on word errors. They are counted on the host, so these steps wait for the device.

Shapes: B examples, K hypotheses of each, U labels.
"""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from asr.model.memory import length_mask
from asr.search.beam import n_best
from asr.search.incremental import IncrementalDecoder
from asr.search.scorers import SuppressTokens
from asr.search.state import SearchState
from asr.text.error_rates import count_word_errors
from asr.text.tokenizer import Tokenizer
from asr.train.objectives.config import Mixer, Mwer
from asr.train.objectives.forward import ForwardPass, LossTerm, Objective
from asr.train.objectives.likelihood import CrossEntropy
from asr.train.objectives.scheduled_sampling import draw

_SPARE_TOKENS = 4  # beyond the transcript's length: room for an insertion, but not for a loop


def reinforce(log_probabilities: Tensor, errors: Tensor) -> Tensor:
    """From K independent samples, a loss whose gradient estimates that of the expected errors without bias.

    Each sample's baseline is the mean of the others.
    """
    advantage = (errors - errors.mean(-1, keepdim=True)) / (errors.shape[-1] - 1)
    return (advantage * log_probabilities).sum(-1)


def expected_errors(log_probabilities: Tensor, errors: Tensor) -> Tensor:
    """Over a list of K hypotheses, with the model's probabilities renormalised to that list."""
    return (log_probabilities.softmax(-1) * errors).sum(-1)


@dataclass
class MixerObjective(Objective):
    """Ranzato et al. (2016): cross entropy on a shrinking prefix, and REINFORCE on samples of the rest."""

    config: Mixer
    tokenizer: Tokenizer
    cross_entropy: CrossEntropy

    def __call__(self, forward: ForwardPass) -> dict[str, LossTerm]:
        config, batch = self.config, forward.batch
        if forward.progress < config.start or not forward.model.training:
            return self.cross_entropy(forward)
        share = (1 - forward.progress) / (1 - config.start)
        is_forced = length_mask((share * batch.label_lengths).long(), batch.labels.shape[1])
        scores, errors = _rescore(forward, self._sample(forward, is_forced), self.tokenizer)
        is_sampled = ~length_mask(is_forced.sum(1), scores.shape[-1])[:, None]
        loss = reinforce((scores * is_sampled).sum(-1), errors).sum()
        return self.cross_entropy(forward, is_forced) | {"reinforce": LossTerm(loss, batch.label_count, config.weight)}

    @torch.no_grad()
    def _sample(self, forward: ForwardPass, is_forced: Tensor) -> list[list[list[int]]]:
        decoder, labels, stop = forward.model.decoder, forward.batch.labels, self.tokenizer.stop
        state, tokens = decoder.start(forward.memory), forward.batch.inputs[:, :1].expand(-1, self.config.samples)
        columns = []
        for place in range(labels.shape[1] + _SPARE_TOKENS):
            tokens = draw(decoder.logits(decoder(tokens[..., None], state).hidden[:, :, 0]), 1.0)
            if place < labels.shape[1]:
                tokens = torch.where(is_forced[:, place, None], labels[:, place, None], tokens)
            columns.append(tokens)
        drawn = torch.stack(columns, dim=-1).tolist()
        return [[row[: row.index(stop) + 1] if stop in row else row for row in rows] for rows in drawn]


@dataclass
class MwerObjective(Objective):
    """Minimum word error rate (Prabhavalkar et al., 2018), over the beam's best hypotheses."""

    config: Mwer
    tokenizer: Tokenizer

    def __call__(self, forward: ForwardPass) -> dict[str, LossTerm]:
        if forward.progress < self.config.start or not forward.model.training:
            return {}
        decoder, batch, count, stop = forward.model.decoder, forward.batch, self.config.hypotheses, self.tokenizer.stop
        limits = [len(tokens) + _SPARE_TOKENS for tokens in batch.transcripts]
        scorers = [SuppressTokens(self.tokenizer.suppressed)]
        decoder.eval()  # the list is the one that decoding would find
        with torch.no_grad():
            steps = IncrementalDecoder(decoder, decoder.start(forward.memory))
            lists = n_best(SearchState(steps, forward.memory, batch.inputs[:, :1], stop, limits, scorers), count, count)
        decoder.train()
        padded = [[[*each.tokens, stop] for each in found] + [[stop]] * (count - len(found)) for found in lists]
        scores, errors = _rescore(forward, padded, self.tokenizer)
        is_found = length_mask(errors.new_tensor(list(map(len, lists))), count)
        loss = expected_errors(scores.sum(-1).masked_fill(~is_found, -torch.inf), errors).sum()
        return {"expected_errors": LossTerm(loss, batch.label_count, self.config.weight)}


def _rescore(forward: ForwardPass, hypotheses: list[list[list[int]]], tokenizer: Tokenizer) -> tuple[Tensor, Tensor]:
    """Each token's log-probability [B, K, U], with its gradient and 0 on padding, and the word errors [B, K]."""
    decoder, device = forward.model.decoder, forward.batch.labels.device
    rows = [torch.tensor([tokenizer.start, *tokens]) for group in hypotheses for tokens in group]
    tokens = pad_sequence(rows, batch_first=True, padding_value=-1).unflatten(0, (len(hypotheses), -1)).to(device)
    hidden = decoder(tokens[..., :-1].clamp(min=0), decoder.start(forward.memory)).hidden
    scores = decoder.logits(hidden).float().log_softmax(-1).gather(-1, tokens[..., 1:, None].clamp(min=0))[..., 0]
    errors = [
        [count_word_errors(tokenizer.decode(truth), tokenizer.decode(guess)) for guess in group]
        for truth, group in zip(forward.batch.transcripts, hypotheses, strict=True)
    ]
    return scores * (tokens[..., 1:] >= 0), scores.new_tensor(errors)
