import json
from itertools import product
from types import SimpleNamespace

import pytest
import torch
from torch.testing import assert_close

import asr
from asr.train.objectives import config
from asr.train.objectives.error_rate import expected_errors, reinforce
from asr.train.objectives.forward import ForwardPass
from asr.train.objectives.guidance import CtcGuidance, DiagonalGuidance
from asr.train.objectives.scheduled_sampling import Parallel, Sequential, TwoPass
from asr.train.recipe_files import shipped_recipes
from tests.support import NO_CHANCE, SAMPLE_PARTS, assert_well_timed, random_memory, settings

ABLATIONS = [name for name in shipped_recipes() if name.startswith("an4/ablations/")]


@pytest.mark.slow
@pytest.mark.parametrize("name", ABLATIONS)
def test_an_ablation_learns_an_utterance_and_transcribes_it_once_saved(name, toy, command, tmp_path):
    for path in (tmp_path / "data/train").iterdir():
        if path.stem != "over-the-river":
            path.unlink()
    small = settings("model.width=32", "model.encoder.layers=2", "model.frontend.channels=4", "decode.beam_size=2")
    small += settings(*NO_CHANCE, "augment.speeds=[1]", "data.dev=train", "train.peak_rate=1e-2", "train.validations=1")
    assert command("train", name, *toy[2:], *small, "--out", tmp_path / "out", "--max-steps", 40)[0] == 0
    assert json.loads((tmp_path / "out/results.json").read_text())["skipped_steps"] == 0
    recognizer, clip = asr.load(tmp_path / "out"), tmp_path / "data/train/over-the-river.wav"
    transcript = recognizer.transcribe(clip)
    assert transcript.text == "over the river" and "river" in recognizer.transcribe(clip, hotwords=["river"]).text
    assert_well_timed(transcript)


def guided(attention, labels, frames, progress=0.0, spans=None):
    """A forward pass whose one head has `attention` [U, T], on a clip of so many `labels` and `frames`."""
    is_label = torch.arange(len(attention))[None] < labels
    batch = SimpleNamespace(
        labels=is_label, is_label=is_label, label_lengths=torch.tensor([labels]), label_count=labels
    )
    memory = SimpleNamespace(output=torch.zeros(1, attention.shape[1]), frames=torch.tensor([frames]))
    forward = ForwardPass(None, batch, None, memory, progress, (), None)
    forward.decoded, forward.spans = SimpleNamespace(attention=attention[None, None, :, None]), spans
    return forward


def test_diagonal_guidance_has_the_computed_value_fades_and_ignores_padding():
    objective = DiagonalGuidance(config.DiagonalGuide(weight=2.0, width=0.5, end=0.5))
    attention = torch.tensor([[0.75, 0.25], [0.5, 0.5]])
    for rows in (attention, torch.nn.functional.pad(torch.cat([attention, attention]), (0, 3))):
        term = objective(guided(rows, 2, 2, progress=0.25))["guidance"]
        assert term.total.item() == pytest.approx(0.75 * (1 - 2.718282**-0.5)) and term[1:] == (2, 1.0)


def test_ctc_guidance_has_the_computed_value_waits_and_ignores_padding():
    objective, spans = CtcGuidance(config.CtcGuide(start=0.2)), torch.tensor([[[1, 1, 0], [0, 0, 1], [0, 0, 0]]])
    attention = torch.tensor([[0.25, 0.25, 0.5], [0.5, 0.25, 0.25], [1.0, 0.0, 0.0]])
    assert objective(guided(attention, 2, 3, 0.1, spans)) == {}
    assert objective(guided(attention, 2, 3, 0.2, spans))["guidance"].total.exp().item() == pytest.approx(8, rel=1e-4)


