import json
import os
import re
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import SAMPLE, SAMPLE_TEXT, word_errors, write_manifest

ROOT = Path(__file__).parents[2]


def run_alone(*arguments, **settings):
    return subprocess.run([sys.executable, *map(str, arguments)], capture_output=True, text=True, **settings)


@pytest.fixture
def no_network():
    """An environment whose hub is a local port that refuses connections."""
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        yield os.environ | {"HF_ENDPOINT": f"http://127.0.0.1:{reserved.getsockname()[1]}", "NO_PROXY": "127.0.0.1"}


def test_bad_files_get_a_line_each_and_do_not_stop_the_good_one(command, tmp_path):
    (tmp_path / "empty.wav").touch()
    (tmp_path / "notes.wav").write_text("not sound")
    (tmp_path / "cut.flac").write_bytes(SAMPLE.read_bytes()[:60000])
    inputs, out = [tmp_path / name for name in ("gone.wav", "empty.wav", "notes.wav", "cut.flac")], tmp_path / "out"
    status, printed, lines = command(
        "transcribe", *inputs, SAMPLE, "--model", "tiny", "--output-dir", out, "--output-format", "all"
    )
    assert status == 1 and not printed
    assert all(str(path) in line for path, line in zip(inputs, lines, strict=True))
    assert sorted(os.listdir(out)) == [
        f"{stem}.{kind}" for stem in ("cut", "sample") for kind in ("ctm", "json", "srt", "tsv", "txt", "vtt")
    ]
    assert word_errors(SAMPLE_TEXT, (out / "sample.txt").read_text()) == 0


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--model", "smal"], "did you mean small"),
        (["--model", ROOT / "docs"], "not a model"),
        (["--language", "klingon"], "unknown language 'klingon'"),
        (["--beam-size", "0"], "beam size"),
        (["--device", "abacus"], "unknown device"),
        (["--output-format", "str"], "did you mean srt"),
        (["--output-format", "all"], "need --output-dir"),
        (["--output-dir", SAMPLE], "cannot be used as a folder"),
        (["--skip-existing"], "needs --output-dir"),
        (["--max-line-count", "0"], "1 to 10 lines"),
        (["--max-reading-speed", "nan"], "reading speed"),
        (["--min-cue-seconds", "9"], "no less than its shortest"),
        (["--lang", "en"], "unrecognized"),
    ],
)
def test_wrong_use_gets_one_line(command, flags, cause):
    status, printed, (line,) = command("transcribe", SAMPLE, "--model", "tiny", *flags)
    assert status == 2 and not printed and cause in line


def test_help_and_wrong_use_do_not_import_torch(tiny, tmp_path):
    transcribe, train = ["transcribe", SAMPLE, "--model", "tiny"], ["train", "an4/transformer", "--data", tmp_path]
    wrong = [
        ["transcribe"],
        [*transcribe, "--model", "huge"],
        [*transcribe, "--model", ROOT / "docs"],
        [*transcribe, "--language", "klingon"],
        [*transcribe, "--device", "abacus"],
        ["live", SAMPLE, "--raw-rate", 8000],
        ["app", "--tls-key", SAMPLE],
        ["export", ROOT / "docs", "--out", tmp_path],
        [*train, "--out", ROOT / "docs"],
        [*train, "--out", tmp_path, "--precision", "int8"],
        [*train, "--out", tmp_path, "--set", "train.epoch=1"],
    ]
    script = (
        "import json, sys; from asr.cli.main import main\n"
        "assert {main(line) for line in json.loads(sys.argv[1])} == {2}\n"
        "assert 'torch' not in sys.modules; main(['--help'])"
    )
    lines = json.dumps([list(map(str, line)) for line in wrong])
    assert "transcribe" in run_alone("-c", script, lines, check=True).stdout


def test_no_network_on_first_use_gets_one_line(no_network, tmp_path):
    result = run_alone("-m", "asr", "transcribe", SAMPLE, env=no_network | {"HF_HUB_CACHE": str(tmp_path)})
    (line,) = result.stderr.splitlines()
    assert result.returncode == 1 and "model base" in line and "cannot be reached" in line


@pytest.mark.slow
def test_a_wheel_transcribes_a_pipe_offline_and_finds_its_recipes(tiny, no_network, tmp_path):
    source = shutil.copytree(
        ROOT, tmp_path / "source", ignore=shutil.ignore_patterns(".*", "runs", "build", "*.egg-info")
    )
    install = ["-m", "pip", "install", "--no-deps", "--no-build-isolation", "--target", tmp_path / "site", source]
    run_alone(*install, check=True)
    shutil.rmtree(source)
    script = (
        "import sys, asr; from asr.cli.main import main; from asr.train.recipe_files import load_recipe\n"
        "assert asr.__file__.startswith(sys.argv[1]); load_recipe('librispeech/960h')\n"
        "assert main(['transcribe', '-', '--model', 'tiny']) == 0\n"
        "assert not {'transformers', 'librosa', 'silero_vad'} & sys.modules.keys()"
    )
    with (tmp_path / "site/asr/sample.flac").open("rb") as audio:
        result = run_alone("-c", script, tmp_path, cwd=tmp_path / "site", env=no_network, stdin=audio)
    assert result.stderr == "" and word_errors(SAMPLE_TEXT, result.stdout) == 0


