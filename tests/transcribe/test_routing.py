"""Scripted models in the roles of `auto`. What is "spoken" in a window is told by its loudness."""

import json
import math
from dataclasses import dataclass, field
from functools import cache

import numpy as np
import pytest
import torch

from asr import AsrError, Recognizer
from asr.backends.base import BatchLimits
from asr.backends.cpu.backend import CpuBackend
from asr.families import model_set
from asr.families.base.model import Capabilities, SpeechModel
from asr.families.parakeet.scripts import SCRIPTS
from asr.judge.decoded import Decoded, LanguageGuess
from asr.judge.language import doubtful_stretch
from asr.model.memory import Memory
from asr.text.languages import LANGUAGE_NAMES
from asr.text.tokenizer import Tokenizer
from tests.support import at_frames, sample_audio

ENGLISH, GERMAN = "We will meet at the old station tonight.", "Wir treffen uns heute Abend am alten Bahnhof."
SWAHILI = "Tutakutana kwenye kituo cha zamani usiku huu."
TRUTH = {"en": ENGLISH, "de": GERMAN, "sw": SWAHILI}


@dataclass
class Case:
    """What each model makes of one kind of speech."""

    text: str  # the main model's
    probability: float
    light: dict
    large: dict = field(default_factory=dict)


CASES = {
    "english": Case(ENGLISH, 0.99, {"en": 0.98, "de": 0.02}),
    "german": Case(GERMAN, 0.99, {"de": 0.98, "en": 0.02}),
    "swahili": Case("To talk to Anna when you key toe.", 0.4, {"sw": 0.99, "en": 0.01}, {"sw": 1.0}),
    "accent": Case(ENGLISH, 0.99, {"sw": 0.9, "en": 0.1}),
    "cyrillic": Case("Уи уил мит эт зе олд стейшн.", 0.7, {"en": 0.9, "ru": 0.1}),
    "bad line": Case("We are driving on the old barn of.", 0.5, {"en": 0.4, "de": 0.2, "sw": 0.4}, {"de": 1.0}),
    "missed": Case("", 1.0, {"en": 1.0}, {"en": 1.0}),
    "mumbled": Case(ENGLISH, 0.3, {"en": 1.0}),
}


class Vocabulary(Tokenizer):
    """It learns each word that it meets. A prompt is a language."""

    start = stop = -1
    suppressed, known = (), []

    def __init__(self, codes, scripts):
        self.languages, self.scripts = dict.fromkeys(codes, 0), scripts

    def encode(self, text, begins_word=True):
        self.known.extend(text.split())
        return [self.known.index(word) for word in text.split()]

    def piece(self, token):
        return f" {self.known[token]}".encode()

    def prompt(self, language, task, context):
        return [language]

    def normalise(self, text, language):
        return text


