"""Beam search that keeps step with the audio, for a decoder with monotonic attention and a CTC head.

A hypothesis is extended once all its heads have found a stop in the frames that have come. Until then it waits. So the
hypotheses differ in length, and CTC makes them comparable: each must spell all the audio that it has not waited for.

Shapes: N hypotheses, L decoder layers, H heads, S cache entries, T frames, V vocabulary.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from heapq import nlargest
from typing import Optional

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from asr.model.memory import Memory
from asr.model.state import DecoderState
from asr.model.transformer import Transformer
from asr.model.variants.monotonic import LOG_ZERO
from asr.search.online_ctc import CtcPrefix, Scores
from asr.search.scorers import Scorer, Step
from asr.text.tokenizer import Tokenizer

MARGIN = 3.0  # nats behind the best hypothesis; a wider beam takes longer to agree
# In seconds.
PATIENCE = 0.4  # that heads may take to stop after CTC has heard a token; then CTC goes on alone
LEAD, LAG = 0.16, 0.16  # a stop further than this before or after its token's spike is moved, so no head stays lost
MAX_DISPUTE = 1.0  # after which only the best hypothesis's reading of a token is kept


@dataclass(eq=False)
class Node:
    """A hypothesis: its parent's tokens, and one more."""

    parent: Optional["Node"]  # None for the last token that all hypotheses agree on
    token: int
    length: int
    ctc: CtcPrefix
    total: float  # of its tokens' scores by the decoder and the scorers, weighted
    score: float  # its last token's log-probability
    stops: Tensor  # [L, H], the frames at which the heads stopped for its last token
    ancestry: Tensor  # [S], a bias that shows it only the cache entries of its own tokens
    biases: list[tuple[Tensor, ...]]  # each scorer's state
    following: Optional["_Following"] = None  # once its heads have stopped
    children: dict[int, "Node"] = field(default_factory=dict)

    def lineage(self) -> list["Node"]:
        nodes = [self]
        while nodes[-1].parent:
            nodes.append(nodes[-1].parent)
        return nodes[::-1]


@dataclass(frozen=True)
class _Following:
    scores: Scores  # [V], the decoder's log-probabilities
    gains: Scores  # [V], what each token adds to a total
    stops: Tensor
    ancestry: Tensor


@dataclass
class _UnevenState(DecoderState):
    """Each beam is at a position of its own."""

    positions: Tensor = field(default_factory=Tensor)  # [1, N, 1]

    def next_positions(self, count: int) -> Tensor:
        return self.positions