def test_eval_scores_the_good_rows_and_reports_them_as_text(command, tmp_path):
    rows = [
        {"id": "<script>", "audio_filepath": str(SAMPLE), "text": SAMPLE_TEXT.replace("morning", "evening")},
        {"audio_filepath": str(SAMPLE), "offset": 0, "duration": 3.5, "text": ""},
        {"audio_filepath": "gone.wav", "text": "lost"},
    ]
    manifest, report = write_manifest(tmp_path / "a.jsonl", rows), tmp_path / "report.html"
    status, printed, (line,) = command(
        "eval", manifest, "--model", "tiny", "--json", "--report", report, "--output-dir", tmp_path
    )
    summary = json.loads(printed)
    assert status == 1 and f"{manifest}:3" in line and summary["failed"] == 1
    assert (summary["words"], summary["substitutions"], summary["insertions"], summary["wer"]) == (23, 1, 9, 10 / 23)
    assert "<del>evening</del> <ins>morning</ins>" in report.read_text() and "<script>" not in report.read_text()
    assert len((tmp_path / "utterances.jsonl").read_text().splitlines()) == 2


def test_eval_leaves_out_rows_that_lie_past_the_end_of_their_audio(command, tmp_path):
    spans = {"start": 7.8, "end": 8.9}, {"start": 8, "end": 12}, {"start": 20, "end": 22}, {"start": 30}
    manifest = write_manifest(tmp_path / "a.jsonl", [{"path": str(SAMPLE), "text": "river", **each} for each in spans])
    status, printed, lines = command("eval", manifest, "--model", "tiny", "--language", "en", "--json")
    assert status == 1 and (json.loads(printed)["utterances"], json.loads(printed)["failed"]) == (1, 3)
    assert [f"{manifest}:{number}" in line and "audio ends" in line for number, line in enumerate(lines, 2)] == [
        True
    ] * 3


@pytest.mark.slow
def test_eval_on_a_librispeech_chapter(command, real_data):
    status, printed, _ = command("eval", real_data / "librispeech/dev-clean/2428", "--model", "tiny", "--json")
    assert status == 0 and json.loads(printed)["wer"] < 0.12 and json.loads(printed)["words"] > 300


def test_inputs_that_are_done_are_skipped_until_they_change(command, tmp_path):
    audio, out = Path(shutil.copy(SAMPLE, tmp_path)), tmp_path / "out"
    transcribe = ["transcribe", audio, "--model", "tiny", "--output-dir", out, "--skip-existing", "--output-format"]
    assert command(*transcribe, "txt") == (0, "", [])
    (out / "sample.txt").write_text("corrected")
    status, _, (line,) = command(*transcribe, "txt")
    assert status == 0 and "skipped 1 of 1" in line and (out / "sample.txt").read_text() == "corrected"
    os.utime(audio, (4e9, 4e9))
    assert command(*transcribe, "txt,json")[:2] == (0, "") and "train" in (out / "sample.txt").read_text()
    assert (out / "sample.kept-1.txt").read_text() == "corrected"
    assert "words" not in json.loads((out / "sample.json").read_text())["segments"][0]


def test_subtitle_limits_are_flags(command):
    flags = ["--output-format", "srt", "--max-line-width", 20, "--max-line-count", 1]
    cues = [
        cue.split("\n")[2:] for cue in command("transcribe", SAMPLE, "--model", "tiny", *flags)[1].strip().split("\n\n")
    ]
    assert all(len(lines) == 1 and len(lines[0]) <= 20 for lines in cues)
    assert word_errors(SAMPLE_TEXT, " ".join(line for (line,) in cues)) == 0


def test_align_names_the_line_that_differs_and_never_replaces_its_text(command, tmp_path):
    (text := tmp_path / "sample.txt").write_text(SAMPLE_TEXT.replace(". ", ".\n").replace("river", "mountain"))
    status, printed, (line,) = command("align", SAMPLE, text, "--model", "tiny")
    assert status == 0 and '"mountain."' in line and '"river."' in line
    onset = re.search(rf"{re.escape(str(text))}:2: at 00:00:([\d.]+),", line)[1]
    assert float(onset) == pytest.approx(7.9, abs=0.1)  # where the level rises after "the"
    assert [row.split()[4] for row in printed.splitlines()] == re.findall(r"\w+", text.read_text())
    status, _, (line,) = command("align", SAMPLE, text, "--output-dir", tmp_path, "--output-format", "all")
    assert status == 2 and "would replace it" in line
    text.write_text(" \n")
    assert command("align", SAMPLE, text) == (1, "", [f"asr: {text}: the text has no words"])
