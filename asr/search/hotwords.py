"""Scorers that favour listed words. Shapes: B clips, K beams, V vocabulary."""

from collections.abc import Sequence

import torch
from torch import Tensor

from asr.model.decoder import Decoder
from asr.model.memory import Memory
from asr.search.scorers import Scorer, Step
from asr.text.normalise import UNSPACED
from asr.text.tokenizer import Tokenizer
from asr.text.trie import ROOT, Trie

# For each token. The first gets less: with a long list, nearly every common token begins some listed word.
_FIRST_BONUS, _LATER_BONUS = 1.5, 2.5


def allowed_tokens(trie: Trie, nodes: Sequence[Sequence[int]], vocabulary: int) -> Tensor:
    """[rows, columns, V]: the tokens that carry on or begin a listed word from each of `nodes`."""
    flat = [node for row in nodes for node in row]
    allowed = torch.zeros(len(flat), vocabulary, dtype=torch.bool)
    allowed[:, list(trie.children[ROOT])] = torch.tensor([trie.can_begin(node) for node in flat])[:, None]
    allowed[_branches(trie, flat)] = True
    return allowed.unflatten(0, (len(nodes), -1))


def _branches(trie: Trie, nodes: Sequence[int]) -> tuple[list[int], list[int]]:
    """An index of (place in `nodes`, token) for every way on from a node inside a word."""
    pairs = [(place, token) for place, node in enumerate(nodes) if node != ROOT for token in trie.children[node]]
    return [place for place, _ in pairs], [token for _, token in pairs]


class Copy(Scorer):
    """For a model that was trained with a pointer. It must be the first scorer, since it mixes probabilities."""

    def __init__(self, trie: Trie, decoder: Decoder) -> None:
        self._trie, self._decoder = trie, decoder

    def start(self, memory: Memory) -> None:
        self._nodes = [[ROOT] for _ in memory.frames]

    def score(self, scores: Tensor, step: Step) -> Tensor:
        allowed = allowed_tokens(self._trie, self._nodes, scores.shape[-1]).to(scores.device)
        return self._decoder.point(scores, step.hidden, allowed)

    def reorder(self, clips: Tensor | None, parents: Tensor, tokens: Tensor) -> None:
        rows = self._nodes if clips is None else [self._nodes[clip] for clip in clips.tolist()]
        self._nodes = [
            [self._trie.step(nodes[parent], token) for parent, token in zip(*beams, strict=True)]
            for nodes, *beams in zip(rows, parents.tolist(), tokens.tolist(), strict=True)
        ]


class Bonus(Scorer):
    """For any other model: each token of a listed word earns a bonus, taken back if the word is not finished."""

    def __init__(self, trie: Trie, tokenizer: Tokenizer, vocabulary: int) -> None:
        self._trie = trie
        initials = (tokenizer.piece(token).decode(errors="ignore")[:1] for token in range(vocabulary))
        self._lengthens = [initial.isalnum() and not UNSPACED.match(initial) for initial in initials]
        self._lengthens_mask = torch.tensor(self._lengthens).float()
        self._first_bonuses = torch.zeros(vocabulary)
        self._first_bonuses[list(trie.children[ROOT])] = _FIRST_BONUS

    def start(self, memory: Memory) -> None:
        device = memory.frames.device
        self._lengthens_mask, self._first_bonuses = self._lengthens_mask.to(device), self._first_bonuses.to(device)
        self._beams = [[(ROOT, 0.0)] for _ in memory.frames]  # each beam's node, and the bonus that is not yet safe

    def score(self, scores: Tensor, step: Step) -> Tensor:
        flat, beams = scores.flatten(0, 1), [beam for row in self._beams for beam in row]
        branches = _branches(self._trie, [node for node, _ in beams])
        going_on = flat[branches] + _LATER_BONUS
        flat += self._first_bonuses
        for place, (node, pending) in enumerate(beams):
            if pending:  # a whole word keeps its bonus, unless the next token makes a longer word of it
                flat[place].sub_(self._lengthens_mask if self._trie.is_end[node] else 1, alpha=pending)
        flat[branches] = going_on
        return flat.view_as(scores)

    def reorder(self, clips: Tensor | None, parents: Tensor, tokens: Tensor) -> None:
        rows = self._beams if clips is None else [self._beams[clip] for clip in clips.tolist()]
        self._beams = [
            [self._step(beams[parent], token) for parent, token in zip(*choices, strict=True)]
            for beams, *choices in zip(rows, parents.tolist(), tokens.tolist(), strict=True)
        ]

    def without_favour(self, tokens: Sequence[int], scores: list[float]) -> list[float]:
        fair, beam = [], (ROOT, 0.0)
        for token, score in zip([*tokens, None], scores, strict=True):
            fair.append(score - self._change(beam, token))
            beam = beam if token is None else self._step(beam, token)
        return fair

    def _change(self, beam: tuple[int, float], token: int | None) -> float:
        """What `score` adds for one token. None is the stop token."""
        node, pending = beam
        if node != ROOT and token in self._trie.children[node]:
            return _LATER_BONUS
        is_kept = self._trie.is_end[node] and not (token is not None and self._lengthens[token])
        return _FIRST_BONUS * (token in self._trie.children[ROOT]) - pending * (not is_kept)

    def _step(self, beam: tuple[int, float], token: int) -> tuple[int, float]:
        node, pending = beam
        following = self._trie.step(node, token)
        if node == ROOT or token not in self._trie.children[node]:
            return following, _FIRST_BONUS * (following != ROOT)
        is_safe = self._trie.is_end[node] and not self._lengthens[token]  # a whole word, on the way to a phrase
        return following, (0.0 if is_safe else pending) + _LATER_BONUS
