"""Teaches the pointer, on lists made of some of a batch's rare words among distractors."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise

import torch

from asr.data.batch import on_device
from asr.data.dataset import AsrDataset
from asr.search.hotwords import allowed_tokens
from asr.text.trie import ROOT, Trie
from asr.train.objectives.config import CopyLists
from asr.train.objectives.forward import ForwardPass, LossTerm, Objective


class Copying(Objective):
    def __init__(self, config: CopyLists, weight: float, data: AsrDataset) -> None:
        self._config, self._weight, self._tokenizer = config, weight, data.tokenizer
        counts = Counter(word for tokens in data.tokens for word in self._words(tokens))
        words, amounts = zip(*reversed(counts.most_common()), strict=True)
        before = accumulate(amounts, initial=0)
        self._rare = [
            word for word, sum_ in zip(words, before, strict=False) if sum_ <= config.rare_share * counts.total()
        ]
        self._is_rare = set(self._rare)

    def __call__(self, forward: ForwardPass) -> dict[str, LossTerm]:
        batch, config = forward.batch, self._config
        masks = []
        for tokens in batch.transcripts:
            # True words are sometimes left out, or the model would learn that whatever is listed was said.
            listed = [word for word in self._words(tokens) if word in self._is_rare and torch.rand(()) >= config.drop]
            listed += [self._rare[index] for index in torch.randint(len(self._rare), (config.distractors,)).tolist()]
            trie = Trie(listed)
            nodes = list(accumulate(tokens, trie.step, initial=ROOT))
            nodes += [ROOT] * (batch.labels.shape[1] - len(nodes))
            masks.append(allowed_tokens(trie, nodes, forward.scores.shape[-1]))
        allowed = on_device(torch.stack(masks), batch.labels.device)
        scores = forward.model.decoder.point(forward.scores, forward.decoded.hidden[:, 0], allowed)
        return {"copy": forward.per_label(-scores.gather(-1, batch.labels[..., None])[..., 0], self._weight)}

    def _words(self, tokens: Sequence[int]) -> Iterator[tuple[int, ...]]:
        starts = [place for place, token in enumerate(tokens) if self._tokenizer.piece(token).startswith(b" ")]
        return (tuple(tokens[first:last]) for first, last in pairwise([*starts, len(tokens)]))
