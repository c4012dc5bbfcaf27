"""The encoder under a chunk mask, and on a stream's caches."""

import pytest
import torch
from torch.testing import assert_close

from asr.errors import UsageError
from asr.model.chunks import Chunks
from tests.support import toy_model

CHUNKED = {"chunk_seconds": [0.24, 0.48, 0], "left_seconds": 0.4}
KINDS = {
    "transformer": ("conv2d", {}, {}),
    "with convolution": ("conv2d", {"convolution": 15}, {}),  # which reaches further back than a chunk is long
    "conformer": ("depthwise", {"block": "conformer", "convolution": 5}, {}),
    "views": ("depthwise", {"convolution": 3, "norm": "power"}, {"views": "learned"}),
}


@pytest.fixture(params=KINDS)
def encoder(request):
    frontend, encoder, decoder = KINDS[request.param]
    model = toy_model(CHUNKED | encoder, decoder, frontend={"kind": frontend, "channels": 4, "positions": "none"})
    return model.encoder.requires_grad_(False)


def masked(encoder, features, lengths=None):
    lengths = torch.tensor(lengths or [features.shape[2]] * len(features))
    return encoder.run_layers(encoder.stem(features, lengths), chunk=encoder.chunk_sizes[0])


def test_a_frame_sees_its_chunk_and_the_left_context():
    seen = Chunks(size=2, left=1).bias(torch.tensor([[0, 0, 0, 0, 0, -torch.inf]]))[0, 0] == 0
    assert ["".join(".x"[each] for each in row) for row in seen.tolist()] == [
        *["xx...."] * 2,
        *[".xxx.."] * 2,
        "...xx.",
        "...xxx",
    ]


def test_chunk_by_chunk_equals_the_masked_clip(encoder):
    features, cache, size = torch.randn(1, 80, 403), encoder.start(), encoder.chunk_sizes[0]
    parts = []
    for chunk in features[0].split(size * encoder.stem.stride, 1):
        parts += encoder.step([chunk], [cache])
        cache.keep(size)
    whole = masked(encoder, features)
    for layer in range(2):
        assert_close(torch.cat([part.view(layer) for part in parts], 1), whole.view(layer))


def test_later_audio_and_padding_change_no_earlier_chunk(encoder):
    features, size = torch.randn(2, 80, 300), encoder.chunk_sizes[0]
    length = 2 * size * encoder.stem.stride
    features[1, :, :length], features[1, :, length:] = features[0, :, :length], 0
    batch = masked(encoder, features, [300, length]).output
    assert batch.isfinite().all()
    assert_close(batch[:, : 2 * size], masked(encoder, features[:1, :, :length]).output.expand(2, -1, -1))


def test_frames_that_are_not_kept_leave_no_trace_and_streams_share_a_pass(encoder):
    first, second, other = torch.randn(3, 80, 8 * encoder.stem.stride)
    alone, shared, others = (encoder.start() for _ in range(3))
    for cache in (alone, shared):
        encoder.step([first], [cache])
        cache.keep(5)
    encoder.step([other], [shared])
    found = encoder.step([other[:, :19], second], [others, shared])
    assert_close(found[1].output, encoder.step([second], [alone])[0].output)
    assert_close(found[0].output, encoder.step([other[:, :19]], [encoder.start()])[0].output)


def test_each_batch_draws_a_size_and_files_get_the_widest():
    def outputs(model):
        return {model.encoder(features, torch.tensor([200])).output.sum().item() for _ in range(30)}

    features, frontend = torch.randn(1, 80, 200), {"channels": 4, "positions": "none"}
    model = toy_model(CHUNKED, frontend=frontend, dropout=0.0)
    memory = model.encoder.stem(features, torch.tensor([200]))
    by_size = {size: model.encoder.run_layers(memory, chunk=size).output.sum().item() for size in (6, 12, 0)}
    assert outputs(model) == {by_size[0]} and outputs(model.train()) == {*by_size.values()}
    model.encoder.chunk_sizes.remove(0)
    assert outputs(model.eval()) == {by_size[12]}


@pytest.mark.parametrize(
    ("frontend", "reason"),
    [({"channels": 4}, "positions"), ({"kind": "pretrained", "model": "tiny", "positions": "none"}, "whole clip")],
)
def test_a_frontend_that_cannot_stream_is_refused(frontend, reason):
    with pytest.raises(UsageError, match=reason):
        toy_model({"chunk_seconds": 0.32}, frontend=frontend)