@pytest.mark.parametrize("objective", [DiagonalGuidance(config.DiagonalGuide()), CtcGuidance(config.CtcGuide(start=0))])
def test_guidance_alone_moves_the_peak_onto_the_path(objective):
    logits, spans = torch.zeros(4, 8, requires_grad=True), (torch.arange(8) == 2 * torch.arange(4)[:, None])[None]
    optimiser = torch.optim.SGD([logits], lr=1)
    for _ in range(20):
        optimiser.zero_grad()
        objective(guided(logits.softmax(-1), 4, 8, spans=spans))["guidance"].total.backward()
        optimiser.step()
    assert logits.argmax(-1).tolist() == [0, 2, 4, 6]


@pytest.fixture
def forward(make_train_step):
    train_step, share = make_train_step()
    decoder = train_step.criterion.model.eval().decoder
    for block in decoder.blocks:  # so that it does more than echo its input
        block.feed_forward.contract.weight.data *= 10
    forward = train_step.criterion.forward(share.passes[0], progress=1.0)
    forward.memory = random_memory(forward.memory.frames.tolist(), width=32)
    return forward


def test_scheduled_sampling_that_keeps_every_token_is_teacher_forcing(forward):
    always, truth = config.Sampling(final=1.0), forward.batch.inputs
    assert torch.equal(Sequential(always)(forward), truth) and torch.equal(Parallel(always, 2)(forward), truth)
    assert_close(TwoPass(always)(forward), forward.model.decoder.embedding(truth))


def test_scheduled_sampling_that_keeps_none_is_greedy_decoding(forward):
    never, decoder, truth = config.Sampling(final=0.0, temperature=0.0), forward.model.decoder, forward.batch.inputs

    def likeliest(tokens):
        return decoder.logits(decoder(tokens[:, None], decoder.start(forward.memory)).hidden[:, 0]).argmax(-1)

    greedy = truth[:, :1]
    while greedy.shape != truth.shape:
        greedy = torch.cat([greedy, likeliest(greedy)[:, -1:]], dim=1)
    assert torch.equal(Sequential(never)(forward), greedy)
    assert torch.equal(Parallel(never, truth.shape[1])(forward), greedy)
    assert not torch.equal(Parallel(never, 1)(forward), greedy)
    assert_close(TwoPass(never)(forward)[:, 1:], decoder.embedding(likeliest(truth)[:, :-1]))


def test_both_error_rate_losses_have_the_gradient_of_the_expected_errors():
    logits, errors = torch.randn(4, dtype=torch.float64, requires_grad=True), torch.tensor([0.0, 2, 1, 5]).double()

    def gradient(loss):
        return torch.autograd.grad(loss, logits, retain_graph=True)[0]

    scores = logits.log_softmax(0)
    exact, draws = gradient((scores.exp() * errors).sum()), torch.tensor(list(product(range(4), repeat=3)))
    assert_close(gradient((scores[draws].sum(1).exp().detach() * reinforce(scores[draws], errors[draws])).sum()), exact)
    assert_close(gradient(expected_errors(scores, errors)), exact)


@pytest.mark.slow
@pytest.mark.parametrize("generation", ["predicted-length", "cut-at-stop"])
def test_a_non_autoregressive_decoder_learns_eight_utterances_and_decodes_them_in_one_pass(
    generation, toy, command, tmp_path
):
    recipe = settings(*NO_CHANCE, f"model.decoder.generation={generation}", "decode.ctc_weight=0", "augment.speeds=[1]")
    recipe += settings("train.batch_seconds=11", "train.cool_down=0.3", "train.average=1")
    assert command(*toy, *recipe, "--out", tmp_path / "out", "--max-steps", 250)[0] == 0
    recognizer, passes = asr.load(tmp_path / "out"), []
    recognizer._model.module.decoder.blocks[0].register_forward_hook(lambda *_: passes.append(1))
    transcripts = recognizer.transcribe_many(sorted((tmp_path / "data/train").glob("*.wav")))
    assert [transcript.text for transcript in transcripts] == sorted(SAMPLE_PARTS) and len(passes) == 1
