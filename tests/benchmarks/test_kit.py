"""Packing and unpacking the kit, and the arithmetic of its profile."""

import json
import os
import time
from types import SimpleNamespace
from zipfile import ZipFile

import pytest
import soundfile

from asr.data.clips import measure
from asr.data.corpus import read_corpus
from asr.errors import AsrError
from benchmarks import kit_run
from benchmarks.kit import build, pack_speech, unpack_librispeech
from benchmarks.profiling import busy_seconds
from tests.support import write_manifest, write_noise


@pytest.fixture
def corpora(tmp_path):
    for split in ("train", "test"):
        write_noise(tmp_path / "data" / "an4" / f"{split}.wav", 0.5)
        write_manifest(tmp_path / "data" / "an4" / f"{split}.jsonl", [{"path": f"{split}.wav", "text": "YES"}])
    chapter = tmp_path / "data" / "librispeech" / "train-clean-5" / "1" / "2"
    for index, seconds in enumerate((0.5, 1.0)):
        write_noise(chapter / f"1-2-{index}.flac", seconds)
    (chapter / "1-2.trans.txt").write_text("1-2-0 SHORT\n1-2-1 A LONGER ONE\n")
    return tmp_path / "data"


def test_an4_arrives_lossless_and_librispeech_with_its_texts_and_lengths(corpora, tmp_path):
    pack_speech(corpora, kit := tmp_path / "kit")
    unpack_librispeech(kit, tmp_path / "node")
    packed = kit / "an4" / json.loads((kit / "an4" / "test.jsonl").read_text())["path"]
    assert (soundfile.read(packed)[0] == soundfile.read(corpora / "an4" / "test.wav")[0]).all()
    clips = measure(read_corpus(tmp_path / "node" / "train.jsonl", faults := []), 1, faults)
    assert not faults and [clip.utterance.text for clip in clips] == ["SHORT", "A LONGER ONE"]
    assert [clip.seconds for clip in clips] == pytest.approx([0.5, 1.0], abs=0.01)


def test_a_missing_split_is_named_and_the_earlier_kit_stays(corpora, tmp_path):
    (corpora / "an4" / "test.jsonl").unlink()
    earlier = write_noise(tmp_path / "kit" / "earlier.wav")
    with pytest.raises(AsrError, match=r"test\.jsonl: no such"):
        build(corpora, tmp_path / "kit")
    assert earlier.exists()


def test_a_stage_that_fails_or_hangs_is_named_and_the_others_still_run(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(kit_run, "_LEAST_SECONDS", 1)
    group = [("a/hangs", 1, "timeit 'import time; time.sleep(9)'"), ("fails", 30, "nothing"), ("ends", 30, "this")]
    flags = SimpleNamespace(out=tmp_path, kit="", device="cpu")
    assert not kit_run.run_group([*group, ("late", 0, "this")], flags, time.time() + 99, dict(os.environ))
    assert capsys.readouterr().out.splitlines()[1:] == ["a/hangs: timed out", "fails: failed", "ends: ok"]
    assert "No module named nothing" in (tmp_path / "fails.txt").read_text()


def test_only_the_wheels_that_are_lacking_are_unpacked(tmp_path):
    for name in ("numpy", "not_installed"):
        with ZipFile(tmp_path / f"{name}-1.0-py3-none-any.whl", "w") as wheel:
            wheel.writestr(f"{name}.py", "")
    kit_run.unpack_lacking(tmp_path, tmp_path / "site")
    assert [path.name for path in (tmp_path / "site").iterdir()] == ["not_installed.py"]


def test_busy_time_counts_overlapping_kernels_once_and_nothing_of_the_hosts():
    spans = [("kernel", 20, 5), ("kernel", 0, 10), ("gpu_memcpy", 5, 7), ("kernel", 6, 1), ("cpu_op", 0, 99)]
    events = [{"cat": kind, "ts": start, "dur": length} for kind, start, length in spans]
    assert busy_seconds([*events, {"cat": "gpu_user_annotation", "ts": 0, "dur": 25}]) == pytest.approx(17e-6)
