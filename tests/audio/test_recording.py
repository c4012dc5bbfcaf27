import http.server
import io
import threading

import av
import numpy as np
import pytest
import soundfile
import soxr
import torch

from asr.audio.recording import Recording, normalise_level
from asr.errors import AsrError, UsageError
from tests.support import sample_audio


def likeness(a, b):
    """The correlation at the best lag, since codecs add a delay."""
    size = 2 * max(len(a), len(b))
    return np.abs(np.fft.irfft(np.fft.rfft(a, size) * np.fft.rfft(b, size).conj())).max() / np.sqrt((a @ a) * (b @ b))


def encode(path, codec, rate, layout="mono", video=False):
    mono = soxr.resample(sample_audio(), 16000, rate)
    with av.open(str(path), "w") as container:
        picture = container.add_stream("mpeg4", rate=1, width=16, height=16) if video else None
        track = container.add_stream(codec, rate=rate, layout=layout)
        if picture:
            container.mux([*picture.encode(av.VideoFrame(16, 16, "yuv420p")), *picture.encode()])
        frame = av.AudioFrame.from_ndarray(mono.repeat(track.layout.nb_channels)[None], "flt", layout)
        frame.sample_rate, frame.pts = rate, 0
        container.mux([*track.encode(frame), *track.encode()])
    return path


@pytest.mark.parametrize(
    ("name", "codec", "rate", "layout"),
    [
        ("a.wav", "pcm_s24le", 96000, "5.1"),
        ("a.wav", "pcm_mulaw", 8000, "mono"),
        ("a.flac", "flac", 44100, "stereo"),
        ("a.mp3", "libmp3lame", 22050, "stereo"),
        ("a.m4a", "aac", 44100, "7.1"),
        ("a.ogg", "flac", 16000, "mono"),
        ("a.opus", "libopus", 48000, "mono"),
        ("a.webm", "libopus", 48000, "stereo"),
        ("a.mp4", "aac", 48000, "stereo"),
    ],
)
def test_every_format_gives_the_same_audio_whatever_it_is_called(tmp_path, name, codec, rate, layout):
    path = encode(tmp_path / name, codec, rate, layout, video=name == "a.mp4").rename(tmp_path / "http: 录音.raw")
    recording, expected = Recording(path), sample_audio()
    samples = recording.read()
    assert abs(len(samples) - len(expected)) < 1600 and likeness(samples, expected) > 0.9
    assert not recording.warnings
    assert recording.declared_seconds() == pytest.approx(len(expected) / 16000, abs=0.2)


@pytest.mark.parametrize(("name", "codec"), [("a.flac", "flac"), ("a.opus", "libopus"), ("a.mp3", "libmp3lame")])
@pytest.mark.parametrize("start", [0.5, 4.0])
def test_an_excerpt_is_that_part_of_the_whole(tmp_path, name, codec, start):
    path = encode(tmp_path / name, codec, 48000)
    part, whole = Recording(path, start=start, seconds=2).read(), Recording(path).read()
    assert len(part) == 32000 and np.corrcoef(part, whole[int(start * 16000) :][:32000])[0, 1] > 0.95


def test_tags_that_are_not_utf8_do_no_harm(tmp_path):
    with av.open(str(path := tmp_path / "a.mka"), "w", format="matroska") as container:
        tracks = [container.add_stream("flac", rate=16000, layout="mono") for _ in range(2)]
        container.metadata["title"] = tracks[1].metadata["title"] = "Caf?s"
        for track in tracks:
            frame = av.AudioFrame.from_ndarray(sample_audio()[None], "flt", "mono")
            frame.sample_rate, frame.pts = 16000, 0
            container.mux([*track.encode(frame), *track.encode()])
    path.write_bytes(path.read_bytes().replace(b"Caf?s", "Cafés".encode("latin-1")))
    recording = Recording(path)
    assert likeness(recording.read(), sample_audio()) > 0.999 and recording.warnings[0].endswith("(2 Cafs)")


