"""Recordings that a decoder by itself reads only in part, or from the wrong track."""

import io

import av
import numpy as np
import pytest
import soundfile

from asr.audio.recording import Recording
from asr.errors import AsrError


@pytest.mark.parametrize(
    ("name", "track", "words", "warning"),
    [
        ("two-streams-chained.ogg", None, ["reply", "shoulders"], ""),
        ("clock-restarts.ts", None, ["reply", "shoulders"], "clock"),
        ("header-says-2s.wav", None, ["reply", "shoulders"], "header"),
        ("second-track-is-default.mkv", None, ["shoulders"], "--audio-track"),
        ("second-track-is-default.mkv", 1, ["reply"], ""),
    ],
)
def test_all_of_the_right_audio_is_read(real_data, tiny, name, track, words, warning):
    transcript = tiny.transcribe(real_data / "inputs" / name, language="en", audio_track=track, beam_size=1)
    assert [word for word in ("reply", "shoulders") if word in transcript.text] == words and transcript.duration < 10
    assert [warning in each for each in transcript.warnings] == [True] * bool(warning)


def test_a_track_that_is_not_there_is_refused(real_data):
    for name in ("second-track-is-default.mkv", "clean.flac"):
        with pytest.raises(AsrError, match="track 3"):
            Recording(real_data / "inputs" / name, track=3).read()


def encoded(seconds, rate=16000, channels=1, **form):
    tone = 0.3 * np.sin(np.arange(round(seconds * rate)) * 2000 / rate)
    soundfile.write(content := io.BytesIO(), np.tile(tone[:, None], channels), rate, **form)
    return content.getvalue()


@pytest.mark.parametrize("form", ["WAV", "AIFF", "RF64"])
@pytest.mark.parametrize("stated", [0, 1])
def test_a_header_that_was_never_finished_hides_nothing(form, stated):
    whole, size = encoded(3, format=form), len(encoded(0, format=form))
    recording = Recording(io.BytesIO(encoded(stated, format=form)[:size] + whole[size:]))
    assert len(recording.read()) == 48000


@pytest.mark.parametrize("tail", [b"ID3" + bytes(range(256)) * 20, b"id3 \0\0\1\0" + b"x" * 5000, bytes(4096)], ids=len)
def test_a_tag_after_the_audio_is_not_audio(tail):
    recording = Recording(io.BytesIO(encoded(1, format="WAV") + tail))
    assert len(recording.read()) == 16000 and not recording.warnings


def test_ogg_files_laid_end_to_end_may_differ_in_everything():
    links = (
        encoded(1, 44100, 2, format="OGG"),
        encoded(2, 48000, format="OGG", subtype="OPUS"),
        encoded(1, format="OGG"),
    )
    assert len(Recording(io.BytesIO(b"".join(links))).read()) == pytest.approx(64000, abs=800)
    cut_off = Recording(io.BytesIO(links[1] + links[2][:140]))
    assert len(cut_off.read()) == pytest.approx(32000, abs=800) and "damaged" in cut_off.warnings[0]
    assert len(Recording(io.BytesIO(encoded(1, 8000, format="WAV") + encoded(2, format="WAV"))).read()) == 48000


def noise_as_flac(seconds, rate=16000, channels=1):
    """Noise hardly shrinks, so that 40 s is long enough to be probed."""
    samples = np.random.default_rng(0).integers(-30000, 30000, (round(seconds * rate), channels), np.int16)
    soundfile.write(content := io.BytesIO(), samples, rate, format="FLAC")
    return content.getvalue()


@pytest.mark.parametrize(
    ("seconds", "rate", "tail"), [(3, 16000, b""), (40, 16000, b"TAG" * 99999), (3, 11025, b"")], ids=[1, 2, 3]
)
def test_a_flac_whose_header_understates_its_length_is_read_whole(tmp_path, seconds, rate, tail):
    whole = noise_as_flac(seconds, rate)
    (path := tmp_path / "a.flac").write_bytes(whole[:22] + rate.to_bytes(4) + whole[26:] + tail)
    recording, sound = Recording(path), Recording(io.BytesIO(whole))
    assert np.array_equal(recording.read(), sound.read()) and recording.seconds() == seconds
    assert "header" in recording.warnings[0] and not sound.warnings
    assert len(Recording(path, start=2).read()) == 16000 * (seconds - 2)


@pytest.mark.parametrize("lengths", [(1, 2), (2, 1), (0.1, 0.1), (20, 20), (1, 40), (5,) * 9], ids=str)
@pytest.mark.parametrize("tag", [b"", b"ID3\3\0\0\0\0\1\0" + bytes(128)], ids=len)
def test_flac_files_laid_end_to_end_are_all_read(tmp_path, lengths, tag):
    parts = [tag + noise_as_flac(seconds) for seconds in lengths]
    (path := tmp_path / "a.flac").write_bytes(b"".join(parts))
    recording, expected = Recording(path), np.concatenate([Recording(io.BytesIO(part)).read() for part in parts])
    assert np.array_equal(recording.read(), expected) and not recording.warnings
    assert recording.seconds() == pytest.approx(sum(lengths))
    assert np.array_equal(Recording(path, start=sum(lengths) - 0.05).read(), expected[-800:])


def test_joined_flac_files_may_differ_in_rate_and_channels():
    assert len(Recording(io.BytesIO(noise_as_flac(1, 44100, 2) + noise_as_flac(2))).read()) == 48000


def broadcast(starts, pid=256):
    with av.open(content := io.BytesIO(), "w", "mpegts", options={"mpegts_start_pid": str(pid)}) as container:
        stream = container.add_stream("mp2", 48000, layout="mono")
        for start in starts:
            for place in range(84):  # two seconds
                frame = av.AudioFrame.from_ndarray(np.full((1, 1152), 3000, np.int16), "s16", "mono")
                frame.sample_rate, frame.pts = 48000, 48000 * start + 1152 * place
                container.mux(stream.encode(frame))
    return content.getvalue()


def test_a_dropout_keeps_its_time_and_joined_broadcasts_may_renumber_their_audio():
    for content, seconds in ((broadcast([0, 20]), 22), (broadcast([0]) + broadcast([0], 300), 4)):
        assert len(Recording(io.BytesIO(content)).read()) / 16000 == pytest.approx(seconds, abs=0.2)
