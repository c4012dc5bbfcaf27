from collections import Counter
from dataclasses import replace
from itertools import islice

import numpy as np
import pyarrow
import pytest
from pyarrow import parquet

from asr.cluster import Cluster
from asr.data import parquet_shards
from asr.data.clips import Clip, measure
from asr.data.corpus import find_split, read_corpus
from asr.data.order import ClipOrder
from asr.data.utterance import Utterance
from asr.errors import AsrError
from asr.train.loader import read_shards
from asr.train.pipeline import prepare
from asr.train.recipe_files import load_recipe
from asr.train.run_folder import RunFolder
from tests.shards import write_shard, write_tar
from tests.support import SAMPLE, toy_run, write_manifest, write_noise


@pytest.fixture
def loose(tmp_path):
    toy_run(tmp_path / "loose")
    return read_corpus(tmp_path / "loose/train", [])


@pytest.mark.parametrize("name", ["data/train-0000{}-of-00002.parquet", "train/{}.parquet", "train-00{}.tar"])
def test_shards_give_what_loose_files_do_with_or_without_their_index(loose, tmp_path, name):
    for number, part in enumerate((loose[:5], loose[5:])):
        write_shard(tmp_path / "packed" / name.format(number), [replace(it, speaker="a") for it in part], 2)
    write_shard(tmp_path / "packed" / name.format(0).replace("train", "validation"), loose[:1])
    for _ in range(2):
        found = read_corpus(find_split(tmp_path / "packed", "train"), faults := [])
        assert [(each.text, each.speaker) for each in found] == [(each.text, "a") for each in loose] and not faults
        for ours, theirs in zip(measure(found, 0, faults), measure(loose, 0, faults), strict=True):
            assert ours.seconds == theirs.seconds and np.array_equal(ours.samples(), theirs.samples())
    assert len(read_corpus(find_split(tmp_path / "packed", "dev"), [])) == 1
    with pytest.raises(AsrError, match=r"several splits \(train, val\)"):
        read_corpus(tmp_path / "packed", [])


def test_times_beside_packed_audio_select_nothing_and_bad_rows_are_named(tmp_path):
    rows = [
        {"Audio": {"bytes": content}, "Sentence": text, "begin_time": 300.0, "end_time": 301.0, "id": 7}
        for content, text in [(SAMPLE.read_bytes(), "a  b"), (b"junk", "c"), (None, "d"), (SAMPLE.read_bytes(), None)]
    ]
    parquet.write_table(pyarrow.Table.from_pylist(rows), path := tmp_path / "a.parquet")
    (found,) = read_corpus(path, faults := [])
    assert found.text == "a b" and len(found.recording().read()) > 8 * 16000
    causes = ["2: its audio: not audio", "3: its audio: is empty", "4: has no text"]
    assert all(fault.startswith(f"{path}:{cause}") for fault, cause in zip(faults, causes, strict=True))


def test_a_tars_text_may_be_in_json_and_a_tar_that_is_cut_short_is_refused(tmp_path):
    audio, path = SAMPLE.read_bytes(), tmp_path / "a.tar"
    members = [("x/a.FLAC", audio), ("x/a.json", b'{"Text": "one", "language": "de"}'), ("x/._a.FLAC", b"")]
    write_tar(path, [*members, ("b.txt", b"two"), ("c.flac", audio), ("c.txt", b"\xff")])
    (found,) = read_corpus(path, faults := [])
    assert (found.text, found.language) == ("one", "de")
    assert faults == [f"{path}:b: has no audio files, and needs one", f"{path}:c: its text is not UTF-8"]
    whole = path.read_bytes()
    for size in (1000, whole.index(b"b.txt"), whole.index(b"b.txt") + 100):
        path.write_bytes(whole[:size])
        with pytest.raises(AsrError, match="cannot be read as an uncompressed tar file"):
            read_corpus(path, [])


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("data-00000.arrow", "is Arrow"),
        ("a.tar.gz", "compressed archive"),
        ("a.tfrecord", "TFRecord"),
        ("a.parquet", "cannot be read as Parquet"),
    ],
)
def test_a_format_that_cannot_be_read_is_named(tmp_path, name, cause):
    for each in (name, "state.json", "dataset_info.json"):
        (tmp_path / each).write_text("{}")
    for path in (tmp_path, tmp_path / name):
        with pytest.raises(AsrError, match=f"{name}: .*{cause}"):
            read_corpus(path, [])


