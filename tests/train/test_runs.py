"""Whole runs through the real command."""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import time

import pytest
from safetensors.torch import load_file
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from torch.testing import assert_close

from asr.data.hold_out import hold_out
from asr.train.checkpoints import Checkpoints
from asr.train.run_folder import RunFolder
from tests.support import NO_CHANCE, SAMPLE, SAMPLE_PARTS, settings, write_manifest, write_noise
from tests.train import uneven_ranks

ASR = [sys.executable, "-m", "asr"]
TORCHRUN = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--rdzv-backend=c10d"]
TORCHRUN += ["--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1", "-m", "asr"]


def test_a_tiny_model_learns_a_few_utterances_perfectly(toy, command, tmp_path):
    out, corpus = tmp_path / "out", tmp_path / "data/train"
    out.mkdir()
    recipe = settings(*NO_CHANCE, "train.batch_seconds=11", "augment.speeds=[1]", "train.cool_down=0.3")
    status, printed, _ = command(*toy, *recipe, "--out", out, "--max-steps", 250)
    assert status == 0 and printed.startswith("train: WER 0.00%")
    board = EventAccumulator(str(out / "tensorboard")).Reload()
    assert board.Scalars("train/ctc")[-1].value < board.Scalars("train/ctc")[0].value / 10
    assert board.Tags()["images"] == ["dev/attention"]

    (tmp_path / "alone").mkdir()
    shutil.move(out / "model.safetensors", tmp_path / "alone")
    status, printed, _ = command("transcribe", corpus, "--model", tmp_path / "alone", "--output-format", "json")
    assert status == 0 and [json.loads(line)["text"] for line in printed.splitlines()] == sorted(SAMPLE_PARTS)
    assert json.loads(command("eval", corpus, "--model", tmp_path / "alone", "--json")[1])["wer"] == 0


@pytest.mark.slow
def test_a_run_that_is_stopped_and_killed_ends_with_the_weights_of_an_unbroken_one(toy, command, tmp_path):
    # Read by worker processes, with dropout and augmentation on.
    run = [*toy, *settings("train.save_every=7", "data.cache_hours=0", "train.workers=1"), "--max-steps", "90"]
    out = tmp_path / "broken"

    def saved_step():
        checkpoint = Checkpoints(RunFolder(out)).load_checkpoint()
        return checkpoint[1]["step"] if checkpoint else 0

    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGKILL):
        before = saved_step()
        with subprocess.Popen(
            [*ASR, *run, "--out", out], stderr=subprocess.PIPE, text=True, process_group=0
        ) as process:
            while saved_step() < before + 10:
                assert process.poll() is None, process.stderr.read()
                time.sleep(0.05)
            os.killpg(process.pid, number)
            messages = process.communicate(timeout=60)[1]
        assert "Traceback" not in messages and not (out / "model.safetensors").exists()
        if number != signal.SIGKILL:
            assert process.returncode == 128 + number and f"saved at step {saved_step()};" in messages
    assert command(*run, "--out", out)[0] == command(*run, "--out", tmp_path / "whole")[0] == 0
    for name in ("model.safetensors", "checkpoint.safetensors"):
        assert_close(load_file(out / name), load_file(tmp_path / "whole" / name), atol=0, rtol=0)


@pytest.mark.slow
def test_two_processes_match_one_in_training_scoring_and_transcribing(toy, command, tmp_path):
    def torchrun(*arguments):
        return subprocess.run([*TORCHRUN, *map(str, arguments)], capture_output=True, text=True, check=True).stdout

    # Batches of one, two and three clips, so that the shares are uneven and sometimes empty.
    run, corpus = [*toy, *settings(*NO_CHANCE, "train.batch_seconds=3.2"), "--max-steps", 8], tmp_path / "data/train"
    assert torchrun(*run, "--out", tmp_path / "two") == command(*run, "--out", tmp_path / "one")[1]
    one, two = (load_file(tmp_path / name / "model.safetensors") for name in ("one", "two"))
    for name in one:
        # A key's bias changes no softmax, so its gradient is rounding noise, which Adam turns into whole steps.
        if not name.endswith("key_value.bias"):
            assert_close(two[name], one[name], atol=2e-4, rtol=0)
    model = ["--model", tmp_path / "one", "--device", "cpu"]
    assert torchrun("eval", corpus, "--json", *model) == command("eval", corpus, "--json", *model)[1]
    headings = [line for line in torchrun("transcribe", corpus, *model).splitlines() if line.startswith("==>")]
    assert len(headings) == len(set(headings)) == len(SAMPLE_PARTS)


