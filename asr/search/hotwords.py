"""Contextual biasing: scorers that favour listed words. Shapes: N hypotheses, V vocabulary."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from asr.model.decoder import Decoder
from asr.model.memory import Memory
from asr.search.scorers import Scorer, Step
from asr.text.trie import ROOT, Trie


@dataclass(frozen=True)
class HotwordConfig:
    first_bonus: float = 1.5  # nats; less, since with a long list nearly every common token begins some listed word
    later_bonus: float = 2.5  # nats for each further token, enough to outweigh a likelier spelling of the same sound


def allowed_tokens(trie: Trie, nodes: Sequence[int], vocabulary: int) -> Tensor:
    """[nodes, V]: the tokens that continue or begin a listed word from each of `nodes`."""
    allowed = torch.zeros(len(nodes), vocabulary, dtype=torch.bool)
    allowed[:, list(trie.children[ROOT])] = torch.tensor([trie.can_begin(node) for node in nodes])[:, None]
    allowed[_branches(trie, nodes)] = True
    return allowed


def _branches(trie: Trie, nodes: Sequence[int]) -> tuple[list[int], list[int]]:
    """An index of (place in `nodes`, token) for every continuation of a node inside a word."""
    pairs = [(place, token) for place, node in enumerate(nodes) if node != ROOT for token in trie.children[node]]
    return [place for place, _ in pairs], [token for _, token in pairs]


class PointerScorer(Scorer):
    """For a model that was trained with a pointer. It must be the first scorer, since it mixes probabilities."""

    def __init__(self, trie: Trie, decoder: Decoder) -> None:
        self._trie, self._decoder = trie, decoder

    def start(self, memory: Memory) -> None:
        self._nodes = [ROOT] * len(memory.frames)

    def score(self, scores: Tensor, step: Step) -> Tensor:
        allowed = allowed_tokens(self._trie, self._nodes, scores.shape[-1]).to(scores.device)
        return self._decoder.point(scores, step.hidden, allowed)

    def reorder(self, parents: Tensor, tokens: Tensor) -> None:
        pairs = zip(parents.tolist(), tokens.tolist(), strict=True)
        self._nodes = [self._trie.step(self._nodes[parent], token) for parent, token in pairs]


_Match = tuple[int, float]  # a node of the trie, and the bonus that is taken back if the word is not finished


class HotwordScorer(Scorer):
    """For any other model: each token of a listed word earns a bonus, taken back if the word is not finished."""

    def __init__(self, trie: Trie, lengthens: Tensor, config: HotwordConfig = HotwordConfig()) -> None:
        """`lengthens` [V] is true for the tokens that make a longer word of the one before."""
        self._trie, self._config, self._lengthens = trie, config, lengthens.tolist()
        self._lengthens_mask = lengthens.float()
        self._first_bonuses = torch.zeros(len(lengthens))
        self._first_bonuses[list(trie.children[ROOT])] = config.first_bonus

    def start(self, memory: Memory) -> None:
        device = memory.frames.device
        self._lengthens_mask, self._first_bonuses = self._lengthens_mask.to(device), self._first_bonuses.to(device)
        self._matches: list[_Match] = [(ROOT, 0.0)] * len(memory.frames)

    def score(self, scores: Tensor, step: Step) -> Tensor:
        branches = _branches(self._trie, [node for node, _ in self._matches])
        continuing = scores[branches] + self._config.later_bonus
        scores += self._first_bonuses
        for place, (node, pending) in enumerate(self._matches):
            if pending:  # a whole word keeps its bonus, unless the next token makes a longer word of it
                scores[place].sub_(self._lengthens_mask if self._trie.is_end[node] else 1, alpha=pending)
        scores[branches] = continuing
        return scores

    def reorder(self, parents: Tensor, tokens: Tensor) -> None:
        pairs = zip(parents.tolist(), tokens.tolist(), strict=True)
        self._matches = [self._step(self._matches[parent], token) for parent, token in pairs]

    def unbiased_scores(self, tokens: Sequence[int], scores: list[float]) -> list[float]:
        unbiased, match = [], (ROOT, 0.0)
        for token, score in zip([*tokens, None], scores, strict=True):
            unbiased.append(score - self._bias(match, token))
            match = match if token is None else self._step(match, token)
        return unbiased

    def _bias(self, match: _Match, token: int | None) -> float:
        """What `score` adds for one token. None is the stop token."""
        node, pending = match
        if node != ROOT and token in self._trie.children[node]:
            return self._config.later_bonus
        is_kept = self._trie.is_end[node] and not (token is not None and self._lengthens[token])
        return self._config.first_bonus * (token in self._trie.children[ROOT]) - pending * (not is_kept)

    def _step(self, match: _Match, token: int) -> _Match:
        node, pending = match
        following = self._trie.step(node, token)
        if node == ROOT or token not in self._trie.children[node]:
            return following, self._config.first_bonus * (following != ROOT)
        is_safe = self._trie.is_end[node] and not self._lengthens[token]  # a whole word, on the way to a phrase
        return following, (0.0 if is_safe else pending) + self._config.later_bonus
