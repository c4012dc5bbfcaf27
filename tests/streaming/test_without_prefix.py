"""Streams of a scripted model that takes no prefix, and fails as a transducer does on speech that is cut off."""

from zlib import crc32

import numpy as np
import pytest
import torch

from asr.backends.cpu.backend import CpuBackend
from asr.families.base.model import Capabilities, SpeechModel
from asr.families.model_set import ModelSet
from asr.families.parakeet.checks import CHECKS
from asr.judge.verdict import Retry, Way
from asr.model.memory import Memory
from asr.recognizer import Recognizer
from asr.text.tokenizer import Tokenizer
from tests.support import assert_well_timed, at_frames, sample_audio

FRAME, SPACING = 1280, 5120  # samples: of an encoder frame, and from one word to the next
AUDIO = np.concatenate([sample_audio()[3000:24_000]] * 8)  # speech without a pause
AUDIO = AUDIO + np.random.default_rng(0).normal(0, 1e-3, len(AUDIO)).astype(np.float32)  # no two stretches are alike
WORDS = range(1, len(AUDIO) // SPACING)


class Numbers(Tokenizer):
    start = stop = 0
    suppressed, language = (), "en"

    def encode(self, text, begins_word=True):
        return [0]

    def piece(self, token):
        return f" {crc32(bytes([token])):x}".encode()

    def prompt(self, language, task, context):
        return []

    def normalise(self, text, language):
        return text


class Scripted(SpeechModel):
    """Word n is said at n times `SPACING`. At each step, `fault` may change the words and their frames."""

    capabilities, checks = Capabilities(), CHECKS
    beam_size, max_seconds, frame_seconds, tokenizer = 1, 30.0, FRAME / 16000, Numbers()

    def __init__(self, fault):
        self.fault, self.backend, self.steps = fault, CpuBackend(), 0

    def encode_samples(self, samples, lengths, full_window):
        count = int(lengths) // FRAME
        return Memory(torch.zeros(1, count, 1), torch.zeros(1, count), lengths // FRAME)

    def search(self, encoded, prompts, options):
        self.steps += 1
        first, count = round(encoded.windows[0].start * 16000), int(encoded.memory.frames)
        heard = [(word, frame) for word in WORDS if 0 <= (frame := (word * SPACING - first) // FRAME) < count]
        said = [(word, 0.0, min(max(frame, 0), count - 1)) for word, frame in self.fault(self.steps, heard)]
        return [at_frames(self, said)]

    force_align = None


FAULTS = {
    "times that wander": lambda step, heard: [(word, frame + 2 * (-1) ** step) for word, frame in heard],
    "empty steps": lambda step, heard: [] if step in (5, 8, 9, 10, 11) else heard,
    "an empty start": lambda step, heard: [] if step <= 11 else heard,
}


@pytest.mark.parametrize("fault", FAULTS)
def test_each_word_is_committed_once(fault):
    model = Scripted(FAULTS[fault])
    stream = Recognizer(ModelSet(model)).stream(realtime=False)
    for first in range(0, len(AUDIO), 1600):
        stream.feed(AUDIO[first : first + 1600])
    assert model.steps > 11 and len(stream.finish().words) < 5
    assert stream.transcript.text.split() == [model.tokenizer.piece(word).decode().strip() for word in WORDS]
    assert_well_timed(stream.transcript)


def streamed(model, audio):
    stream = Recognizer(ModelSet(model)).stream(realtime=False)
    for first in range(0, len(audio), 1600):
        stream.feed(audio[first : first + 1600])
    stream.finish()
    return [word for segment in stream.transcript.segments for word in segment.words]


def test_a_word_that_is_really_said_many_times_is_no_failure():
    class Repeating(Numbers):
        def piece(self, token):
            return b" again" if token < 22 else super().piece(token)

    model = Scripted(lambda _, heard: heard)
    model.tokenizer = Repeating()
    assert len(streamed(model, AUDIO[: 26 * SPACING + 2600])) == 26


def test_words_that_only_a_trimmed_buffer_gives_keep_their_times():
    pause = np.random.default_rng(0).normal(0, 1e-4, 16_000).astype(np.float32)
    places = [*range(2560, 40_000, SPACING), *range(60_500, 78_000, SPACING)]

    class DeafAfterPause(Scripted):
        def search(self, encoded, prompts, options):
            (window,), count = encoded.windows, int(encoded.memory.frames)
            frames = [(place - round(window.start * 16000)) // FRAME for place in places]
            said = [(word, -0.1, frame) for word, frame in enumerate(frames, 1) if 0 <= frame < count]
            return [at_frames(self, [] if window.start < 2 and window.start + window.seconds > 3.8 else said)]

    words = streamed(DeafAfterPause(None), np.concatenate([AUDIO[:42_000], pause, AUDIO[:21_000]]))
    middles = [(word.start + word.end) / 2 for word in words]
    assert middles[8:] == pytest.approx([place / 16000 for place in places[8:]], abs=0.3)


def test_a_short_utterance_that_fails_at_its_pause_gets_a_last_step():
    model = Scripted(lambda step, heard: heard[:3] if step > 3 else [])
    assert len(streamed(model, np.pad(AUDIO[:21_000], (0, 48_000)))) == 3


def test_text_that_a_check_would_retry_is_still_committed_live():
    def doubtful(decoded):
        yield Retry([decoded.window], Way("again"))

    model = Scripted(lambda _, heard: heard)
    model.checks, stream = {"doubtful": doubtful}, Recognizer(ModelSet(model)).stream(realtime=False)
    live = [word for first in range(0, len(AUDIO), 1600) for word in stream.feed(AUDIO[first : first + 1600]).words]
    assert len(live) > 25 and len(live + stream.finish().words) == len(WORDS)


def test_speech_that_never_gets_words_is_reported_although_later_words_come():
    stream = Recognizer(ModelSet(Scripted(lambda _, heard: [it for it in heard if not 8 < it[0] < 18]))).stream()
    for first in range(0, len(AUDIO), 1600):
        stream.feed(AUDIO[first : first + 1600])
    (gap,) = stream.transcript.gaps
    assert (gap.start, gap.end, gap.reason) == (pytest.approx(3, abs=0.4), pytest.approx(5.4, abs=0.4), "no words")
