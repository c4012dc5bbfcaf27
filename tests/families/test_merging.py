import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close

from asr.audio.windows import cut_windows
from asr.families.whisper.merging import MergedMemory, merge_frames
from asr.model.memory import Memory
from tests.support import sample_audio, toy_model


def with_padding(audio):
    """After the audio come a slot that stands for 16 frames, and one that stands for none."""
    sizes = torch.tensor([1.0] * len(audio) + [16, 0])
    return Memory(torch.cat([audio, torch.randn(2, 16)])[None], sizes.log()[None], torch.tensor([len(audio)]))


@given(st.integers(1, 60), st.lists(st.floats(0, 0.5), min_size=1, max_size=3))
def test_each_slot_is_the_mean_of_a_run_of_frames_and_the_padding_keeps_its_weight(frames, shares):
    memory = whole = with_padding(torch.randn(frames, 16))
    for share in shares:
        memory = merge_frames(memory, share)
    (slots,), (sizes,) = memory.slots, memory.key_bias.exp()
    assert slots[0] == 0 and set(slots.diff().tolist()) <= {0, 1} and memory.mask.shape == (1, frames)
    assert_close(sizes, torch.cat([slots.bincount(), torch.tensor([16.0])]))
    means = [whole.output[0, :frames][slots == slot].mean(0) for slot in slots.unique()]
    assert_close(memory.output[0], torch.cat([torch.stack(means), whole.output[0, frames:-1]]))


@torch.no_grad()
def test_merging_equal_frames_changes_neither_the_decoder_nor_its_attention_by_frame():
    decoder, tokens = toy_model().decoder, torch.randint(12, (2, 1, 5))
    clips = [
        with_padding(torch.randn(len(runs), 16).repeat_interleave(torch.tensor(runs), 0))
        for runs in ([2, 1, 2, 1, 2], [1, 2, 1])
    ]
    results = []
    for memory in (Memory.join(clips), MergedMemory.join([merge_frames(clips[0], 0.35), merge_frames(clips[1], 0.2)])):
        hidden, attention = decoder(tokens, decoder.start(memory), [(1, 0)])
        owners = torch.arange(2).repeat_interleave(5)
        results.append((hidden, (memory.by_frame(attention.flatten(0, 3), owners) * memory.mask[owners])[:, :8]))
    assert memory.slots.tolist() == [[0, 0, 1, 2, 2, 3, 4, 4], [0, 1, 1, 2, 0, 0, 0, 0]]
    assert_close(*results)


@pytest.mark.parametrize("full_window", [False, True])
def test_whisper_merges_frames_unless_the_full_window_is_asked_for(tiny, full_window):
    with torch.inference_mode():
        memory = tiny._model.encode([*cut_windows([sample_audio()], 30)], full_window).memory
    if full_window:
        assert type(memory) is Memory and memory.output.shape[1] == 1500
    else:
        # Tiny merges once: 0.3 of its 435 frames, and of its 95 slots of padding counted one and a half times.
        assert (int(memory.frames), memory.output.shape[1]) == (435, 435 + 95 - 173)
        assert float(memory.key_bias.exp().sum()) == pytest.approx(1500)
