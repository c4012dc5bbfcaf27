import pytest
from huggingface_hub import constants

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
