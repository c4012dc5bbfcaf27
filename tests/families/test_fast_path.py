"""Base as a CPU runs it by default (int8, merged frames, a pruned beam), against the same weights with none of them.

Divergences and scores are smooth, where a count of errors would move with the processor's rounding.
"""

from copy import copy
from dataclasses import replace
from itertools import pairwise

import pytest
import torch

from asr.audio.windows import cut_windows
from asr.backends.cpu.autotune import KernelChoice
from asr.backends.cpu.backend import CpuBackend
from asr.data.corpus import read_corpus
from asr.families import load_model
from asr.families.base.model import SearchOptions
from asr.families.hub import locate
from asr.families.model_set import ModelSet
from asr.recognizer import Recognizer
from asr.text.normalise import fold

pytestmark = pytest.mark.slow


def base(*kernels):
    model = load_model(locate("base"))
    model.prepare(CpuBackend(), KernelChoice(*kernels).kernels())
    return model


@pytest.fixture(scope="module")
def fast(compiled):
    return base("int8-tiled", "int16", "fp16-ancestors", "fp16-streamed")


@pytest.fixture(scope="module")
def unrounded():
    """With the shortcuts, but in fp32, for the tests of a text: int8 rounds differently on each processor."""
    return base("fp32", "fp32-fused", "fp32-plain", "fp32-plain")


@pytest.fixture(scope="module")
def utterances(real_data):
    short = (
        u for u in read_corpus(real_data / "librispeech/dev-other", []) if 3 < u.recording().declared_seconds() < 7
    )
    return list(short)[::6]


@pytest.fixture(scope="module")
def windows(utterances):
    return [next(cut_windows([utterance.recording().read()], 30)) for utterance in utterances]


@pytest.fixture(scope="module")
@torch.inference_mode()
def searched(unrounded, windows):
    """With a pruned beam, and with the whole beam."""
    encoded, prompts = unrounded.encode(windows), [unrounded.tokenizer.prompt("en", "transcribe", "")] * len(windows)
    whole = copy(unrounded)
    whole.prunes_beam = False
    return [model.search(replace(encoded, state=None), prompts, SearchOptions(5)) for model in (unrounded, whole)]


@torch.inference_mode()
def test_int8_and_merging_keep_the_distribution_of_the_next_token(fast, unrounded, windows, searched):
    exact, prompt = unrounded, fast.tokenizer.prompt("en", "transcribe", "")
    divergences = []
    for window, hypothesis in zip(windows, searched[0], strict=True):
        audio, tokens = torch.from_numpy(window.samples)[None], torch.tensor([[prompt + hypothesis.tokens]])
        memories = exact.module.encode(audio, torch.tensor([audio.shape[1]])), fast.encode([window]).memory
        expected, found = (
            decoder.logits(decoder(tokens, decoder.start(memory)).hidden[0, 0, len(prompt) - 1 :]).log_softmax(-1)
            for decoder, memory in zip((exact.module.decoder, fast.module.decoder), memories, strict=True)
        )
        divergences += (expected.exp() * (expected - found)).sum(-1).tolist()
    # It is 0.008 nats. A further merge low in the encoder, which loses words in conversation, gives 0.018.
    assert sum(divergences) / len(divergences) < 0.014


def test_frames_are_merged_inside_the_encoder_and_keep_their_weight(fast, windows):
    biases = []
    hooks = [
        block.register_forward_pre_hook(lambda _, given: biases.append(given[1]))
        for block in fast.module.encoder.blocks
    ]
    with torch.inference_mode():
        biases.append(fast.encode(windows[:1]).memory.key_bias)
    for hook in hooks:
        hook.remove()
    slots = [int(bias.isfinite().sum()) for bias in biases]
    # Shares of 0.2 and 0.3, in which the padding, 40% and then 30% of the slots, counts one and a half times.
    merged = [1 - after / before for before, after in pairwise(slots)]
    assert merged == pytest.approx([0, 0, 0.2 * 1.2, 0, 0, 0.3 * 1.15], abs=0.01)
    assert [float(bias.exp().sum()) for bias in biases] == pytest.approx([1500] * 7)


def test_the_pruned_beam_finds_nearly_what_the_whole_one_does(searched):
    pruned, whole = (sum(sum(hypothesis.scores) for hypothesis in hypotheses) for hypotheses in searched)
    assert pruned > whole - 2  # it is 0.7 nats behind, and greedy decoding is 3.9


def test_a_doubtful_word_does_not_become_a_fluent_loop(unrounded, real_data):
    clip = real_data / "librispeech/dev-other/1686/142278/1686-142278-0008.flac"  # "Margaret!"
    assert 1 <= len(Recognizer(ModelSet(unrounded)).transcribe(clip, language="en").text.split()) <= 3


def test_a_distant_voice_in_a_meeting_keeps_its_short_words(unrounded, real_data):
    text = (
        Recognizer(ModelSet(unrounded)).transcribe(real_data / "conversation/meetings/trn09.flac", language="en").text
    )
    assert "i mean i guess" in fold(text) and "right okay" in fold(text)
    assert text.count(".") + text.count("?") >= 6
