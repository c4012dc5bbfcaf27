"""Contextual biasing: scorers that favour listed words. Shapes: N hypotheses, V vocabulary."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from asr.data.batch import on_device
from asr.model.decoder import Decoder
from asr.model.memory import Memory
from asr.search.scorers import Scorer, Step
from asr.text.normalise import UNSPACED
from asr.text.tokenizer import Tokenizer
from asr.text.trie import ROOT, Trie


@dataclass(frozen=True)
class HotwordConfig:
    first_bonus: float = 1.5  # nats; less, since with a long list nearly every common token begins some listed word
    later_bonus: float = 2.5  # nats for each further token, enough to outweigh a likelier spelling of the same sound


class _TrieTensors:
    """A trie that is walked on the device. W is the most edges that any node has, apart from the root."""

    def __init__(self, trie: Trie, vocabulary: int, device: torch.device) -> None:
        nodes, edges = map(torch.tensor, trie.table)
        first_tokens, first_nodes = edges[: len(trie.children[ROOT])].T
        nodes[ROOT, 1] = 0  # its edges are many, so they have a dense table
        self.first = on_device(torch.full((vocabulary,), ROOT).index_put_((first_tokens,), first_nodes), device)  # [V]
        self._places = torch.arange(max(1, int(nodes[:, 1].max())), device=device)
        self._starts, self._counts, is_end = on_device(nodes, device).T
        self._edges = on_device(torch.cat([edges, edges.new_zeros(1, 2)]), device)  # the last leaf starts past the end
        self.is_end = is_end.bool()

    def branches(self, nodes: Tensor) -> tuple[Tensor, Tensor]:
        """The tokens [N, W] that continue a word, with repeats to fill the row, and their nodes: ROOT for none."""
        counts = self._counts[nodes, None]
        edges = self._edges[self._starts[nodes, None] + torch.minimum(self._places, counts - 1).clamp(min=0)]
        return edges[..., 0], edges[..., 1].masked_fill(counts == 0, ROOT)

    def child(self, nodes: Tensor, tokens: Tensor) -> Tensor:
        """ROOT where the token continues no word."""
        known, children = self.branches(nodes)
        return children.masked_fill(known != tokens[:, None], ROOT).amax(1)

    def allowed(self, nodes: Tensor) -> Tensor:
        allowed = (self.first != ROOT) & ((nodes == ROOT) | self.is_end[nodes])[:, None]  # no word is half spelled
        tokens, children = self.branches(nodes)
        return allowed.scatter_(1, tokens, (children != ROOT) | allowed.gather(1, tokens))


def allowed_tokens(trie: Trie, nodes: Sequence[int], vocabulary: int) -> Tensor:
    """[nodes, V]: the tokens that continue or begin a listed word from each of `nodes`."""
    return _TrieTensors(trie, vocabulary, torch.device("cpu")).allowed(torch.tensor(nodes))


class PointerScorer(Scorer):
    """For a model that was trained with a pointer. It must be the first scorer, since it mixes probabilities."""

    def __init__(self, trie: Trie, decoder: Decoder, vocabulary: int) -> None:
        self._trie, self._decoder, self._vocabulary = trie, decoder, vocabulary

    def start(self, memory: Memory) -> None:
        self._tensors = _TrieTensors(self._trie, self._vocabulary, memory.frames.device)
        self.state = (torch.full_like(memory.frames, ROOT),)

    def score(self, scores: Tensor, step: Step) -> Tensor:
        return self._decoder.point(scores, step.hidden, self._tensors.allowed(*self.state))

    def reorder(self, parents: Tensor, tokens: Tensor) -> None:
        children = self._tensors.child(self.state[0][parents], tokens)
        self.state = (torch.where(children == ROOT, self._tensors.first[tokens], children),)


def lengthening_tokens(tokenizer: Tokenizer, vocabulary: int) -> Tensor:
    """[V], true for the tokens that make a longer word of the one before."""
    initials = (tokenizer.decode([token])[:1] for token in range(vocabulary))
    return torch.tensor([initial.isalnum() and not UNSPACED.match(initial) for initial in initials])


_Match = tuple[int, float]  # a node of the trie, and the bonus that is taken back if the word is not finished


class HotwordScorer(Scorer):
    """For any other model: each token of a listed word earns a bonus, taken back if the word is not finished."""

    def __init__(self, trie: Trie, lengthens: Tensor, config: HotwordConfig = HotwordConfig()) -> None:
        self._trie, self._config, self._lengthens = trie, config, lengthens

    def start(self, memory: Memory) -> None:
        self._tensors = _TrieTensors(self._trie, len(self._lengthens), memory.frames.device)
        lengthens = on_device(self._lengthens.float(), memory.frames.device)
        first_bonuses = self._config.first_bonus * (self._tensors.first != ROOT)
        self._biases = torch.stack([first_bonuses, lengthens, torch.ones_like(lengthens)])  # [3, V]
        self.state = torch.full_like(memory.frames, ROOT), torch.zeros_like(memory.frames, dtype=torch.float32)

    def score(self, scores: Tensor, step: Step) -> Tensor:
        nodes, pending = self.state
        (tokens, children), is_end = self._tensors.branches(nodes), self._tensors.is_end[nodes]
        continuing = scores.gather(1, tokens) + self._config.later_bonus
        # A whole word keeps its bonus, unless the next token makes a longer word of it. One pass does all three.
        scores.addmm_(torch.stack([torch.ones_like(pending), -pending * is_end, -pending * ~is_end], 1), self._biases)
        return scores.scatter_(1, tokens, torch.where(children == ROOT, scores.gather(1, tokens), continuing))

    def reorder(self, parents: Tensor, tokens: Tensor) -> None:
        nodes, pending = (each[parents] for each in self.state)
        children, (first_bonuses, lengthens, _) = self._tensors.child(nodes, tokens), self._biases[:, tokens]
        is_safe = self._tensors.is_end[nodes] & (lengthens == 0)
        self.state = (
            torch.where(children == ROOT, self._tensors.first[tokens], children),
            torch.where(children == ROOT, first_bonuses, pending * ~is_safe + self._config.later_bonus),
        )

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
        """What `reorder` does for one hypothesis."""
        node, pending = match
        following = self._trie.step(node, token)
        if node == ROOT or token not in self._trie.children[node]:
            return following, self._config.first_bonus * (following != ROOT)
        is_safe = self._trie.is_end[node] and not self._lengthens[token]  # a whole word, on the way to a phrase
        return following, (0.0 if is_safe else pending) + self._config.later_bonus
