import json
import subprocess
import sys
from contextlib import nullcontext
from types import SimpleNamespace

import miniaudio
import numpy as np
import pytest
import soundfile
import soxr

import asr
from asr.audio.recording import Recording
from asr.families.base.model import Capabilities
from asr.families.model_set import ModelSet
from asr.streaming import stream as streaming
from asr.text.error_rates import count_errors
from asr.text.normalise import fold
from asr.transcribe.decode import WindowDecoder
from tests.streaming.test_without_prefix import AUDIO, Scripted
from tests.support import SAMPLE, SAMPLE_TEXT, assert_well_timed, sample_audio, word_errors, words_of


def fed(stream, audio, size, rate=16000):
    return [stream.feed(audio[first : first + size], rate) for first in range(0, len(audio), size)]


@pytest.fixture
def steps(monkeypatch):
    """The length of the audio that each step decodes."""
    lengths, decode = [], WindowDecoder.decode
    monkeypatch.setattr(
        WindowDecoder, "decode", lambda own, it, _: lengths.append(it[0].window.seconds) or decode(own, it)
    )
    return lengths


def test_words_are_committed_soon_and_never_change(tiny, steps):
    stream = tiny.stream(realtime=False)
    updates = [*fed(stream, sample_audio(), 1600), stream.finish()]
    committed = [(word, (index + 1) / 10) for index, update in enumerate(updates) for word in update.words]
    assert [word for word, _ in committed] == words_of(stream.transcript) and stream.transcript.language == "en"
    assert word_errors(SAMPLE_TEXT, stream.transcript.text) <= 2 and any(update.tentative for update in updates)
    assert np.median([at - word.end for word, at in committed]) < 1.2
    assert_well_timed(stream.transcript)


@pytest.mark.parametrize(("size", "rate"), [(10**7, 16000), (66_151, 44100)])
def test_chunks_may_have_any_size_and_rate(tiny, size, rate):
    stream, audio = tiny.stream(language="en", realtime=False), soxr.resample(np.tile(sample_audio(), 2), 16000, rate)
    stream.feed(audio[:0], rate)
    fed(stream, np.stack([audio / 200] * 2, axis=1), size, rate)
    stream.finish()
    assert word_errors(f"{SAMPLE_TEXT} {SAMPLE_TEXT}", stream.transcript.text) <= 3
    assert stream.transcript.duration == pytest.approx(len(audio) / rate)


def test_silence_is_never_decoded_or_kept_and_finish_gives_the_last_word(tiny, steps):
    stream = tiny.stream(language="en", realtime=False)
    assert not any(update.words or update.tentative for update in fed(stream, np.zeros(16000 * 60), 8000))
    assert not steps and stream._decoder._buffer.seconds < 1
    fed(stream, sample_audio()[:54000], 8000)
    last = stream.finish().words[-1]
    assert "late" in last.word and last.end == pytest.approx(63.4, abs=0.2) and not stream.finish().words
    with pytest.raises(asr.AsrError, match="finished"):
        stream.feed(np.zeros(9))


def test_a_slow_machine_takes_larger_steps_says_so_and_loses_nothing(tiny, steps, monkeypatch):
    monkeypatch.setattr(streaming, "time", SimpleNamespace(monotonic=lambda: 2.0 * len(steps)))
    stream = tiny.stream(language="en")
    updates = [*fed(stream, sample_audio(), 1600), stream.finish()]
    assert any(update.is_behind for update in updates) and len(steps) <= 7
    assert word_errors(SAMPLE_TEXT, stream.transcript.text) <= 2


def test_a_refused_chunk_leaves_the_stream_usable(tiny):
    stream = tiny.stream(language="en")
    with pytest.raises(asr.AsrError, match="NaN"):
        stream.feed(np.full(800, np.nan))
    stream.feed(sample_audio()[:21000])
    stream.finish()
    assert word_errors("the morning train", stream.transcript.text) <= 1


def test_an_utterance_ends_once_at_its_pause_and_pcm_may_be_cut_anywhere(tiny):
    silence, audio = np.zeros(32_000), sample_audio()
    pcm = (np.concatenate([audio[:57_000], silence, audio[57_000:], silence]) * 2**15).astype("<i2").tobytes()
    stream, text, utterances = tiny.stream(language="en", realtime=False), "", []
    for update in [*fed(stream, pcm, 3201), stream.finish()]:
        text += "".join(word.word for word in update.words)
        if update.ends_utterance:
            assert not update.tentative
            utterances.append(text)
    assert len(utterances) == 2 and "late" in utterances[0].split()[-1] and word_errors(SAMPLE_TEXT, utterances[1]) <= 2
    assert stream.transcript.duration == len(pcm) / 32_000


