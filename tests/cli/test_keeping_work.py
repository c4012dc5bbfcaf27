"""No command destroys work, and scripts that were written for Whisper go on working."""

import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import soundfile

from asr.cli.main import build_parser
from asr.cli.migration import translated
from asr.cli.outputs import outputs_of
from asr.files import clear_scratch, write_text
from asr.output import history
from asr.output.paths import Input
from asr.transcribe.decode import WindowDecoder
from asr.transcribe.words import scored_segment
from asr.transcript import Transcript, Word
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


@pytest.mark.parametrize("flags", [["--clip-timestamps", "0,1.5"], ["--task", "translate"], ["--audio-track", "2"]])
def test_a_part_a_track_or_a_translation_never_replaces_the_transcript_or_passes_for_it(tmp_path, flags):
    def outputs(*flags):
        return outputs_of(build_parser().parse_args(["transcribe", "a", "--output-dir", "out", *flags]), False, False)

    def transcript(text):
        return Transcript([scored_segment(0, [Word(text, 0, 1, 1)])], "en", 1, [])

    whole, part, source = outputs(), outputs(*flags), Input(str(SAMPLE), Path("a"))
    whole.write(source, transcript("whole"), False)
    assert whole.is_done(source) and not part.is_done(source)
    part.write(source, transcript("first try"), False)
    part.write(source, transcript("part"), False)
    assert texts(tmp_path / "out") == {"a.kept-1.txt": "whole\n", "a.txt": "part\n"}
    assert part.is_done(source) and not whole.is_done(source)


def test_the_notes_of_earlier_releases_still_count(tmp_path):
    (path := tmp_path / "a.txt").write_text("old")
    write_text(history._notes_path(path), '{"a.txt": ["9-ab", "cba06b5736faf67e54b07b561eae9439"]}')
    assert history.output_of(path, history.Origin("9-cd")) is None
    history.write_keeping(path, b"new", history.Origin("9-ab"), overwrite=False)
    assert texts(tmp_path) == {"a.txt": "new"}


@pytest.mark.parametrize("number", [signal.SIGTERM, pytest.param(signal.SIGINT, marks=pytest.mark.slow)])
def test_a_signal_leaves_every_finished_file_and_the_start_of_a_long_one(command, tmp_path, monkeypatch, number):
    calls, decode, handler = [], WindowDecoder.decode, signal.getsignal(signal.SIGTERM)

    def interrupted(*given, **named):
        if len(calls) == 2:
            signal.raise_signal(number) if number == signal.SIGTERM else signal.default_int_handler(number, None)
        calls.append(1)
        return decode(*given, **named)

    monkeypatch.setattr(WindowDecoder, "decode", interrupted)
    monkeypatch.setattr("asr.cli.transcribe._is_long", lambda _: True)
    write(tmp_path / "in/a.wav", sample_audio())
    write(tmp_path / "in/b.wav", np.tile(np.pad(sample_audio(), (0, 64000)), 20))
    status, printed, lines = command("transcribe", "in", *FAST, "--output-dir", "out", "--verbose")
    assert status == 128 + number and signal.getsignal(signal.SIGTERM) == handler
    assert set(texts(tmp_path / "out")) == {"a.txt", "b.partial.txt"} and "not finished" in lines[0]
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