class OnlineSearch:
    """For one utterance."""

    def __init__(
        self, model: Transformer, tokenizer: Tokenizer, beam_size: int, ctc_weight: float, scorers: Sequence[Scorer]
    ) -> None:
        self._model, self._tokenizer, self._scorers = model, tokenizer, scorers
        self._size, self._weight, self._scores = beam_size, ctc_weight, np.zeros((0, model.config.vocabulary))
        self._patience, self._lead, self._lag, self._max_dispute = (
            round(seconds / model.frame_seconds) for seconds in (PATIENCE, LEAD, LAG, MAX_DISPUTE)
        )
        self.agreed, self._beam = list[Node](), list[Node]()  # the first will not change; the second has the best first

    @property
    def frames(self) -> int:
        return len(self._scores)

    @property
    def disputed(self) -> list[Node]:
        """The rest of the best hypothesis."""
        return self._beam[0].lineage()[1:] if self._beam else []

    def advance(self, memory: Memory, is_last: bool = False) -> None:
        """Takes the next frames. If they are the last, a scan may run out, which lets the stop token come."""
        self._append(memory, is_last)
        for node in {each: None for hypothesis in self._beam for each in hypothesis.lineage()}:  # parents first
            node.ctc.extend(self._scores, node.parent.ctc if node.parent else None)
        ranks, fresh = dict[Node, float](), self._beam
        while fresh:
            self._scan([node for node in fresh if not node.following])
            ranks |= {node: self._rank(node, is_last) for node in fresh}
            best = nlargest(self._size, ranks.values())
            floor = max(best[0] - MARGIN, best[-1] if len(best) == self._size else -math.inf)
            # A prefix's score bounds those of all that begin with it, but for their bonuses.
            options = [
                each
                for node in fresh
                for each in self._options(node, floor)
                if each[1].children.get(each[2]) not in ranks
            ]
            fresh = [self._child(*each[1:]) for each in nlargest(self._size, options, lambda each: each[0])]
        self._prune(nlargest(1 if is_last else self._size, ranks, ranks.__getitem__), ranks)

    def _append(self, memory: Memory, is_last: bool) -> None:
        """The heads also get an empty frame at the end, and one that stops there has found nothing."""
        new, known = self._model.decoder.start(memory), self.frames
        scores = self._model.ctc_scores(memory.output)[0]
        self._scores = np.concatenate([self._scores, scores.cpu().double().numpy()])
        if not known:
            self._layers, self._beam = new.layers, [self._root(memory)]
        for layer, part in zip(self._layers, new.layers, strict=True):
            pairs = (layer.keys, part.keys), (layer.values, part.values)
            joined = (torch.cat([old[:, :, :known], added], 2) for old, added in pairs)
            layer.keys, layer.values = (functional.pad(each, (0, 0, 0, not is_last)) for each in joined)

    def _root(self, memory: Memory) -> Node:
        for scorer in self._scorers:
            scorer.start(memory)
        stops = memory.frames.new_zeros(self._model.config.decoder.layers, self._model.config.decoder.heads)
        ctc, biases = CtcPrefix(self._tokenizer.blank, self._tokenizer.blank), [each.state for each in self._scorers]
        return Node(None, self._tokenizer.start, 0, ctc, 0.0, 0.0, stops, memory.key_bias[0, :0], biases)

    def _scan(self, nodes: Sequence[Node]) -> None:
        """One step of the decoder. It is kept for those whose heads all stop, or that can wait no longer."""
        if not nodes:
            return
        hidden, stops, ancestry = self._step(nodes)
        scores = self._model.decoder.logits(hidden).log_softmax(-1)
        have_stopped = (stops < self.frames).flatten(1).all(1)  # at the end, the last frame is a stop too
        gains = (1 - self._weight) * scores * have_stopped[:, None]
        gains[:, list(self._tokenizer.suppressed)] = -torch.inf
        rows = torch.arange(len(nodes), device=hidden.device)
        for place, scorer in enumerate(self._scorers):
            scorer.state = tuple(map(torch.cat, zip(*(node.biases[place] for node in nodes), strict=True)))
            gains = scorer.score(gains, Step(hidden, hidden[:, :0], rows * 0, rows, len(nodes)))
        found = zip(scores.cpu().numpy(), gains.cpu().numpy(), stops, ancestry, strict=True)
        for node, has_stopped, each in zip(nodes, have_stopped.tolist(), found, strict=True):
            if has_stopped or node.ctc.is_left_by(self.frames - self._patience):
                node.following = _Following(*each)

    def _step(self, nodes: Sequence[Node]) -> tuple[Tensor, Tensor, Tensor]:
        """The hidden states [N, D], the next stops [N, L, H], and the ancestry [N, S]."""
        (entries, frames), last = (
            (self._layers[0].self_attention.length, self._layers[0].keys.shape[2]),
            torch.stack([it.stops for it in nodes]),
        )
        for place, layer in enumerate(self._layers):
            layer.recurrent = (1.0 - functional.one_hot(last[None, :, place], frames)) * LOG_ZERO
        seen = [functional.pad(it.ancestry, (0, entries - len(it.ancestry)), value=-torch.inf) for it in nodes]
        tokens, positions = last.new_tensor([(it.token, it.length) for it in nodes]).T[:, None, :, None]
        state = _UnevenState(self._layers, seen[0].new_zeros(1, frames), last.new_tensor([frames]), False)
        state = replace(state, ancestry=torch.stack(seen)[None], positions=positions)
        hidden = self._model.decoder(tokens, state).hidden[0, :, 0]
        stops = [layer.recurrent[0].argmax(-1) for layer in self._layers if layer.recurrent is not None]
        assert state.ancestry is not None
        return hidden, torch.stack(stops, 1), state.ancestry[0]

    def _rank(self, node: Node, is_last: bool) -> float:
        if is_last:
            assert node.following
            return node.total + node.following.gains[self._tokenizer.stop] + self._weight * node.ctc.whole(0)
        return node.total + self._weight * node.ctc.whole(0 if node.following else self._patience)

    def _options(self, node: Node, floor: float) -> Iterator[tuple[float, Node, int]]:
        if node.following:
            totals = node.total + node.following.gains + self._weight * node.ctc.followed(self._scores)
            totals[self._tokenizer.stop] = -np.inf
            best = np.argsort(-totals)[: self._size].tolist()
            yield from ((totals[token], node, token) for token in best if totals[token] > floor)

    def _child(self, parent: Node, token: int) -> Node:
        assert parent.following
        following, ctc, biases = parent.following, CtcPrefix(token, self._tokenizer.blank), []
        ctc.extend(self._scores, parent.ctc)
        if known := parent.children.get(token):
            known.ctc = ctc
            return known
        for scorer, state in zip(self._scorers, parent.biases, strict=True):
            scorer.state = state
            scorer.reorder(parent.stops.new_zeros(1), parent.stops.new_tensor([token]))
            biases.append(scorer.state)
        stops = following.stops.clamp(ctc.spike - self._lead, min(ctc.spike + self._lag, self.frames - 1))
        score = float(np.logaddexp(following.scores[token], self._scores[ctc.spike, token]) - math.log(2))
        total = parent.total + float(following.gains[token])
        parent.children[token] = Node(
            parent, token, parent.length + 1, ctc, total, score, stops, following.ancestry, biases
        )
        return parent.children[token]

    def _prune(self, beam: list[Node], ranks: dict[Node, float]) -> None:
        """What all that are left agree on leaves the tree."""
        best = beam[0].lineage()
        old = [node for node in best[1:] if node.ctc.spike < self.frames - self._max_dispute]
        lineages = [node.lineage() for node in beam if ranks[node] >= ranks[beam[0]] - MARGIN]
        lineages = [each for each in lineages if not old or old[-1] in each]
        shared = [node for node in best if all(node in each for each in lineages)]
        self.agreed += shared[1:]
        self._beam, shared[-1].parent = [each[-1] for each in lineages], None
        for node in shared[:-1]:
            node.children, node.following = {}, None