@pytest.mark.slow
def test_gradients_are_summed_during_the_backward_pass_however_the_processes_differ(toy, tmp_path, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as free:
        monkeypatch.setenv("MASTER_PORT", str(free.getsockname()[1]))
    monkeypatch.setenv("MASTER_ADDR", "127.0.0.1")
    monkeypatch.setenv("WORLD_SIZE", "2")
    monkeypatch.setenv("RANK", "0")
    arguments = [toy[1], str(tmp_path), *NO_CHANCE]
    with subprocess.Popen([sys.executable, uneven_ranks.__file__, *arguments], env=os.environ | {"RANK": "1"}) as other:
        uneven_ranks.run(*arguments)
    assert other.returncode == 0


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="lists threads in /proc")
def test_no_thread_of_the_process_group_outlives_it(tmp_path):
    """One that did could abort the process at exit, but seldom would, so the threads are what is checked."""
    (script := tmp_path / "threads.py").write_text(
        "import pathlib, torch; from asr.cluster import Cluster\n"
        "count = lambda: sum('gloo' in p.read_text() for p in pathlib.Path('/proc/self/task').glob('*/comm'))\n"
        "with (cluster := Cluster.from_environment()).connected():\n"
        "    torch.optim.AdamW([cluster.all_reduce(torch.ones(1))])\n"
        "    assert count()\n"
        "assert not count()"
    )
    subprocess.run([*TORCHRUN[:-2], script], check=True)


def test_a_folder_that_holds_anything_else_is_refused_untouched(toy, command, tmp_path):
    out = tmp_path / "out"
    assert command(*toy, "--out", out, "--max-steps", 2)[0] == 0
    before = (out / "model.safetensors").read_bytes()

    def refusal(*flags, folder=out):
        status, _, lines = command(*toy, "--out", folder, "--max-steps", 2, *flags)
        assert status == 2 and (out / "model.safetensors").read_bytes() == before
        return lines[-1]

    assert "train.seed is 0 there and 1 here" in refusal("--set", "train.seed=1")
    assert "already at step 2" in refusal("--max-steps", 1)
    assert "not empty" in refusal(folder=tmp_path / "data")
    with RunFolder(out).locked():
        assert "another training run" in refusal()
    status, _, lines = command(*toy, "--out", out, "--max-steps", 3, "--set", "train.save_every=1")
    assert status == 0 and "asr: resuming at step 2 of 3" in lines
    assert command(*toy, "--out", out, "--max-steps", 3, "--set", "train.compile=true")[0] == 0
    before = (out / "model.safetensors").read_bytes()
    next((tmp_path / "data/train").glob("*.txt")).write_text("other words")
    assert "other data" in refusal()


def test_all_faults_are_listed_before_the_first_step_and_can_be_left_out(toy, command, tmp_path):
    (tmp_path / "junk.wav").write_text("junk")
    short, long = write_noise(tmp_path / "short.wav", 0.1), write_noise(tmp_path / "long.wav", 31)
    pairs = [
        (SAMPLE, "the train"),
        (tmp_path / "junk.wav", "a"),
        (long, "a"),
        (short, "far too many words"),
        ("gone", "a"),
    ]
    manifest = write_manifest(
        tmp_path / "data/train.jsonl", [{"path": str(path), "text": text} for path, text in pairs]
    )
    run = [*toy, "--out", tmp_path / "out", "--max-steps", 1]
    status, _, lines = command(*run)
    assert status == 1 and not (tmp_path / "out/run.json").exists()
    for number, cause in {
        2: "not audio",
        3: "over data.max_seconds",
        4: "too long for its audio",
        5: "missing",
    }.items():
        assert sum(f"{manifest}:{number}: " in line and cause in line for line in lines) == 1
    assert command(*run, "--set", "data.skip_bad=true")[0] == 0


@pytest.mark.slow
def test_damage_that_is_met_mid_run_stops_every_process_saved_and_can_be_skipped(toy, command, tmp_path):
    clip = tmp_path / "data/train/over-the-river.wav"
    clip.write_bytes(clip.read_bytes()[:-4000])
    write_manifest(tmp_path / "data/dev.jsonl", [{"path": str(SAMPLE), "text": "the train"}])
    run = [*toy, *settings("data.cache_hours=0", "data.dev=dev", "train.workers=1", "train.batch_seconds=2.6")]
    run += ["--set", "train.seed=1", "--out", str(tmp_path / "out")]
    result = subprocess.run([*TORCHRUN, *run, "--max-steps", "9"], capture_output=True, text=True, timeout=200)
    assert result.returncode and f"{clip}: is cut short" in result.stderr and "Connection closed" not in result.stderr
    step = Checkpoints(RunFolder(tmp_path / "out")).load_checkpoint()[1]["step"]
    assert command(*run, "--max-steps", step)[0] == 0  # ending a run where it stands still gives a model
    assert command(*run, "--max-steps", 9, "--set", "data.skip_bad=true")[0] == 0


def test_a_users_own_folder_needs_no_splits(toy, command, tmp_path):
    status, printed, _ = command(
        "train", "custom/small", "--data", tmp_path / "data/train", "--out", tmp_path / "out", "--max-steps", 1
    )
    assert status == 0 and printed.startswith("held-out: WER")


@pytest.mark.parametrize(("speakers", "held"), [(10, 4), (1, 4), (2, 4), (4, 10)])
def test_the_dev_set_takes_whole_speakers_unless_one_is_much_of_the_corpus(speakers, held):
    names = [f"s{i % speakers}" for i in range(40)]
    train, dev = hold_out(names, names, 0.1)
    assert len(dev) == held and len(train) == 40 - held
    assert set(dev).isdisjoint(train) == (speakers > 2)
