import math

import pytest
import torch
from torch import nn
from torch.testing import assert_close

from asr.backends.cpu.backend import CpuBackend
from asr.families.whisper.subsampling import WhisperSubsampling
from asr.model.positions import SinusoidalPositions
from tests.support import random_memory, toy_model


def copy_attention(theirs, projections, output):
    theirs.in_proj_weight.copy_(torch.cat([layer.weight for layer in projections]))
    theirs.in_proj_bias.copy_(torch.cat([layer.bias for layer in projections]))
    theirs.out_proj.load_state_dict(output.state_dict())


def torch_layer(kind, block, residual, residuals):
    layer = kind(16, 2, 32, dropout=0.0, batch_first=True, norm_first=residual == "pre-norm")
    copy_attention(layer.self_attn, [block.attention.query_key_value], block.attention.output)
    layer.linear1.load_state_dict(block.feed_forward.expand.state_dict())
    layer.linear2.load_state_dict(block.feed_forward.contract.state_dict())
    for number, around in enumerate(residuals, start=1):
        nn.init.normal_(around.norm.weight)
        getattr(layer, f"norm{number}").load_state_dict(around.norm.state_dict())
    return layer


@pytest.mark.parametrize("residual", ["pre-norm", "post-norm"])
@torch.no_grad()
def test_the_encoder_layer_equals_torchs(residual):
    block, memory = toy_model(residual=residual).encoder.blocks[0], random_memory([7, 4])
    theirs = torch_layer(
        nn.TransformerEncoderLayer, block, residual, [block.around_attention, block.around_feed_forward]
    )
    ours = block(memory.output, memory.key_bias[:, None, None], memory.mask)
    assert_close(ours[memory.mask], theirs(memory.output, src_key_padding_mask=~memory.mask)[memory.mask])


@pytest.mark.parametrize("residual", ["pre-norm", "post-norm"])
@torch.no_grad()
def test_the_decoder_layer_equals_torchs(residual):
    decoder, memory, x = toy_model(residual=residual).decoder, random_memory([7, 4]), torch.randn(2, 5, 16)
    block, state = decoder.blocks[0], decoder.start(memory)
    residuals = [block.around_attention, block.around_cross_attention, block.around_feed_forward]
    theirs, cross = torch_layer(nn.TransformerDecoderLayer, block, residual, residuals), block.cross_attention
    copy_attention(theirs.multihead_attn, [cross.query, cross.key_value], cross.output)
    causal = torch.ones(5, 5, dtype=torch.bool).triu(1)
    ours, _ = block(x, state.advance(1, 5), 1, state.layers[0], state, False)
    assert_close(ours, theirs(x, memory.output, causal, memory_key_padding_mask=~memory.mask))


def test_only_a_pre_norm_stack_has_a_final_norm():
    assert {"encoder.norm.weight", "decoder.norm.weight"} <= toy_model().state_dict().keys()
    assert not {"encoder.norm.weight", "decoder.norm.weight"} & toy_model(residual="post-norm").state_dict().keys()


def test_positions_follow_the_closed_form():
    table = SinusoidalPositions(8)(torch.arange(50))
    for position, pair in [(0, 0), (3, 1), (49, 3)]:
        angle = position / 10000 ** (2 * pair / 8)
        assert table[position, 2 * pair : 2 * pair + 2].tolist() == pytest.approx(
            [math.sin(angle), math.cos(angle)], abs=1e-5
        )


def test_one_matrix_embeds_and_scores_tokens():
    decoder = toy_model(vocabulary=999, width=64).decoder
    assert [name for name, tensor in decoder.state_dict().items() if 999 in tensor.shape] == ["embedding.weight"]
    assert decoder.embedding.weight.std().item() == pytest.approx(1 / 8, rel=0.05)
    assert decoder.scale == 8


def test_dropout_acts_only_in_training():
    model, audio = toy_model(), (torch.randn(1, 4000), torch.tensor([4000]))
    assert torch.equal(model.encode(*audio).output, model.encode(*audio).output)
    assert not torch.equal(model.train().encode(*audio).output, model.encode(*audio).output)


@pytest.mark.parametrize("samples", [1, 159, 160, 639, 640, 641, 16000])
@pytest.mark.parametrize("window_frames", [None, 100])
def test_the_host_knows_how_many_frames_a_clip_gives(samples, window_frames):
    model = toy_model(window_frames=window_frames)
    assert model.encode(torch.randn(1, samples), torch.tensor([samples])).frames.item() == model.encoded_frames(samples)


@pytest.mark.parametrize("frames", [2, 300, 2900, 2990, 2995, 3000])
@torch.no_grad()
def test_thinned_padding_holds_frames_of_the_full_window_and_weighs_as_much(frames):
    stem, features = WhisperSubsampling(4, 1500, 8), torch.full((1, 4, min(frames + 5, 3000)), -0.7)
    features[..., :frames] = torch.randn(1, 4, frames)
    thinned, full = (stem(features, torch.tensor([frames]), full_window=full_window) for full_window in (False, True))
    kept = thinned.output[thinned.key_bias.isfinite()]
    assert thinned.key_bias.exp().sum().item() == pytest.approx(1500)
    assert len(kept) <= frames // 2 + 125
    assert (kept[:, None] - full.output[0]).abs().amax(-1).amin(1).max() < 1e-5
    assert_close(kept[: frames // 2], full.output[0, : frames // 2])


@pytest.mark.parametrize("prepare", [lambda _: None, CpuBackend().prepare_training])
def test_dropout_drops_its_share_and_keeps_the_mean(prepare):
    prepare(residual := toy_model(dropout=0.25).encoder.blocks[0].around_attention.train())
    kept = residual.after(torch.zeros(3, 4001, 16), torch.ones(3, 4001, 16))
    assert (kept == 0).float().mean((0, 1)).sub(0.25).abs().max() < 0.02 and abs(kept.mean() - 1) < 0.01
