import random
from itertools import product
from types import SimpleNamespace

import torch

from asr.data.batch import Batch
from asr.model.memory import Memory
from asr.search.beam import beam_search
from asr.search.hotwords import PointerScorer
from asr.text.trie import Trie
from asr.train.objectives.config import CopyLists
from asr.train.objectives.copying import Copying
from asr.train.objectives.forward import ForwardPass, TeacherForcing
from asr.train.objectives.likelihood import CrossEntropy
from tests.support import search_state, toy_model

PIECES = [b"", b"", b" a", b" b", b" d", b"e", b"f", b"g", b"h", b"i", b"c", b"k"]
START, STOP, C, K = 0, 1, 10, 11


def heard(words):
    """A frame for each letter, marked with its place. C and K sound the same."""
    sounds = torch.eye(32)[torch.tensor(words).clamp(max=C)] + torch.eye(32)[20:24]
    return Memory(4 * sounds, torch.zeros(len(words), 4), torch.full((len(words),), 4))


def test_a_word_that_was_never_seen_appears_only_when_it_is_listed():
    stems = list(product([2, 3, 4], range(5, 10), range(5, 10)))
    unseen, decoy = [3, 7, 5, K], [2, 9, 9, K]
    # Either spelling can be right, so only the list can tell. No word with the unseen stem is ever trained on.
    words = [[*stem, last] for stem in stems if list(stem) != unseen[:3] for last in (C, C, C, K)]
    model, draws = toy_model(width=32, dropout=0.0, decoder={"copy": True}).train(), random.Random(0)
    data = SimpleNamespace(tokens=words, tokenizer=SimpleNamespace(piece=PIECES.__getitem__))
    objectives = CrossEntropy(1.0, 0.0), Copying(CopyLists(rare_share=1.0, drop=0.2, distractors=3), 1.0, data)
    optimiser = torch.optim.Adam(model.decoder.parameters(), lr=5e-3, fused=True)
    for _ in range(200):
        chosen = draws.sample(words, 24)
        rows = torch.tensor([[START, *word, STOP] for word in chosen])
        batch = Batch(None, rows[:, :-1], rows[:, 1:], torch.full((24,), 5), [], chosen, [])
        forward = ForwardPass(model, batch, None, heard(chosen), 1.0, (), TeacherForcing())
        optimiser.zero_grad()
        sum(term.weight * term.total for each in objectives for term in each(forward).values()).backward()
        optimiser.step()

    @torch.no_grad()
    def decoded(*listed):
        scorers = [PointerScorer(Trie(listed), model.eval().decoder, len(PIECES))]
        return beam_search(search_state(model.decoder, heard([unseen]), START, STOP, [6], scorers), 3)[0].tokens

    assert decoded() == decoded(decoy) == [*unseen[:3], C]
    assert decoded(decoy, unseen) == unseen
