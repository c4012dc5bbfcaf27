"""What goes wrong only on a real card, as far as the stand-in device can be made to show it."""

import threading
from pathlib import Path

import pytest
import torch

import asr
from asr.backends.cuda.graphs import Graphs
from asr.backends.select import select_backend
from asr.model.transducer import Transducer, TransducerConfig
from asr.train.objectives.transducer import log_likelihood, step_scores
from tests.random_parakeet import write_random_parakeet
from tests.stand_in import CUDA, joining_stand_in, stand_in_cuda
from tests.support import sample_audio

NATIVE = Path(__file__).parents[1] / "promises/conformer-1"
HIDDEN_SHORTAGES = ["cuFFT error: CUFFT_INTERNAL_ERROR", "GET was unable to find an engine to execute this computation"]


@pytest.mark.parametrize("message", HIDDEN_SHORTAGES)
def test_a_library_that_runs_out_of_memory_gets_an_empty_cache_and_a_smaller_batch(message):
    events, clips = [], [(sample_audio()[2400:20000], 16000)] * 2

    def limited(_, inputs):
        events.append(len(inputs[0]))
        if events[-1] > 1:
            raise RuntimeError(message)

    with stand_in_cuda(), pytest.MonkeyPatch.context() as patch:
        recognizer = asr.load(NATIVE, device="cuda", precision="fp32")
        recognizer.module.filterbank.register_forward_pre_hook(limited)
        patch.setattr(torch.cuda, "empty_cache", lambda: events.append("emptied"))
        texts = [each.text for each in recognizer.transcribe_many(clips)]
    assert texts == ["the morning train"] * 2 and events == [2, "emptied", 1, 1]


def test_no_thread_works_on_a_side_stream_while_another_captures():
    """The stand-in gives all threads one stream, as torch does to every 32nd."""
    events = []

    def intrude():
        with joining_stand_in():
            graphs.replayer(lambda: events.append("other"))()

    def step():
        events.append("own")
        if len(events) == 3:  # the capture
            other.start()
            other.join(0.3)
            events.append("captured")

    with stand_in_cuda():
        graphs, other = Graphs(CUDA), threading.Thread(target=intrude)
        run = graphs.replayer(step)
        for _ in range(3):
            run()
        other.join()
    assert events == ["own", "own", "own", "captured", "other"]


def test_a_model_that_overflows_fp16_runs_in_bf16_or_says_so(tmp_path):
    theirs, clip = write_random_parakeet(tmp_path), (sample_audio()[:16000], 16000)
    theirs.encoder.layers[0].feed_forward1.linear1.weight.data *= 1e5
    theirs.save_pretrained(tmp_path)
    with stand_in_cuda(capability=(8, 0)):
        assert asr.load(tmp_path, device="cuda").transcribe(*clip, language="en").duration == 1
    with stand_in_cuda(capability=(7, 5)), pytest.raises(asr.AsrError, match="not numbers; try --precision fp32"):
        asr.load(tmp_path, device="cuda").transcribe(*clip, language="en")


def test_the_transducers_loss_never_waits_and_launches_no_more_for_more_clips():
    def operators(clips):
        with stand_in_cuda() as counts:
            head = Transducer(4, TransducerConfig(5, 4, 4, 1, "relu", (0, 1, 2), 3)).to(CUDA)
            frames, tokens = torch.randn(clips, 9, 4, device=CUDA), torch.ones(clips, 3, dtype=torch.long, device=CUDA)
            counts.reset()
            log_likelihood(
                step_scores(head, frames, tokens), 9 * tokens[:, 0], tokens.sum(1), (0, 1, 2)
            ).sum().backward()
        assert not counts.waits
        return counts.operators

    assert operators(2) == operators(12)


def test_audio_of_many_lengths_is_encoded_in_few_shapes_with_the_same_words():
    clips, shapes = [(sample_audio()[2400:end], 16000) for end in range(19000, 22000, 700)], set()
    expected = [asr.load(NATIVE, device="cpu").transcribe(*clip).text for clip in clips]
    with stand_in_cuda():
        recognizer = asr.load(NATIVE, device="cuda", precision="fp32")
        recognizer.module.filterbank.register_forward_pre_hook(lambda _, inputs: shapes.add(inputs[0].shape))
        assert [recognizer.transcribe(*clip).text for clip in clips] == expected
    assert len(shapes) == 1


@pytest.mark.parametrize("use", [lambda it: it.kernels("fp32"), lambda it: it.prepare_training(torch.nn.Identity())])
def test_convolutions_in_fp32_are_not_rounded_to_tf32(use):
    torch.backends.cudnn.allow_tf32 = True
    with stand_in_cuda():
        use(select_backend("cuda"))
    assert not torch.backends.cudnn.allow_tf32