def test_flush_commits_now_and_the_stream_goes_on(tiny):
    stream, audio = tiny.stream(language="en", realtime=False), soxr.resample(sample_audio(), 16000, 44100)
    assert not stream.flush().ends_utterance
    fed(stream, audio[:96_000], 4410, 44100)
    flushed = stream.flush()
    assert "station" in flushed.words[-1].word and flushed.ends_utterance and not flushed.tentative
    assert stream.flush() == streaming.Update([], "", False, False)
    fed(stream, audio[96_000:], 4410, 44100)
    assert stream.finish().ends_utterance and word_errors(SAMPLE_TEXT, stream.transcript.text) <= 2
    assert words_of(stream.transcript)[-1].end == pytest.approx(8.3, abs=0.1)
    assert_well_timed(stream.transcript)


def test_with_no_argument_it_listens_to_the_microphone_until_that_stops(command, monkeypatch):
    class Device(nullcontext):
        def __init__(self, kind, channels, rate, *_, backends):
            super().__init__()
            assert (kind.name, channels) == ("FLOAT32", 1) and miniaudio.Backend.NULL not in backends
            self.samples = soxr.resample(sample_audio()[:57_000], 16000, rate)

        def start(self, receiver):
            for block in np.array_split(self.samples, 70):
                receiver.send(bytearray(block.tobytes()))

    def missing(*_, **__):
        raise miniaudio.MiniaudioError("failed to init device")

    monkeypatch.setattr("asr.audio.microphone._DEAD_SECONDS", 0.01)
    monkeypatch.setattr(miniaudio, "CaptureDevice", Device)
    status, printed, lines = command("live", "--model", "tiny", "--language", "en")
    assert (
        "seven minutes late" in printed.replace("7", "seven") and status == 1 and "microphone has stopped" in lines[-1]
    )
    monkeypatch.setattr(miniaudio, "CaptureDevice", missing)
    status, printed, (line,) = command("live", "--model", "tiny")
    assert (status, printed) == (1, "") and "no microphone" in line


def test_a_file_is_printed_as_text_and_never_counts_as_behind(command):
    status, printed, lines = command("live", SAMPLE, "--model", "tiny", "--language", "en")
    assert (status, lines) == (0, []) and word_errors(SAMPLE_TEXT, printed) <= 2 and printed.endswith("\n")


@pytest.mark.slow
@pytest.mark.parametrize("flags", [[], ["--raw-rate", "16000"]])
def test_a_pipe_gives_words_before_it_closes(flags, tmp_path):
    soundfile.write(tmp_path / "a.wav", sample_audio(), 16000)
    sound = (tmp_path / "a.wav").read_bytes()[44 * bool(flags) :]
    live = [sys.executable, "-m", "asr", "live", "-", "--jsonl", "--model", "tiny", "--language", "en", *flags]
    with subprocess.Popen(live, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdin.write(sound[:96_001])
        process.stdin.flush()
        first = json.loads(process.stdout.readline())
        process.stdin.write(sound[96_001:])
        process.stdin.close()
        rows = [first, *map(json.loads, process.stdout)]
    assert process.returncode == 0 and first["end"] <= first["committed_at"] <= 3
    assert word_errors(SAMPLE_TEXT, "".join(row["word"] for row in rows)) <= 2


@pytest.mark.slow
def test_streams_share_a_model_and_each_has_its_own_hotwords(tiny, real_data):
    audio = Recording(real_data / "librispeech/dev-clean/1673/143396/1673-143396-0000.flac").read()
    plain, hinted = tiny.stream(realtime=False), tiny.stream(realtime=False, hotwords=["Mozaic"])
    for first in range(0, len(audio), 4000):
        for stream in (plain, hinted):
            stream.feed(audio[first : first + 4000])
    texts = [(stream.finish(), stream.transcript.text.lower())[1] for stream in (plain, hinted)]
    assert "mozaic" not in texts[0] and "mozaic" in texts[1]


@pytest.mark.slow
def test_another_language_is_detected_and_written(tiny, real_data):
    clip = real_data / "fleurs/fleurs-es-001.ogg"
    stream = tiny.stream(realtime=False)
    fed(stream, Recording(clip).read(), 4000)
    stream.finish()
    errors = count_errors(fold(clip.with_suffix(".txt").read_text()), fold(stream.transcript.text))
    assert stream.transcript.language == "es" and errors.wer < 0.4


@pytest.mark.parametrize(("backlog", "least", "most"), [(0.0, 10, 12.5), (1.01, 5, 7)])
def test_the_buffer_is_long_only_while_decoding_keeps_up(steps, monkeypatch, backlog, least, most):
    monkeypatch.setattr("tests.streaming.test_without_prefix.WORDS", range(1, 65))

    class Continuing(Scripted):
        capabilities, checks = Capabilities(continues_prefix=True), {}

        def search(self, encoded, prompts, options):
            self.fault = lambda _, heard: [each for each in heard if each[0] > max(prompts[0], default=0)]
            return super().search(encoded, prompts, options)

    stream = asr.Recognizer(ModelSet(Continuing(None))).stream(realtime=False)
    stream._decoder.backlog = backlog  # without `realtime` it stays as it is
    fed(stream, np.tile(AUDIO, 2), 1600)
    assert least < max(steps) < most