def test_each_rank_reads_few_row_groups_once_and_any_step_can_be_resumed(loose, tmp_path, monkeypatch):
    write_shard(tmp_path / "packed/train.parquet", loose * 12, 4)
    recipe = load_recipe(
        str(tmp_path / "loose/toy.toml"), ["data.cache_hours=0", "train.batch_seconds=12", "train.workers=0"]
    )
    reads, read = [], parquet_shards.ParquetRow._read_group
    monkeypatch.setattr(parquet_shards, "POOL_BYTES", 900_000)  # six groups
    prepared = prepare(recipe, tmp_path / "packed", RunFolder(tmp_path / "out"), Cluster())
    monkeypatch.setattr(parquet_shards.ParquetRow, "_read_group", lambda row: reads.append(row.group) or read(row))
    epoch = prepared.sampler.epoch(0)
    assert sorted(clip for batch in epoch for each in batch for clip in each.clips) == list(range(96))

    def heard(batches, cluster=Cluster(), workers=0):
        parquet_shards._groups.clear()
        reads.clear()
        own = replace(recipe, train=replace(recipe.train, workers=workers))
        shards = read_shards(prepared.train, iter(batches), own, cluster)
        return [sorted(float(row.abs().max()) for each in shard.passes for row in each.samples) for shard in shards]

    whole = heard(epoch)
    assert sorted(reads) == list(range(24)) and sum(size for size, _ in parquet_shards._groups.values()) <= 900_000
    assert heard(islice(prepared.sampler.batches(3), len(epoch) - 3), workers=1) == whole[3:]
    halves = [heard(epoch, Cluster(rank, 2)) for rank in range(2)]
    assert [sorted(first + second) for first, second in zip(*halves, strict=True)] == whole and len(reads) < 20


def test_weights_give_each_corpus_its_share_of_the_audio_and_every_clip_its_turn():
    utterance = Utterance("", "", "", "")
    clips = [Clip(utterance, 2.0)] * 90 + [Clip(utterance, 1.0, corpus=1)] * 20
    first, second = (np.concatenate([*ClipOrder(clips, (1, 1), 0).pools(epoch)]).tolist() for epoch in range(2))
    assert Counter(clip >= 90 for clip in first) == {False: 50, True: 100}
    counts = Counter(first + second)
    assert {counts[clip] for clip in range(90)} == {1, 2} and {counts[clip] for clip in range(90, 110)} == {10}


def test_durations_are_trusted_unless_a_sample_of_them_is_wrong(tmp_path):
    audio = str(write_noise(tmp_path / "a.wav", 2))

    def clips(durations):
        rows = [{"id": number, "path": audio, "text": "a", "duration": each} for number, each in enumerate(durations)]
        return measure(read_corpus(write_manifest(tmp_path / "a.jsonl", rows), []), 0, [])

    assert {clip.seconds for clip in clips([2000] * 300)} == {2}
    right, wrong, *_ = clips([2.1, 0.5, *[2] * 300])
    assert (right.seconds, len(right.samples()), wrong.seconds) == (2.1, 32000, 0.5)
    with pytest.raises(AsrError, match=r"a\.jsonl:2: .* lasts 2\.0 s, and not the stated 0\.5 s"):
        wrong.samples()


@pytest.mark.parametrize("names", [("a-train-0", "a-val-0"), ("training-0", "testing-0"), ("a_0", "a_eval")])
def test_held_out_shards_are_never_read_with_the_others(loose, tmp_path, names):
    for name in names:
        write_shard(tmp_path / "packed" / f"{name}.tar", loose[:1])
    with pytest.raises(AsrError, match="several splits"):
        read_corpus(tmp_path / "packed", [])


@pytest.mark.parametrize("name", ["metadata.jsonl", "list.jsonl"])
def test_a_leftover_archive_hides_no_manifest(tmp_path, name):
    write_manifest(tmp_path / name, [{"path": str(SAMPLE), "text": "a"}])
    write_tar(tmp_path / "backup.tar", [("notes.md", b"b")])
    assert [each.text for each in read_corpus(tmp_path, [])] == ["a"]
