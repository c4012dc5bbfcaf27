import re
import time
from dataclasses import replace
from itertools import pairwise

import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st

from asr.text.tidy import tidied, unsettled
from tests.text.spoken import spans, text_of, timed

CHANGED = {
    "en": """
        Um, so we left. | So we left.
        It was, uh, fine. | It was fine.
        We saw, uh, growth. | We saw growth.
        Well, um, we left. | Well, we left.
        No, uh, problems remain. | No, problems remain.
        We sell apples, uh, pears and plums. | We sell apples, pears and plums.
        It broke, uh. Then we left. | It broke. Then we left.
        It broke. Um. Then we left. | It broke. Then we left.
        Did it break uh? | Did it break?
        He said, "Um, go home." | He said, "Go home."
        He said "go home, uh." | He said "go home."
        It was (um) fine. | It was fine.
        It was uh... fine. | It was fine.
        Uh iPhones sell. | iPhones sell.
        You know, prices rose. | Prices rose.
        It is, you know, hard. | It is hard.
        We ship through you know many ports. | We ship through many ports.
        Um you know the plan is simple. | The plan is simple.
        But you know he was there, um, since you saw him. | But you know he was there, since you saw him.
        It cost twenty, thirty million dollars. | It cost 20, 30 million dollars.
        I mean, it's late. | It's late.
        I I I think so. | I think so.
        It will not I I doubt it. | It will not I doubt it.
        The, the, the ship sank. | The ship sank.
        So we We gave up. | So we gave up.
        We met in uh in Rome. | We met in Rome.
        We work hard to to win. | We work hard to win.
        We know what we're making, uh what it costs. | We know what we're making, what it costs.
        It it works. | It works.
        Then w- we left. | Then we left.
        It is unbe- unbelievable. | It is unbelievable.
        We sold th the farm. | We sold the farm.
        And we we're late. | And we're late.
        We are going to, we are going to win. | We are going to win.
        It is in the in the in the box. | It is in the box.
        It is one of the uh one of the best. | It is one of the best.
        Up four point six percent. | Up 4.6%.
        Up 4.6 percent, or 5 per cent. | Up 4.6%, or 5%.
        Up zero point oh five percent. | Up 0.05%.
        Pi is three point one four. | Pi is 3.14.
        It made seven point seven billion dollars. | It made $7.7 billion.
        It made 7.7 billion dollars. | It made $7.7 billion.
        It made two and a half million euros. | It made €2.5 million.
        It made a million dollars. | It made $1 million.
        It costs two dollars and five cents. | It costs $2.05.
        It weighs five pounds. | It weighs 5 pounds.
        We have three hundred million users. | We have 300 million users.
        We have two million three hundred thousand users. | We have 2,300,000 users.
        We have a hundred and five cows. | We have 105 cows.
        We have two thousand cows. | We have 2,000 cows.
        Twenty-one came, and nine left. | 21 came, and nine left.
        Up two to five percent. | Up 2 to 5%.
        Between one hundred and two hundred came. | Between 100 and 200 came.
        Between five hundred and six hundred million came. | Between 500 and 600 million came.
        It was nineteen eighty-four. | It was 1984.
        Our twenty twenty-three plan. | Our 2023 plan.
        It was two thousand seventeen. | It was 2017.
        It was nineteen oh five. | It was 1905.
        It fell in eighteen twelve. | It fell in 1812.
        Done by twenty thirty. | Done by 2030.
        Over twenty uh sixteen. | Over 2016.
        In twenty sixteen and one of them left. | In 2016 and one of them left.
        It rose in 2016 to ten dollars. | It rose in 2016 to $10.
        Dial two six eight four four one eight. | Dial 2684418.
        Room six oh five. | Room 605.
    """,
    "de": """
        Äh, wir kommen ähm um acht. | Wir kommen um acht.
        Ich ich weiß, dass dass er kommt. | Ich weiß, dass er kommt.
        Es sind vier Komma sechs Prozent. | Es sind 4,6 %.
        Es sind 4,6 Prozent. | Es sind 4,6 %.
        Es sind 4,6%. | Es sind 4,6 %.
        Nur ein Prozent. | Nur 1 %.
        Es kostet sieben Komma sieben Milliarden Euro. | Es kostet 7,7 Milliarden Euro.
        Das war neunzehnhundertvierundachtzig. | Das war 1984.
        Es kamen fünfundzwanzigtausend Gäste. | Es kamen 25.000 Gäste.
    """,
    "es": """
        Eh, vamos a la la playa. | Vamos a la playa.
        Subió cuatro coma seis por ciento. | Subió 4,6 %.
        Subió un veinte por ciento. | Subió un 20 %.
        Fue en mil novecientos ochenta y cuatro. | Fue en 1984.
        Tiene veintiún años. | Tiene 21 años.
        Son tres millones de euros. | Son 3 millones de euros.
        Son once euros. | Son 11 euros.
    """,
    "fr": """
        Euh, je je pars. | Je pars.
        Il monte de quatre virgule six pour cent. | Il monte de 4,6 %.
        Il a quatre-vingt-dix-neuf ans. | Il a 99 ans.
        Il a vingt et un ans. | Il a 21 ans.
        En deux mille dix-sept. | En 2017.
        Il coûte neuf euros. | Il coûte 9 euros.
        Il y a trente mille places. | Il y a 30\u202f000 places.
    """,
}
KEPT = {
    "en": """
        Um. | Uh-huh, mm-hmm, yes. | Uh huh, yes. | Uh oh, it broke. | She is in the ER now. | To err is human.
        Do you know, then? | As you know, it broke. | You know the way. | Um? Who is it? | I hope you know we care.
        Some of you know John. | The people you know, and I like, left. | You know, of course, that it broke.
        Just so you know, we left. | Use the words that you know, and guess the rest. | Now you know, so go.
        He's guilty, I mean, he's not guilty. | Did you take it? Uh uh. I did not. | We met at St Stephen's.
        It was two to three hundred million dollars.
        Some ten, fifteen thousand people came. | It was ten maybe twenty thousand dollars.
        I mean it. | On Monday, I mean, Tuesday. | You know what I mean, John. | It is hard, you know.
        I know that that works. | He had had enough. | What it is is a scam. | Those that were were not.
        It is very, very good. | No, no, stay. | Bye bye now. | We live in Walla Walla now. | We saw The The play.
        I told you you were wrong. | If you like it, it is yours. | Log in in the morning. | So do I, I think.
        We did it. It works. | After World War I I left. | H A W A I I is a state. | Give plan A a try.
        Call the IT it needs. | A vitamin d deficiency. | Both pre- and post-war. | I think that that's right.
        Thank you, thank you so much. | From door to door to door we went. | It ran and ran and stopped.
        My friend, my friend is gone. | The men I talk to to learn. | Turn it on on Monday.
        We look at at least ours. | Places people go to to eat. | Call a spade a spade today.
        On and on and on it went. | He said he said nothing. | It is, it is. | That is what it is, it is a scam.
        One of them left. | No one came. | Wait a second. | Once more. | Two or three came. | Hundreds came.
        A thousand thanks. | A few hundred dollars. | Half a million dollars. | Millions of dollars.
        One two three go. | One one one of them. | It is 4 4 1 8. | We saw Ocean's Eleven.
        At ten thirty. | At nineteen thirty. | In fifteen twenty minutes. | About twenty thirty came.
        It costs nineteen ninety-nine. | Twenty twenty vision. | The nineteen eighties. | It is fifty-fifty.
        The twenty first time. | The one hundred and first time. | A thirty second film. | Twenty five-year plans.
        Two to three hundred came. | Twenty or thirty thousand came. | Five and twenty years.
        Between one hundred and fifty thousand. | Two thousand, three hundred came. | Five dollars fifty.
        At one point two men left. | Up point five percent. | In 2016 dollars. | Two and a half years.
    """,
    "de": """
        Er kommt um acht. | Die Frau, die die Post bringt. | Ich weiß, dass das das Ende ist. | Ein Mann und eine Frau.
        Mehrere hundert Euro. | Zwischen zwei und zwanzig. | Zwei Euro fünfzig. | Die Elf gewann. | Eine Million Gründe.
    """,
    "es": "Es bueno, ¿eh? | Un hombre y una mujer. | El once inicial. | Mil gracias. | Entre treinta y cinco.",
    "fr": """
        Nous nous levons. | Vous vous trompez. | En en parlant.
        Un livre neuf. | Des habits neufs. | Un dollar fort.
    """,
    "pt": "Um homem tem um cão.",
    "zh": "嗯，我我有二十个。",
    "sw": "Um the the twenty.",
    None: "Um the the twenty.",
}
CHANGES = [(code, *line.strip().split(" | ")) for code, text in CHANGED.items() for line in text.strip().splitlines()]
KEEPS = [(code, it.strip()) for code, text in KEPT.items() for it in text.strip().replace("\n", "|").split("|")]
_WORDS = """uh Um, uh. you know know, I mean, the The the, we we're w- th in is it and a half to that very, one two five
    twenty thirty hundred thousand million point oh percent dollars cents 4.6 2016 cat cat. "So end." ? -"""
