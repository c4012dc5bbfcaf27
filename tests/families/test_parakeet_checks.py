"""A scripted model that fails as Parakeet does, on the sample's real speech."""

import math
from zlib import crc32

import numpy as np
import pytest
import torch

from asr.audio.windows import Window
from asr.backends.cpu.backend import CpuBackend
from asr.families.base.model import Capabilities, SpeechModel
from asr.families.model_set import ModelSet
from asr.families.parakeet.checks import CHECKS
from asr.judge.decoded import Decoded
from asr.model.memory import Memory
from asr.recognizer import Recognizer
from asr.text.tokenizer import Tokenizer
from asr.transcribe.decode import Attempt
from asr.transcribe.language import LanguageTracker
from asr.transcribe.options import Options
from asr.transcribe.retry import decode_until_trusted
from asr.transcribe.routing import Router
from tests.support import at_frames, sample_audio

FRAME = 1280
STEMS = ["word", "Wort", "more"]


class Words(Tokenizer):
    start = stop = 3
    suppressed = ()

    def encode(self, text, begins_word=True):
        return [STEMS.index(word[:4]) for word in text.split() if word[:4] in STEMS]

    def piece(self, token):
        return f" {STEMS[token % 3]}{crc32(str(token).encode())}".encode()  # or the text would be taken for a loop

    def prompt(self, language, task, context):
        return []

    def normalise(self, text, language):
        return text


class Swayed(SpeechModel):
    """Writes, on every fourth loud frame, the one token that `choose` gives for all that its encoder heard."""

    capabilities, checks = Capabilities(), CHECKS
    beam_size, max_seconds, frame_seconds, tokenizer = 1, 30.0, 0.08, Words()

    def __init__(self, choose, tail=()):
        self.choose, self.tail, self.backend, self.encodings = choose, tail, CpuBackend(), 0

    def encode_samples(self, samples, lengths, full_window):
        self.encodings += 1
        is_loud = samples[0].unfold(0, FRAME, FRAME).std(1) > 0.02
        tokens = torch.where(is_loud, self.choose(is_loud), -1)[None, :, None].float()
        return Memory(tokens, torch.zeros(tokens.shape[:2]), lengths // FRAME)

    def search(self, encoded, prompts, options):
        found = []
        for tokens, count in zip(encoded.memory.output[..., 0].long().tolist(), encoded.memory.frames, strict=True):
            said = [(token + 3 * at, 0.0, at) for at, token in enumerate(tokens[:count]) if token >= 0][::4]
            tail = [(2 + 3 * n, math.log(chance), int(count) - 1) for n, chance in enumerate(self.tail)]
            found.append(at_frames(self, said + tail))
        return found

    force_align = None


def stems(transcript):
    return {word[:4] for word in transcript.text.split()}


def test_speech_that_is_lost_after_silence_is_decoded_again_and_keeps_its_time():
    model = Swayed(lambda is_loud: 0 if is_loud[:6].any() else -1)
    transcript = Recognizer(ModelSet(model)).transcribe(np.pad(sample_audio()[:20_000], 16_000), 16000)
    assert stems(transcript) == {"word"} and 0.9 < transcript.segments[0].start < 1.4


def test_a_window_that_stays_empty_is_given_up():
    model = Swayed(lambda _: -1)
    assert Recognizer(ModelSet(model)).transcribe(np.pad(sample_audio()[:20_000], 16_000), 16000).text == ""
    assert model.encodings == 2


def test_speech_that_got_no_words_is_reported():
    transcript = Recognizer(ModelSet(Swayed(lambda _: -1))).transcribe(sample_audio(), 16000)
    assert transcript.warnings == ["samples: the speech from 0:00 to 0:08 got no words"]
    assert [(round(gap.start), round(gap.end), gap.reason) for gap in transcript.gaps] == [(0, 8, "no words")]


def test_a_word_that_is_written_again_and_again_at_one_frame_is_cut():
    model = Swayed(None)
    said = [(0, 0.0, 2), (1, 0.0, 6), *[(1, 0.0, 9)] * 5, (1, 0.0, 12), (2, 0.0, 20), (2, 0.0, 20)]
    (verdict,) = CHECKS["stuck"](Decoded(Window.empty(), at_frames(model, said), model.tokenizer))
    assert [word.text[1:5] for word in verdict.decoded.words] == ["word", "Wort", "Wort", "more"]


@pytest.mark.parametrize(("tail", "kept"), [((0.1, 0.2, 0.9, 0.2), 0), ((0.8, 0.9), 2)])
def test_unlikely_words_after_the_speech_are_cut_and_likely_ones_stay(tail, kept):
    model = Swayed(lambda _: 0, tail)
    text = Recognizer(ModelSet(model)).transcribe(np.pad(sample_audio()[:20_000], (0, 8000)), 16000).text
    assert text.count("more") == kept and "word" in text


@pytest.mark.parametrize(("peak", "is_kept"), [(0.45, False), (0.995, True)])
def test_a_model_that_cannot_say_no_speech_leaves_that_to_the_vad(peak, is_kept):
    model, speech = Swayed(lambda _: 0), np.where(np.arange(31) == 15, peak, 0.1).astype(np.float32)
    attempt = Attempt(Window(0.0, sample_audio()[: 31 * 512], speech), LanguageTracker(), model)
    (outcome,) = decode_until_trusted([attempt], Router(ModelSet(model), Options()))
    assert [each.no_speech for _, each in outcome.accepted if each.words] == pytest.approx([1 - peak] * is_kept)
