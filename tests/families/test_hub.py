import pytest
from filelock import FileLock
from huggingface_hub import constants

from asr.errors import AsrError
from asr.families import hub

SETTINGS = ["config.json", "generation_config.json", "tokenizer.json"]
SHARDS = ["model.safetensors.index.json", "model-00001-of-00002.safetensors", "model-00002-of-00002.safetensors"]


@pytest.mark.parametrize(
    ("present", "absent", "is_whole"),
    [
        ([*SETTINGS, "model.safetensors"], [], True),
        ([*SETTINGS, *SHARDS], [], True),
        ([*SETTINGS[:2], "model.safetensors"], SETTINGS[2:], True),
        (["model.safetensors"], SETTINGS[:1], True),  # a model that was trained here
        ([*SETTINGS[:2], "model.safetensors"], [], False),  # another program fetched only what it needed
        ([*SETTINGS, *SHARDS[:2]], [], False),
        (SETTINGS, [], False),
    ],
)
def test_the_network_is_used_only_if_the_cached_download_is_not_whole(tmp_path, monkeypatch, present, absent, is_whole):
    root, commit = tmp_path / "models--some--model", "a" * 40
    files = {"refs/main": commit} | {f".no_exist/{commit}/{name}": "" for name in absent}
    for name, text in (files | {f"snapshots/{commit}/{name}": '{"model_type": "whisper"}' for name in present}).items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(hub, "_download", lambda *_: "downloaded")
    assert hub.locate("some/model") == (root / "snapshots" / commit if is_whole else "downloaded")


@pytest.mark.parametrize("main", [None, "b" * 40])
def test_a_whole_copy_is_found_wherever_the_main_branch_points(tmp_path, monkeypatch, main):
    root = tmp_path / "models--some--model"
    for commit, names in (("a" * 40, [*SETTINGS, "model.safetensors"]), ("b" * 40, SETTINGS[:1])):
        (root / "snapshots" / commit).mkdir(parents=True)
        for name in names:
            (root / "snapshots" / commit / name).write_text('{"model_type": "whisper"}')
    if main:
        (root / "refs").mkdir()
        (root / "refs/main").write_text(main)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(hub, "_download", lambda *_: "downloaded")
    assert hub.locate("some/model") == root / "snapshots" / ("a" * 40)


@pytest.mark.parametrize(
    ("weights", "advice"), [("model.bin", "CTranslate2"), ("pytorch_model.bin", "save_pretrained")]
)
def test_weights_in_another_form_get_a_line_that_says_what_to_do(tmp_path, weights, advice):
    for name in ("config.json", weights):
        (tmp_path / name).write_text("{}")
    with pytest.raises(AsrError, match=advice):
        hub.locate(tmp_path)


def test_what_a_killed_download_left_is_cleared_but_not_a_running_ones(tmp_path, monkeypatch):
    (blobs := tmp_path / "models--some--model/blobs").mkdir(parents=True)
    for name in ("dead.1234.incomplete", "running.5678.incomplete"):
        (blobs / name).touch()
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(hub, "_download", lambda *_: "downloaded")
    with FileLock(tmp_path / ".locks/models--some--model/running.lock"):
        hub.locate("some/model")
    assert [path.name for path in blobs.iterdir()] == ["running.5678.incomplete"]