SPEECH = st.lists(st.sampled_from(_WORDS.split()), max_size=14).map(" ".join).map(timed)


def streamed(words, language):
    shown, waiting = [], []
    for word in words:
        waiting.append(word)
        ready = len(waiting) - unsettled(waiting, language, shown)
        shown += tidied(waiting[:ready], language, shown)
        del waiting[:ready]
    return shown + tidied(waiting, language, shown)


@pytest.mark.parametrize(("language", "said", "written"), CHANGES)
def test_speech_is_made_fit_to_read(language, said, written):
    words = tidied(timed(said), language)
    assert text_of(words) == written
    assert tidied(words, language) == words


@pytest.mark.parametrize(("language", "said"), KEEPS)
def test_what_may_carry_meaning_stays(language, said):
    words = timed(said)
    assert [*map(id, tidied(words, language))] == [*map(id, words)]


def test_joined_words_span_what_was_said_with_its_lowest_probability():
    words = timed("Um, up four point six percent to seven point seven billion dollars")
    words[3] = replace(words[3], probability=0.25)
    result = tidied(words, "en")
    assert spans(result) == [(" Up", 1, 2), (" 4.6%", 2, 6), (" to", 6, 7), (" $7.7", 7, 10), (" billion", 10, 12)]
    assert [word.probability for word in result] == [1, 0.25, 1, 1, 1]


