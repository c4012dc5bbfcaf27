import json

import pytest
import torch
from safetensors.torch import save_file
from torch.testing import assert_close

from asr.errors import AsrError
from asr.families import load_model
from asr.families.native.model import DecodingDefaults, NativeModel
from asr.families.native.tokenizer import PieceTokenizer
from tests.support import toy_model


def test_one_file_holds_the_whole_model(tmp_path):
    tokenizer = PieceTokenizer.train(["a cab", "bad cad"], 12)
    model = toy_model(vocabulary=tokenizer.size, decoder={"attention": {"kind": "location", "layers": [1]}})
    model.filterbank.fit([torch.randn(8000)])
    NativeModel(model, tokenizer, DecodingDefaults(7, 0.4, 9.0, ((1, 0),))).save(tmp_path)
    loaded = load_model(tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["model.safetensors"]
    assert loaded.module.config == model.config and loaded.defaults == DecodingDefaults(7, 0.4, 9.0, ((1, 0),))
    assert loaded.tokenizer.decode(tokenizer.encode("a bad cab")) == " a bad cab"
    assert_close(loaded.module.state_dict(), model.state_dict(), atol=0, rtol=0)


def test_a_newer_format_and_a_pickle_are_refused(tmp_path):
    path = tmp_path / "model.safetensors"
    save_file({}, path, {"lockstep": json.dumps({"kind": "model", "version": 99})})
    with pytest.raises(AsrError, match="version 99 needs a newer"):
        load_model(tmp_path)
    torch.save({"weights": torch.ones(1)}, path)
    with pytest.raises(AsrError, match="cannot be read"):
        load_model(tmp_path)
