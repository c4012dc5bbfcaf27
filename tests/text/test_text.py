import pytest

from asr.families.native.tokenizer import PieceTokenizer
from asr.text.error_rates import bootstrap_interval, count_errors
from asr.text.normalise import fold, normalise_english
from asr.text.trie import ROOT, Trie


def test_folding_takes_only_case_and_punctuation():
    assert fold("ONE two, 'Three'! Don’t well-known") == "one two three don't well known"
    assert fold("किताब।") == "किताब"
    assert normalise_english("Mr. Gray's colour: twenty-one") == normalise_english("mister gray's color 21")


def test_errors_are_counted_by_kind():
    errors = count_errors("a b c d e", "a x c e f g")
    assert (errors.words, errors.word_errors) == (5, 4)
    assert count_errors("", "b c").insertions == 2 and count_errors("b c", "").deletions == 2
    assert count_errors("", "").wer == 0 and count_errors("abcd", "abxd").cer == 0.25


def test_scripts_without_spaces_count_characters_and_vowel_marks_matter():
    assert count_errors("今天天气 好", "今天天汽好").wer == 0.2
    assert count_errors(fold("कि"), fold("का")).wer == 1


def test_the_interval_holds_the_rate_and_narrows_with_more_utterances():
    few, many = (bootstrap_interval([0, 2] * count, [10, 10] * count) for count in (10, 1000))
    assert few[0] < many[0] < 0.1 < many[1] < few[1]


@pytest.mark.parametrize(
    ("texts", "size"), [(["yes", "no", ""], 5000), (["".join(map(chr, range(0x4E00, 0x4E60)))], 20)]
)
def test_a_vocabulary_fits_itself_to_its_texts(texts, size):
    tokenizer = PieceTokenizer.train(texts, size)
    assert [tokenizer.decode(tokenizer.encode(text)).strip() for text in texts] == texts


def test_hotwords_match_in_any_case_and_unwritable_ones_are_dropped():
    tokenizer = PieceTokenizer.train(["ann lee", "lena"], 20)
    trie, node = Trie.of_phrases(["ANN  Lee", "Zoë"], tokenizer), ROOT
    for token in tokenizer.encode("ann lee"):
        node = trie.step(node, token)
    assert trie.is_end[node] and sum(trie.is_end) == 1
