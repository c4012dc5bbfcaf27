from hypothesis import given
from hypothesis import strategies as st

from asr.text.pairing import pair_up
from asr.text.scripts import split_line, written_words

WORDS = st.lists(st.sampled_from(["a", "b", "c", "the", "-"]), max_size=40)


def differences(written, heard):
    written, heard = written.split(), heard.split()
    pairs = [pair for pair in pair_up(written, heard) if not pair.is_equal]
    return [(" ".join(written[i] for i in pair.written), " ".join(heard[i] for i in pair.heard)) for pair in pairs]


@given(WORDS, WORDS)
def test_pairs_cover_both_sides_once_and_in_order(written, heard):
    pairs = pair_up(written, heard)
    assert [index for pair in pairs for index in pair.written] == list(range(len(written)))
    assert [index for pair in pairs for index in pair.heard] == list(range(len(heard)))
    assert all(written[pair.written.start] == heard[pair.heard.start] for pair in pairs if pair.is_equal)


def test_a_missing_passage_stays_whole_though_it_shares_words_with_its_neighbours():
    passage = "a cat and the dog came home to bed"
    assert differences(f"we came home late {passage} the end was near", "We came home late. The end was near.") == [
        (passage, "")
    ]
    found = differences("so said Pierston then we left", f"so said Pearson {passage} then we left")
    assert found == [("Pierston", "Pearson"), ("", passage)]


def test_words_keep_their_punctuation_and_scripts_without_spaces_split_into_characters():
    assert split_line('« Oui » - dit-il "well"') == [" « Oui » -", " dit-il", ' "well"']
    assert split_line("你好，「世界」 ok") == [" 你", "好，", "「世", "界」", " ok"]


def test_only_the_text_of_subtitles_counts():
    vtt = "\ufeffWEBVTT\r\n\r\nNOTE so\r\n\r\n7\r\n00:01.000 --> 00:02.000 align:left\r\n"
    vtt += " \r\n<i>R&amp;D</i><00:01.500>&nbsp;42\r\n"
    assert [word[:2] for word in written_words(vtt)] == [(" R&D", 8), (" 42", 8)]


def test_a_number_pairs_with_all_the_words_that_spell_it():
    spelled = "two hundred and fifty thousand dollars"
    assert differences(f"it cost us {spelled} in the end", "it cost us $250,000 in the end") == [(spelled, "$250,000")]
    assert differences("it is a y l e s b o r o", "it is A-Y-L-E-S-B-O-R-O") == [
        ("a y l e s b o r o", "A-Y-L-E-S-B-O-R-O")
    ]
