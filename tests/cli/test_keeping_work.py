"""No command destroys work, and scripts that were written for Whisper go on working."""

import json
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest
import soundfile

from asr.cli.migration import translated
from asr.files import clear_scratch
from asr.transcribe.decode import WindowDecoder
from tests.support import SAMPLE, sample_audio

FAST = "--model", "tiny", "--language", "en", "--beam-size", 1


@pytest.fixture(autouse=True)
def loaded(tiny, monkeypatch, tmp_path):
    monkeypatch.setattr("asr.families.model_set.Loader.load", lambda *_: tiny._model)
    monkeypatch.chdir(tmp_path)


def write(path, samples):
    path.parent.mkdir(exist_ok=True)
    soundfile.write(path, samples, 16000)
    return path


def texts(folder):
    return {path.name: path.read_text() for path in folder.iterdir()}


def test_a_corrected_file_is_kept_and_an_untouched_one_is_replaced(command, tmp_path):
    out, audio = tmp_path / "out", write(tmp_path / "a.wav", sample_audio()[:22000])
    run = "transcribe", audio, *FAST, "--output-dir", out
    assert command(*run)[2] == command(*run, "--initial-prompt", "ALL CAPITALS")[2] == [] and len(texts(out)) == 1
    (out / "a.txt").write_text("corrected")
    status, _, (line,) = command(*run)
    assert status == 0 and "a.kept-1.txt" in line and texts(out)["a.kept-1.txt"] == "corrected"
    (out / "a.txt").write_text("again")
    assert command(*run, "--overwrite")[2] == [] and len(texts(out)) == 2 and "train" in texts(out)["a.txt"]


@pytest.mark.parametrize("flags", [[], ["--skip-existing"]])
def test_namesakes_from_two_runs_both_stay(command, tmp_path, flags):
    days = write(tmp_path / "mon/a.wav", sample_audio()[:22000]), write(tmp_path / "tue/a.wav", sample_audio()[-40000:])
    for path in days + days * bool(flags):
        assert command("transcribe", path, *FAST, "--output-dir", "out", *flags)[0] == 0
    assert sorted(("train" in text, "river" in text) for text in texts(tmp_path / "out").values()) == [(0, 1), (1, 0)]


def test_ctrl_c_leaves_every_finished_file_and_the_start_of_a_long_one(command, tmp_path, monkeypatch):
    calls, decode = [], WindowDecoder.decode

    def interrupted(*given, **named):
        if len(calls) == 2:
            raise KeyboardInterrupt
        calls.append(1)
        return decode(*given, **named)

    monkeypatch.setattr(WindowDecoder, "decode", interrupted)
    monkeypatch.setattr("asr.cli.transcribe._is_long", lambda _: True)
    write(tmp_path / "in/a.wav", sample_audio())
    write(tmp_path / "in/b.wav", np.tile(np.pad(sample_audio(), (0, 64000)), 20))
    status, printed, lines = command("transcribe", "in", *FAST, "--output-dir", "out", "--verbose")
    assert status == 130 and set(texts(tmp_path / "out")) == {"a.txt", "b.partial.txt"} and "not finished" in lines[0]
    assert "river" in texts(tmp_path / "out")["b.partial.txt"] and "--> 00:0" in printed


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
def test_a_full_disk_gets_one_line():
    with open("/dev/full", "w") as full:
        done = subprocess.run([sys.executable, "-m", "asr", "recipes"], stdout=full, stderr=subprocess.PIPE, text=True)
    assert done.returncode == 1 and len(done.stderr.splitlines()) == 1 and "No space" in done.stderr


def test_the_next_run_clears_what_a_killed_one_left(tmp_path):
    script = "import os, pathlib; from asr.files import replacing\nwith replacing(pathlib.Path('a.txt')) as path:"
    subprocess.run([sys.executable, "-c", f"{script} path.touch(); os._exit(1)"], check=False)
    assert len(os.listdir(tmp_path)) == 1
    clear_scratch(tmp_path)
    assert not os.listdir(tmp_path)


def test_whispers_command_line_works_with_one_word_changed(command, tmp_path):
    shutil.copy(SAMPLE, "talk.flac")
    theirs = "--model tiny --language English --fp16 False --word_timestamps True --best_of=5 --clip_timestamps 3.6"
    subtitles = "--highlight_words True --max_words_per_line 3 --beam_size 1 --threads 0 --initial_prompt None"
    status, printed, (line,) = command("talk.flac", *theirs.split(), *subtitles.split())
    assert status == 0 and "--fp16, --best_of" in line and printed.startswith("[00:03.") and "train" not in printed
    assert json.loads((tmp_path / "talk.json").read_text())["segments"][0]["words"][0]["word"] == " Nobody"
    assert "\nNobody <u>on</u> board\n" in (tmp_path / "talk.srt").read_text()
    assert command("transcribe", "talk.flac", *FAST, "-f", "vtt", "-o", "out", "--verbose", "False")[:2] == (0, "")
    assert os.listdir("out") == ["talk.vtt"]


def test_our_own_command_lines_are_left_as_they_are():
    ours = ["transcribe", "--word-timestamps", "my_talk.wav", "--output-format=json", "--", "-o"]
    assert translated(ours) == ours
