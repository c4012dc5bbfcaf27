"""Shallow fusion with a word n-gram model, for any vocabulary of pieces.

A word is scored when the next one begins. Until then its letters so far stand in, with the unigram probability of all
the words that they could become. Shapes: N hypotheses, C candidate tokens, H words of history, V vocabulary.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import torch
from torch import Tensor

from asr.model.memory import Memory
from asr.search.beam import top
from asr.search.scorers import Scorer, Step
from asr.text.ngram import NgramModel, shift, word_factors, word_hash
from asr.text.normalise import fold
from asr.text.tokenizer import Tokenizer


@dataclass(frozen=True)
class FusionConfig:
    candidates: int = 32  # the likeliest tokens, which alone are scored; the rest are ruled out
    # Nats for each letter and space, about what ordinary text costs. Without it, leaving words out would pay.
    letter_bonus: float = 1.2
    unknown_letter: float = -2.5  # nats for each letter of a word that the model lacks, about a guess at its spelling


class Piece(NamedTuple):
    """What a token does to the word that is being spelled. As a tensor, these are its last axis."""

    ends_word: int
    hash: int  # of its letters after that
    shift: int
    letters: int


def word_pieces(tokenizer: Tokenizer, vocabulary: int) -> Tensor:
    """[V, 4]: a `Piece` for each token, without case or punctuation, as the language model's words are."""

    def piece(token: int) -> Piece:
        text = tokenizer.piece(token).decode(errors="surrogateescape").replace("’", "'")  # it may be part of a letter
        *before, last = re.split(r" '*", "".join(c if c == "'" else fold(c) or " " for c in text))
        spelling = last.encode(errors="surrogateescape")
        letters = sum(not 0x80 <= byte < 0xC0 for byte in spelling)
        return Piece(bool(before) or token == tokenizer.stop, word_hash(spelling), shift(spelling), letters)

    return torch.tensor([piece(token) for token in range(vocabulary)])


class _Tables:
    def __init__(self, model: NgramModel, device: torch.device) -> None:
        self.order, self.unknown = model.order, model.unknown
        self.ngrams, self.prefixes = (
            [torch.from_numpy(each).to(device) for each in table] for table in (model.ngrams, model.prefixes)
        )
        self.factors = torch.from_numpy(word_factors(model.order)).to(device)

    def word_scores(self, history: Tensor, words: Tensor, if_unknown: Tensor) -> Tensor:
        """log P(word | history), from hashes [N] and [N, H], the latest first."""
        is_known, known = _look_up(self.ngrams, (torch.cat([words[:, None], history], 1) * self.factors).cumsum(1))
        is_context, contexts = _look_up(self.ngrams, (history * self.factors[:-1]).cumsum(1))
        scores = known[:, 0, 0].where(is_known[:, 0], if_unknown)
        for size in range(1, self.order):
            backed_off = scores + contexts[:, size - 1, 1] * is_context[:, size - 1]
            scores = known[:, size, 0].where(is_known[:, size], backed_off)
        return scores


_tables = lru_cache(maxsize=4)(_Tables)


def _look_up(table: Sequence[Tensor], wanted: Tensor) -> tuple[Tensor, Tensor]:
    keys, values = table
    places = torch.searchsorted(keys, wanted.contiguous()).clamp_(max=len(keys) - 1)
    return keys[places] == wanted, values[places]


class LanguageModelScorer(Scorer):
    """Its state is the history [N, H], and the hash and the letters [N] of the word that is being spelled."""

    def __init__(
        self, model: NgramModel, weight: float, pieces: Tensor, stop: int, config: FusionConfig = FusionConfig()
    ) -> None:
        self._model, self._weight, self._host_pieces, self._stop, self._config = model, weight, pieces, stop, config

    def start(self, memory: Memory) -> None:
        self._tables = _tables(self._model, memory.frames.device)
        self._pieces, self.state = self._host_pieces.to(memory.frames.device), self._empty(memory.frames)

    def score(self, scores: Tensor, step: Step) -> Tensor:
        tokens = top(scores, self._config.candidates)[1]
        tokens = torch.cat([tokens, torch.full_like(tokens[:, :1], self._stop)], 1)
        fused = scores.gather(1, tokens) + self._biases(self._tables, self.state, self._pieces[tokens])
        return scores.fill_(-torch.inf).scatter_(1, tokens, fused)

    def reorder(self, parents: Tensor, tokens: Tensor) -> None:
        self.state = _followed([each[parents] for each in self.state], self._pieces[tokens])

    def unbiased_scores(self, tokens: Sequence[int], scores: list[float]) -> list[float]:
        pieces = self._host_pieces[[*tokens, self._stop]][:, None]
        states = [self._empty(pieces[0, :, 0])]
        for piece in pieces[:-1]:
            states.append(_followed(states[-1], piece))
        state = [torch.cat(parts) for parts in zip(*states, strict=True)]
        return (torch.tensor(scores) - self._biases(_tables(self._model, pieces.device), state, pieces)[:, 0]).tolist()

    def _empty(self, rows: Tensor) -> tuple[Tensor, ...]:
        history = rows.new_full((len(rows), self._model.order - 1), word_hash(b"<s>"))
        return history, torch.zeros_like(rows), torch.zeros_like(rows)

    def _biases(self, tables: _Tables, state: Sequence[Tensor], pieces: Tensor) -> Tensor:
        """[N, C], for `pieces` [N, C, 4]."""
        (history, hashes, letters), config = state, self._config

        def unfinished(hashes: Tensor, letters: Tensor) -> Tensor:
            is_known, masses = _look_up(tables.prefixes, hashes)
            score = masses.where(is_known, -torch.inf).logaddexp(tables.unknown + config.unknown_letter * letters)
            return (score + config.letter_bonus * letters) * (letters > 0)

        whole = tables.word_scores(history, hashes, tables.unknown + config.unknown_letter * (letters + 1))
        whole = (whole + config.letter_bonus * (letters + 1)) * (letters > 0)
        after = unfinished(*_spelled(hashes[:, None], letters[:, None], pieces))
        return self._weight * (whole[:, None] * pieces[..., 0] + after - unfinished(hashes, letters)[:, None])


def _spelled(hashes: Tensor, letters: Tensor, pieces: Tensor) -> tuple[Tensor, Tensor]:
    ends_word, added, shifts, count = pieces.unbind(-1)
    return hashes * (1 - ends_word) * shifts + added, letters * (1 - ends_word) + count


def _followed(state: Sequence[Tensor], pieces: Tensor) -> tuple[Tensor, ...]:
    history, hashes, letters = state
    longer = torch.cat([hashes[:, None], history], 1)[:, :-1]
    return longer.where((pieces[:, 0] * letters > 0)[:, None], history), *_spelled(hashes, letters, pieces)