@pytest.mark.parametrize("weights", [[1, -1], [0, 1], [0, -1, 0, 1]])
def test_channels_do_not_cancel(weights):
    speech = sample_audio()
    assert likeness(Recording((speech[:, None] * np.float32(weights), 16000)).read(), speech) > 0.999


def test_samples_come_in_any_type_and_orientation():
    speech = sample_audio()
    for array in ((speech * 32768).astype(np.int16), np.stack([speech] * 2), speech.astype(np.float64).tolist()):
        np.testing.assert_allclose(Recording((array, 16000)).read(), speech, atol=1e-4)
    np.testing.assert_allclose(Recording((torch.from_numpy(speech).bfloat16(), 16000)).read(), speech, atol=2**-8)
    for wrong in (speech, (speech, 0), (speech, None), (["a"], 16000), ([1, 2], 16000), 3):
        with pytest.raises(UsageError):
            Recording(wrong)


def test_a_pipe_may_hold_an_mp4_with_its_index_at_the_end(tmp_path):
    class Pipe(io.BytesIO):
        def seekable(self):
            return False

    assert likeness(Recording(Pipe(encode(tmp_path / "a.m4a", "aac", 16000).read_bytes())).read(), sample_audio()) > 0.9


@pytest.mark.parametrize(
    ("name", "codec"),
    [
        ("a.wav", "pcm_s16le"),
        ("a.aiff", "pcm_s16be"),
        ("a.flac", "flac"),
        ("a.mp3", "libmp3lame"),
        ("a.webm", "libopus"),
    ],
)
def test_a_truncated_file_gives_what_it_has_and_a_warning(tmp_path, name, codec):
    path = encode(tmp_path / name, codec, 16000)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    recording = Recording(path)
    assert 4.5 < len(recording.read()) / 16000 < 6.5
    assert len(recording.warnings) == 1 and f"{path}: is cut short" in recording.warnings[0]


def test_bad_files_are_named_with_their_cause(tmp_path):
    (tmp_path / "empty.wav").touch()
    (tmp_path / "notes.mp3").write_text("These are notes, not sound.\n" * 50)
    soundfile.write(tmp_path / "nan.wav", np.full(100, np.nan), 16000, "FLOAT")
    soundfile.write(tmp_path / "slow.wav", np.zeros(100), 2)
    causes = {
        "empty.wav": "is empty",
        "notes.mp3": "not audio",
        "nan.wav": "NaN",
        "slow.wav": "2 Hz",
        "no.wav": "No such",
    }
    for name, cause in causes.items():
        with pytest.raises(AsrError, match=f"{name}: .*{cause}"):
            Recording(tmp_path / name).read()


def test_a_playlist_opens_no_address(tmp_path):
    requests = []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            requests.append(self.path)
            self.send_error(404)

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        entry = f"#EXTINF:1,\nhttp://127.0.0.1:{server.server_port}/a.ts\n"
        (tmp_path / "a.m3u8").write_text(f"#EXTM3U\n#EXT-X-TARGETDURATION:1\n{entry}#EXT-X-ENDLIST\n")
        try:
            with pytest.raises(AsrError):
                Recording(tmp_path / "a.m3u8").read()
        finally:
            server.shutdown()
    assert not requests


def test_wav_headers_of_every_kind_are_read(real_data):
    for path in (real_data / "inputs" / "wav-variants").iterdir():
        assert 0 < len(Recording(path).read()) < 8000, path


def test_levelling_mends_only_extreme_audio():
    speech = sample_audio()
    np.testing.assert_allclose(normalise_level(speech + 0.1), speech, atol=1e-3)
    assert [np.abs(normalise_level(speech * gain)).max() for gain in (1e-3, 50)] == pytest.approx([0.1, 1.0])
    assert not normalise_level(np.zeros(9, np.float32)).any()


def test_a_bare_stream_whose_length_is_only_guessed_is_not_called_truncated(tmp_path):
    recording = Recording(encode(tmp_path / "a.aac", "aac", 44100))
    assert len(recording.read()) > 8 * 16000 and not recording.warnings and recording.declared_seconds() is None
