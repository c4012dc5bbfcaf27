import hashlib
import http.server
import importlib.util
import json
import threading
from functools import partial
from itertools import groupby

import kaldi_native_fbank
import numpy as np
import pytest
import soundfile
import torch

from asr.audio.recording import Recording
from asr.backends.cpu.backend import CpuBackend
from asr.errors import AsrError
from asr.evaluate.diarization import diarization_errors
from asr.speakers import download
from asr.speakers.calls import detect_call
from asr.speakers.turns import Turn, speaker_turns
from asr.speakers.weights import load_speaker_encoder
from tests.support import SAMPLE, sample_audio


def order(transcript):
    return [speaker for speaker, _ in groupby(segment.speaker for segment in transcript.segments)]


def kaldi_features(samples):
    options = kaldi_native_fbank.FbankOptions()
    options.frame_opts.dither, options.mel_opts.num_bins = 0, 80
    fbank = kaldi_native_fbank.OnlineFbank(options)
    fbank.accept_waveform(16000, samples.tolist())
    return torch.from_numpy(np.stack([fbank.get_frame(index) for index in range(fbank.num_frames_ready)]))


def embedded(encoder, samples):
    frames = encoder(samples)
    return encoder.embed(frames, torch.ones(1, 1, frames.shape[1], dtype=torch.bool))[0, 0]


@torch.no_grad()
def test_embeddings_match_the_reference_in_every_precision(speaker_model, monkeypatch):
    source = next(path for path in speaker_model.parents if path.name == "senko") / "camplusplus.py"
    spec = importlib.util.spec_from_file_location("reference", source)
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    theirs, samples = module.CAMPPlus(feat_dim=80, embedding_size=192).eval(), torch.from_numpy(sample_audio())[None]
    theirs.load_state_dict(torch.load(speaker_model, "cpu", weights_only=True))
    features = kaldi_features(sample_audio())
    expected, ours = (
        theirs((features - features.mean(0))[None])[0],
        embedded(load_speaker_encoder(speaker_model), samples),
    )
    assert torch.cosine_similarity(ours.relu(), expected.relu(), 0) > 0.9999  # that copy ends in a ReLU
    own = torch.cpu.get_capabilities()
    for has_bf16 in (False, True):
        monkeypatch.setattr(torch.cpu, "get_capabilities", lambda has=has_bf16: {**own, "avx512_bf16": has})
        CpuBackend().prepare_convolutional((fast := load_speaker_encoder(speaker_model)).trunk())
        assert embedded(fast, samples) @ ours > 0.98


@pytest.mark.slow
def test_turns_are_found_in_transcripts_and_in_aligned_texts(tiny, dialogue, speaker_model):
    (path, truth), options = dialogue, {"language": "en", "speaker_model": speaker_model}
    transcript = tiny.transcribe(path, speakers="auto", **options)
    assert order(transcript) == ["Speaker 1", "Speaker 2"] * 2
    assert all(word.speaker == segment.speaker for segment in transcript.segments for word in segment.words)
    assert diarization_errors(truth, speaker_turns(transcript)).confused == 0
    aligned = tiny.align(path, transcript.text.replace(".", ""), speakers=2, speaker_names=["Al", "Bea"], **options)
    assert order(aligned) == ["Al", "Bea"] * 2
    assert tiny.transcribe(SAMPLE, speakers="auto", **options).speakers == ["Speaker 1"]


def test_a_call_is_labelled_by_channel_and_both_sides_are_heard_at_once(tiny, real_data):
    first, second = sample_audio(), np.pad(Recording(real_data / "inputs/sheets/b.flac").read(), (100000, 0))
    sides = np.stack([np.pad(first, (0, len(second) - len(first))), second], 1) @ [[1, 0.03], [0.03, 1]]
    transcript = tiny.transcribe(sides, 16000, language="en", speakers="auto")
    texts = ["".join(s.text for s in transcript.segments if s.speaker == name) for name in transcript.speakers]
    assert [[word in text for word in ("train", "river", "discussion")] for text in texts] == [[1, 1, 0], [0, 0, 1]]
    assert detect_call(Recording((sides @ [[1, 0.6], [0.6, 1]], 16000)).unmixed_blocks()) is None  # a stereo pair


def test_the_weights_are_downloaded_once_and_checked(tmp_path, monkeypatch):
    (tmp_path / "weights").write_bytes(b"tensors")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    handler = partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        monkeypatch.setattr(download, "URL", f"http://127.0.0.1:{server.server_port}/weights")
        with pytest.raises(AsrError, match="SHA-256"):
            download.locate_speaker_model(None)
        monkeypatch.setattr(download, "SHA256", hashlib.sha256(b"tensors").hexdigest())
        path = download.locate_speaker_model(None)
        server.shutdown()
    assert download.locate_speaker_model(None) == path and path.read_bytes() == b"tensors"
    torch.save({"code": print}, path)
    with pytest.raises(AsrError, match="as tensors alone"):
        load_speaker_encoder(path)


def test_diarization_error_leaves_out_collars_and_overlap():
    truth = [Turn(0, 10, "a"), Turn(8, 20, "b")]
    errors = diarization_errors(truth, [Turn(1, 12, "x"), Turn(12, 22, "y")])
    assert vars(errors) == pytest.approx({"speech": 17, "missed": 0.75, "false_alarm": 1.75, "confused": 1.75})


def test_eval_scores_speakers_against_rttm_files(command, dialogue, speaker_model, tmp_path):
    soundfile.write(tmp_path / "talk.wav", Recording(dialogue[0]).read(), 16000)
    rows = (f"SPEAKER talk 1 {start} {end - start} <NA> <NA> {name}\n" for start, end, name in dialogue[1])
    (tmp_path / "talk.rttm").write_text("".join(rows))
    status, printed, _ = command("eval", tmp_path, "--model", "tiny", "--speaker-model", speaker_model, "--json")
    assert status == 0 and json.loads(printed)["confused"] == 0 and json.loads(printed)["der"] < 0.2
    assert command("eval", tmp_path, "--turns", tmp_path / "talk.rttm")[1].startswith("DER 0.00%")
