import pytest

from asr.families.native.tokenizer import PieceTokenizer
from asr.text.respelling import Respeller
from asr.text.trie import ROOT, Trie
from tests.text.spoken import spans, text_of, timed


@pytest.fixture(scope="module")
def tokenizer():
    return PieceTokenizer.train(["the quick brown fox jumps over a lazy dog", "café"], 40)


@pytest.mark.parametrize(
    ("hotwords", "heard", "written"),
    [
        (["Research & Development"], "in research and development.", "in Research & Development."),
        (["Research & Development"], "in research development.", "in Research & Development."),
        (["Forschung & Lehre"], "in Forschung und Lehre", "in Forschung & Lehre"),
        (["R&D", "R & D"], "our R and D, or RD, on Mill Rd", "our R&D, or R&D, on Mill Rd"),
        (["C++", "C#"], "C plus plus, C sharp and C", "C++, C# and C"),
        (["100% Pure"], "it is 100 percent pure", "it is 100% Pure"),
        (["ann@example.org"], "to ann at example dot org.", "to ann@example.org."),
        (["AC/DC"], "AC DC or AC slash DC", "AC/DC or AC/DC"),
        (["Nguyễn", "Łukasz"], "ask Nguyen's son Lukasz", "ask Nguyễn's son Łukasz"),
        (["résumé"], "we resume", "we resume"),
        (["Black & White", "black and white"], "in black and white", "in black and white"),
        (["&", "+"], "this and that plus more", "this and that plus more"),
    ],
)
def test_a_hotword_comes_out_as_it_is_listed(tokenizer, hotwords, heard, written):
    assert text_of(Respeller(hotwords, [], tokenizer).words(timed(heard))) == written


def test_a_sign_takes_the_time_of_its_word(tokenizer):
    words = Respeller(["Rock & Roll", "C++"], [], tokenizer).words(timed("rock and roll c plus plus"))
    assert spans(words) == [(" Rock", 0, 1), (" &", 1, 2), (" Roll", 2, 3), (" C++", 3, 6)]


@pytest.mark.parametrize(
    ("hotword", "said", "is_boosted"),
    [
        ("Rock & Roll", "rock and roll", True),
        ("Rock & Roll", "rock roll", False),
        ("C++", "c plus plus", True),
        ("Zoë", "zoe", True),
    ],
)
def test_the_search_is_led_to_what_is_said(tokenizer, hotword, said, is_boosted):
    trie, node = Trie.of_phrases([hotword], tokenizer), ROOT
    for token in tokenizer.encode(said):
        node = trie.step(node, token)
    assert trie.is_end[node] == is_boosted
