import gzip
import json
import math

import pytest
import torch

from asr.errors import AsrError
from asr.search.language_model import FusionConfig, LanguageModelScorer, _Tables, word_pieces
from asr.text.ngram import word_hash
from asr.text.ngram_files import load_language_model
from asr.text.tokenizer import Tokenizer
from tests.support import SAMPLE, random_memory, sample_audio, step_of

ARPA = """made by a toolkit

\\data\\
ngram 1=6
ngram 2=2
ngram 3=1

\\1-grams:
-2\t<unk>
-99\t<s>\t-0.5
-0.5\tTHE\t-0.25
-1\tCAT\t-0.125
-1.5\tCAFÉ
-3\tThe\t-9

\\2-grams:
-0.2\t<s> THE\t-0.75
-0.3\tTHE CAT

\\3-grams:
-0.1\t<s> THE CAT

\\end\\
"""
TEXT = "The cat sat. The cat ran, and\nthe dog sat; a dog ran and the cat sat down."


class Pieces(Tokenizer):
    start, stop, suppressed = 0, 0, ()
    pieces = (
        b"",
        b" The",
        b" the",
        b" c",
        b"at",
        b" cat",
        b",",
        b"af\xc3",
        b"\xa9",
        b" ",
        b"c",
        b" x",
        b" \xe2\x80\x9cthe",
    )
    encode = prompt = normalise = None

    def piece(self, token):
        return self.pieces[token]


def written(tmp_path, text, name="lm.txt"):
    (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return tmp_path / name


def log_probability(model, sentence):
    """Of its last word."""
    *history, word = (word_hash(each.encode()) for each in ["<s>", "<s>", *sentence.split()])
    tables, latest = _Tables(model, torch.device("cpu")), history[::-1][: model.order - 1]
    return float(tables.word_scores(torch.tensor([latest]), torch.tensor([word]), torch.tensor([model.unknown])))


@pytest.mark.parametrize(
    "content",
    [ARPA, ARPA.replace("\t", " ").replace("\n", "\r\n"), ARPA.encode("utf-16"), gzip.compress(ARPA.encode())],
    ids=["tabs", "spaces", "utf-16", "gz"],
)
def test_an_arpa_file_backs_off_as_its_format_says(tmp_path, content):
    model = load_language_model(written(tmp_path, content, "lm.gz" if content[0] == 0x1F else "lm.arpa"))
    expected = {
        "the": -0.2,
        "the cat": -0.1,
        "cat the cat": -0.3,
        "the café": -0.75 - 0.25 - 1.5,
        "cat dog": -0.125 - 2,
    }
    assert {text: log_probability(model, text) / math.log(10) for text in expected} == pytest.approx(expected)


@pytest.mark.parametrize("history", ["", "the", "the cat", "dog sat", "sat down", "zebra the"])
def test_kneser_ney_sums_to_one_after_any_history(tmp_path, history):
    model = load_language_model(written(tmp_path, TEXT))
    words = ["the", "cat", "sat", "ran", "and", "dog", "a", "down", "unknown"]
    assert sum(math.exp(log_probability(model, f"{history} {word}")) for word in words) == pytest.approx(1, abs=1e-5)
    assert (
        log_probability(model, "the cat sat") > log_probability(model, "the cat ran") > log_probability(model, "cat a")
    )


@pytest.mark.parametrize("text", ["word", "two words"])
def test_a_text_shorter_than_the_order_is_a_model_too(tmp_path, text):
    assert -3 < log_probability(load_language_model(written(tmp_path, text)), text) < 0


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (" ... \n", "has no words"),
        (ARPA[: ARPA.index("\\3-")], "cut short"),
        (ARPA.replace("-0.3\tTHE CAT", "-0,3\tTHE CAT"), ":18: not a line"),
        (ARPA.replace("\\2-", "\\3-"), "in turn"),
        ("今天 天气 很好", "spaces between"),
        (ARPA.replace("-0.3\tTHE CAT", "nan\tTHE CAT"), ":18: a log-probability .* not nan"),
        (ARPA.replace("-0.3\tTHE CAT", "0.3\tTHE CAT"), ":18: a log-probability .* not 0.3"),
        (ARPA.replace("-0.3\tTHE CAT", "-0.3\tTHE CAT\t-nan"), ":18: a back-off weight .* not -nan"),
        (b"mmap lm http://kheafield.com/code format version 5\n\0\x80", "KenLM's binary"),
        (b"some words \0\1", "NUL"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(tmp_path, content, cause):
    with pytest.raises(AsrError, match=f"lm.txt.*{cause}"):
        load_language_model(written(tmp_path, content))


@pytest.mark.parametrize(
    ("tokens", "decades", "letters", "unknown_letters"),
    [
        ([2, 5], -0.3, 8, 0),
        ([1, 6, 3, 4, 6], -0.3, 8, 0),
        ([12, 9, 10, 4], -0.3, 8, 0),
        ([2, 3, 7, 8], -0.2 - 2.5, 9, 0),
        ([5, 11], -0.5 - 1 - 0.125 - 2, 6, 2),
    ],
)
def test_the_biases_add_up_to_the_words_scores_however_they_are_spelled(
    tmp_path, tokens, decades, letters, unknown_letters
):
    size, config = len(Pieces.pieces), FusionConfig()
    scorer = LanguageModelScorer(load_language_model(written(tmp_path, ARPA)), 0.5, word_pieces(Pieces(), size), 0)
    scorer.start(random_memory([4]))
    scores = []
    for token in [*tokens, 0]:
        scores.append(float(scorer.score(torch.zeros(1, size), step_of([0]))[0, token]))
        scorer.reorder(torch.tensor([0]), torch.tensor([token]))
    expected = decades * math.log(10) + config.letter_bonus * letters + config.unknown_letter * unknown_letters
    assert sum(scores) == pytest.approx(0.5 * expected, abs=1e-4)
    assert scorer.unbiased_scores(tokens, scores) == pytest.approx([0] * len(scores), abs=1e-5)


def test_a_users_text_settles_a_spelling(tiny, tmp_path):
    audio, text = (
        sample_audio()[:56_000],
        written(tmp_path, "The mourning train left the station seven minutes late. " * 9),
    )
    assert "morning" in tiny.transcribe(audio, 16000, language="en", lm=text, lm_weight=0).text
    assert "mourning train" in tiny.transcribe(audio, 16000, language="en", lm=text, lm_weight=1).text


def test_alternatives_begin_with_the_text_and_differ(command):
    status, printed, _ = command("transcribe", SAMPLE, "--model", "tiny", "--n-best", 3, "--output-format", "json")
    result = json.loads(printed)
    texts, scores = zip(*(each.values() for each in result["alternatives"]), strict=True)
    assert status == 0 and texts[0] == result["text"] and len(set(texts)) == 3
    assert 0 > scores[0] >= scores[1] >= scores[2]
    assert command("transcribe", SAMPLE, "--n-best", 3)[0] == command("transcribe", SAMPLE, "--lm-weight", 1)[0] == 2
