"""The kit goes on past whatever befalls a stage, and records it."""

import json
import os
import time

import pytest

from benchmarks.cuda_kit.job import Job
from benchmarks.cuda_kit.plan import Stage, plan
from benchmarks.cuda_kit.report import Report
from benchmarks.cuda_kit.supervisor import run_stages

ACTOR = """
import json, os, signal, time

def run(job, act):
    job.record(began=True)
    print("the log of", job.name)
    if act == "raise":
        raise ValueError("no good")
    if act == "crash":
        os.kill(os.getpid(), signal.SIGKILL)
    if act == "hang":
        time.sleep(60)
    while act == "watch" and "began" not in json.loads((job.kit / "cuda.json").read_text())["stages"][job.name]:
        time.sleep(0.05)
"""


def actor(act, seconds=30, least_seconds=0, **more):
    return Stage(act, "actor", seconds, {"act": act}, least_seconds, **more)


@pytest.fixture
def supervise(tmp_path):
    def run(*groups):
        (tmp_path / "actor.py").write_text(ACTOR)
        whole = Job("", tmp_path, tmp_path / "scratch", "cpu", time.time() + 100)
        report = Report(tmp_path, whole, (stage.name for group in groups for stage in group))
        run_stages(groups, whole, os.environ | {"PYTHONPATH": str(tmp_path), "PYTHONUNBUFFERED": "1"}, report)
        return json.loads((tmp_path / "cuda.json").read_text())["stages"]

    return run


def test_later_stages_run_after_an_error_a_crash_and_a_hang(supervise, tmp_path):
    stages = supervise([actor("raise"), actor("crash"), actor("hang", seconds=0.5)], [actor("pass")])
    assert [each["status"] for each in stages.values()] == ["failed", "crashed (SIGKILL)", "timed out", "ok"]
    assert stages["raise"]["errors"] == {"stage": "ValueError: no good"}
    assert stages["crash"]["began"] and "the log of crash" in (tmp_path / "log.txt").read_text()
    assert all(each["toy"] and each["device"] == "cpu" for each in stages.values())


def test_results_are_written_while_their_stage_runs(supervise):
    assert supervise([actor("watch")])["watch"]["status"] == "ok"


def test_a_stage_is_skipped_without_time_or_without_one_that_it_needs(supervise):
    stages = supervise([actor("long", least_seconds=200)], [actor("raise")], [actor("pass", needs=("raise",))])
    assert [each.get("reason") for each in stages.values()] == ["no time was left", None, "it needs raise"]


def test_timed_stages_run_alone_and_each_recipe_is_timed_even_if_every_stage_spends_its_budget():
    groups = plan(is_toy=False)
    timed = [group for group in groups if any(stage.name.startswith(("steps/", "decoding/")) for stage in group)]
    assert {len(group) for group in timed} == {1}
    last = [group[0].name for group in groups].index("steps/960h/eager")
    assert sum(max(stage.seconds for stage in group) for group in groups[1 : last + 1]) < 570 - 45  # for setup
