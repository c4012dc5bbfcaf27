from itertools import product

from asr.transcribe.alternatives import WindowAlternatives, best_alternatives
from asr.transcript import Alternative


def test_the_best_transcripts_are_the_best_of_every_choice_for_every_window():
    choices = [{" a": -1, " a b": -1.5, " e": -4}, {" b c": -0.25, " c": -0.5}, {" d": -2, " t": -2.125}]
    windows = [WindowAlternatives(i, [Alternative(*each) for each in one.items()]) for i, one in enumerate(choices)]
    every = {}
    for score, text in sorted(
        (sum(s for _, s in path), "".join(t for t, _ in path)) for path in product(*(one.items() for one in choices))
    ):
        every[text.strip()] = score  # "a b c" is spelled in two ways, and keeps the better
    expected = sorted(every.items(), key=lambda each: -each[1])[:6]
    assert [(each.text, each.score) for each in best_alternatives(windows[::-1], 6)] == expected