class Scripted(SpeechModel):
    beam_size, max_seconds, frame_seconds, force_align = 1, 30.0, 0.08, None

    def __init__(self, name, backend):
        self.name, self.backend, self.is_main, self.windows = name, backend, name == "parakeet", 0
        self.tokenizer = Vocabulary(SCRIPTS, SCRIPTS) if self.is_main else Vocabulary(LANGUAGE_NAMES, {})
        self.capabilities = Capabilities(*[not self.is_main] * 4)

    def encode_samples(self, samples, lengths, full_window):
        self.windows += 1
        return Memory(torch.zeros(1, 1, 1), torch.zeros(1, 1), lengths // 1280)

    def detect_language(self, encoded, find_changes):
        if self.is_main:
            return super().detect_language(encoded, find_changes)
        cases = map(case_of, encoded.windows)
        return [LanguageGuess(0.05, each.light if self.name == "base" else each.large or each.light) for each in cases]

    def search(self, encoded, prompts, options):
        found = []
        for window, (language, *_) in zip(encoded.windows, prompts, strict=True):
            case = case_of(window)
            tokens = self.tokenizer.encode(case.text if self.is_main else TRUTH[language])
            score, step = math.log(case.probability if self.is_main else 0.95), window.seconds / 0.08 / 9
            found.append(at_frames(self, [(it, score, int(step * (n + 1))) for n, it in enumerate(tokens)]))
        return found


def case_of(window):
    return [*CASES.values()][round(window.samples.max() * 10) - 2]


@cache
def speech(*kinds):
    """The sample's first sentence for each, as a window of its own."""
    sentence = (4 * sample_audio()[:56_000] / sample_audio().max()).clip(-1, 1)
    return np.concatenate([np.pad(sentence * ([*CASES].index(kind) + 2) / 10, (0, 80_000)) for kind in kinds])


class Machine(model_set.Loader):
    def __init__(self):
        self.backend, self.loaded, self.here, self.is_online = CpuBackend(), {}, set(), True

    def locate(self, name):
        if not (self.is_online or name in self.here):
            raise AsrError(f"model {name}: is not on this machine")
        self.here.add(name)

    def load(self, name):
        self.locate(name)
        return self.loaded.setdefault(name, Scripted(name, self.backend))

    def heard(self, *kinds, model="auto", **options):
        self.transcript = Recognizer(self.models(model)).transcribe(speech(*kinds), 16000, **options)
        return [(each.model, each.language, each.text.strip()) for each in self.transcript.segments]


@pytest.fixture
def machine(monkeypatch):
    machine = Machine()
    monkeypatch.setattr(model_set, "locate", machine.locate)
    monkeypatch.setattr(model_set, "is_here", machine.here.__contains__)
    return machine


@pytest.mark.parametrize(
    ("kind", "options", "expected", "downloads"),
    [
        ("english", {}, ("parakeet", "en", ENGLISH), "base parakeet"),
        ("german", {}, ("parakeet", "de", GERMAN), "base parakeet"),
        ("swahili", {}, ("turbo", "sw", SWAHILI), "base turbo"),
        ("accent", {}, ("parakeet", "en", ENGLISH), "base parakeet"),
        ("cyrillic", {}, ("turbo", "en", ENGLISH), "base parakeet turbo"),
        ("bad line", {}, ("turbo", "de", GERMAN), "base parakeet turbo"),
        ("missed", {}, ("turbo", "en", ENGLISH), "base parakeet turbo"),
        ("english", {"language": "en"}, ("parakeet", "en", ENGLISH), "parakeet"),
        ("swahili", {"language": "sw"}, ("turbo", "sw", SWAHILI), "turbo"),
        ("german", {"task": "translate", "language": "de"}, ("small", "de", GERMAN), "small"),
        ("english", {"initial_prompt": "Hello."}, ("turbo", "en", ENGLISH), "turbo"),
        ("english", {"languages": ["en", "sw"]}, ("parakeet", "en", ENGLISH), "base parakeet"),
        ("swahili", {"language": "en"}, ("turbo", "en", ENGLISH), "base parakeet turbo"),
        ("english", {"model": "parakeet"}, ("parakeet", "en", ENGLISH), "parakeet"),
        ("swahili", {"model": "parakeet"}, ("turbo", "sw", SWAHILI), "base parakeet turbo"),
        ("bad line", {"model": "parakeet", "language": "de"}, ("turbo", "de", GERMAN), "base parakeet turbo"),
    ],
)
def test_each_kind_of_speech_gets_its_model_and_nothing_else_is_downloaded(machine, kind, options, expected, downloads):
    assert machine.heard(kind, **options) == [expected]
    assert sorted(machine.here) == downloads.split() and not machine.transcript.warnings


@pytest.mark.parametrize("windows", [1, 56])
def test_the_model_follows_the_language_whatever_the_batches(machine, windows):
    machine.backend.batch_limits = lambda *_: BatchLimits(480.0, windows)
    found = machine.heard("swahili", "english", "swahili", "german", "english")
    models = [("turbo", "sw"), ("parakeet", "en"), ("turbo", "sw"), ("parakeet", "de"), ("parakeet", "en")]
    assert found == [(model, code, TRUTH[code]) for model, code in models]


def test_a_long_recording_is_identified_once(machine):
    assert len(machine.heard(*["german"] * 5)) == 5 and machine.loaded["base"].windows == 1


def test_offline_the_best_model_that_is_here_is_used_and_named(machine, caplog, monkeypatch):
    monkeypatch.setattr(model_set.logger, "propagate", True)
    machine.is_online = False
    with pytest.raises(AsrError, match="base: is not on this machine"):
        machine.heard("english")
    assert not caplog.messages
    machine.here.update(["tiny", "small"])
    assert machine.heard("english") == [("small", "en", ENGLISH)]
    assert "model parakeet: is not on this machine; until then, small is used in its place" in caplog.messages


@pytest.mark.parametrize(
    ("kind", "reason"), [("cyrillic", "wrong language"), ("missed", "no words"), ("mumbled", "unsure")]
)
def test_what_no_other_model_can_mend_is_reported_with_its_times(machine, tmp_path, kind, reason):
    machine.is_online = False
    machine.here.add("parakeet")
    machine.heard("english", kind, language="en")
    (gap,) = machine.transcript.gaps
    assert (gap.start, gap.end, gap.reason) == (pytest.approx(8.6, abs=0.3), pytest.approx(11.9, abs=0.3), reason)
    machine.transcript.write(tmp_path / "a.json")
    saved = json.loads((tmp_path / "a.json").read_text())
    assert saved["gaps"] == [vars(gap)] and saved["warnings"] == [f"samples: {gap}"]
    assert saved["segments"][0]["model"] == "parakeet"


@pytest.mark.parametrize(
    ("kind", "options", "keeps_up", "model", "text"),
    [
        ("english", {}, True, "parakeet", ENGLISH),
        ("english", {}, False, "base", ENGLISH),
        ("english", {"realtime": False}, False, "parakeet", ENGLISH),
        ("english", {"initial_prompt": "Hello."}, True, "base", ENGLISH),
        ("cyrillic", {"language": "en"}, True, "parakeet", ENGLISH),
        ("swahili", {"language": "sw"}, True, "base", SWAHILI),
        ("swahili", {}, True, "base", SWAHILI),
    ],
)
def test_a_stream_has_the_main_model_if_it_can_and_else_the_light_one(machine, kind, options, keeps_up, model, text):
    machine.keeps_up = keeps_up
    stream = Recognizer(machine.models("auto")).stream(**options)
    stream.feed(speech(kind)[:56_000])
    stream.finish()
    assert (stream.transcript.text, stream.transcript.segments[0].model) == (text, model)
    assert machine.here == {"base", model} or (kind, options) == ("swahili", {})


@pytest.mark.parametrize(("seconds", "keeps_up"), [(0.1, True), (0.5, False)])
def test_a_slow_processor_is_named_once(monkeypatch, seconds, keeps_up):
    loader = model_set.Loader(CpuBackend(), "fp32")
    assert 0 < model_set.seconds_for_each_weight(loader._kernels, loader.backend.device, 2) < 1e-6
    monkeypatch.setattr(model_set, "seconds_for_each_weight", lambda *_: seconds / 6e8)
    lines = []
    monkeypatch.setattr(model_set.logger, "warning", lambda _, line: lines.append(line))
    assert loader.keeps_up == loader.keeps_up == keeps_up and lines == [model_set.TOO_SLOW] * (not keeps_up)


def test_the_most_doubtful_words_are_found_amid_confident_ones():
    model, chances = Scripted("parakeet", None), [0.99, 0.5, 0.99, 0.99, 0.99, 0.99, 0.3, 0.6, 0.4, 0.3, 0.99]

    def stretch(count):
        said = [(model.tokenizer.encode("a")[0], math.log(it), 10 * n + 5) for n, it in enumerate(chances[:count])]
        return doubtful_stretch(Decoded(None, at_frames(model, said), model.tokenizer))

    assert stretch(11) == pytest.approx((4.84, 8.04)) and len(set(stretch(6))) == 1