def test_a_file_keeps_the_last_copy_of_a_stutter_and_a_stream_the_first():
    words = timed("the the end")
    assert spans(tidied(words, "en")) == [(" the", 1, 2), (" end", 2, 3)]
    assert spans(streamed(words, "en")) == [(" the", 0, 1), (" end", 2, 3)]


@pytest.mark.parametrize(
    ("said", "count"),
    [
        ("we went to the", 0),
        ("we thank you", 0),
        ("it rose four percent", 0),
        ("we had twenty.", 0),
        ("we had twenty", 1),
        ("it rose four point", 2),
        ("it was late, you", 1),
        ("it was, uh,", 2),
        ("we are going to we are", 2),
    ],
)
def test_a_stream_holds_back_only_what_may_change(said, count):
    assert unsettled(timed(said), "en") == count


def test_a_stream_does_not_wait_after_an_article_so_its_number_stays_words():
    assert text_of(streamed(timed("a hundred and five of twenty"), "en")) == "a hundred and five of 20"


@pytest.mark.parametrize(
    ("language", "said"), [case[:2] for case in CHANGES if not re.search("a million|a hundred|ein Prozent", case[1])]
)
def test_a_stream_writes_the_numbers_that_a_file_does(language, said):
    live, whole = (each(timed(said), language) for each in (streamed, tidied))
    figures = [[word.word for word in words if any(map(str.isdigit, word.word))] for words in (live, whole)]
    assert figures[0] == figures[1]


@pytest.mark.parametrize(("language", "said"), KEEPS)
def test_a_stream_keeps_what_a_file_keeps(language, said):
    assert text_of(streamed(timed(said), language)) == said


@seed(0)
@settings(max_examples=400, deadline=None, database=None)
@given(SPEECH)
def test_tidying_twice_is_tidying_once(words):
    once = tidied(words, "en")
    assert tidied(once, "en") == once


@seed(0)
@settings(max_examples=200, deadline=None, database=None)
@given(SPEECH, st.sampled_from([tidied, streamed]))
def test_times_stay_true_and_content_words_stay(words, tidy):
    result = tidy(words, "en")
    assert {word.start for word in result} <= {word.start for word in words}
    assert {word.end for word in result} <= {word.end for word in words}
    assert all(word.end <= following.start for word, following in pairwise(result))
    assert all(text_of(result).lower().count(it) == text_of(words).count(it) for it in ("cat", "very"))


@pytest.mark.parametrize(
    "phrase", ["uh", "the", "in the", "one", "a hundred and", "you know,", "por ciento", "I mean, uh"]
)
def test_a_long_loop_takes_no_long_time(phrase):
    words, began = timed(f"{phrase} " * 3000 + "end"), time.process_time()
    assert text_of(tidied(words, "es" if "por" in phrase else "en")).endswith("end")
    assert time.process_time() - began < 3
