from functools import partial

import pytest
import torch
from torch.nn.utils import parameters_to_vector
from torch.testing import assert_close

from asr.errors import AsrError
from asr.train.objectives.likelihood import smoothed_cross_entropy
from asr.train.optimiser import learning_rate
from tests.support import take_step


def weights(train_step):
    return parameters_to_vector(train_step.criterion.model.parameters()).detach()


def test_the_schedule_is_the_papers():
    peak = (512 * 4000) ** -0.5
    assert [learning_rate(step, peak, 4000) for step in (2000, 4000, 16000)] == pytest.approx(
        [3.494e-4, 6.988e-4, 3.494e-4], rel=1e-3
    )


def test_the_schedule_scales_to_the_run(make_train_step):
    optimiser = make_train_step("train.peak_rate=1", "train.warm_up=0.16", "train.cool_down=0.2")[0].optimiser
    assert [optimiser.rate(step) for step in (8, 16, 64, 100)] == pytest.approx([0.5, 1, 0.5, 0.4 / 20])


def test_label_smoothing_equals_torchs():
    logits, labels = torch.randn(5, 7), torch.randint(7, (5,))
    expected = torch.nn.functional.cross_entropy(logits, labels, label_smoothing=0.1, reduction="none")
    assert_close(smoothed_cross_entropy(logits.log_softmax(-1), labels, 0.1), expected)


def test_accumulation_gives_the_gradient_of_the_whole_batch(make_train_step):
    (whole, shard), (pieces, small_share) = make_train_step(), make_train_step("train.device_seconds=2.6")
    assert len(shard.passes) == 1 < len(small_share.passes)
    take_step(whole, 1, shard)
    take_step(pieces, 1, small_share)
    assert_close(pieces.optimiser.gradients, whole.optimiser.gradients, atol=1e-5, rtol=0)
    assert whole.optimiser.gradients.norm() <= 5.0001


def test_running_out_of_memory_splits_the_batch_or_names_the_setting(make_train_step, monkeypatch):
    (roomy, shard), (cramped, _) = make_train_step(), make_train_step()
    terms, capacity = cramped.criterion.terms, 2

    def limited(batch, progress):
        if len(batch.samples) > capacity:
            raise torch.OutOfMemoryError
        return terms(batch, progress)

    monkeypatch.setattr(cramped.criterion, "terms", limited)
    take_step(roomy, 1, shard)
    take_step(cramped, 1, shard)
    assert_close(cramped.optimiser.gradients, roomy.optimiser.gradients, atol=1e-5, rtol=0)
    capacity = 0
    with pytest.raises(AsrError, match=r"lower data\.max_seconds"):
        take_step(cramped, 2, shard)


@pytest.mark.parametrize("precision", ["fp32", "bf16", "fp16"])
def test_a_step_that_is_not_finite_is_skipped_and_counted(make_train_step, precision):
    train_step, shard = make_train_step(precision=precision)
    train_step.optimiser.restore({"skipped": torch.zeros(()), "loss_scale": torch.tensor(8.0)})
    take_step(train_step, 1, shard)
    before, state = weights(train_step), {name: value.clone() for name, value in train_step.optimiser.state().items()}
    hook = train_step.criterion.model.ctc.register_full_backward_pre_hook(lambda _, given: (given[0] * torch.inf,))
    take_step(train_step, 2, shard)
    changed = {name for name, value in train_step.optimiser.state().items() if not torch.equal(value, state[name])}
    assert torch.equal(weights(train_step), before) and train_step.optimiser.skipped == 1
    assert changed == ({"skipped", "loss_scale", "finite_steps"} if precision == "fp16" else {"skipped"})
    hook.remove()
    take_step(train_step, 3, shard)
    assert weights(train_step).isfinite().all() and not torch.equal(weights(train_step), before)


def test_the_loss_scale_is_resumed_from_a_checkpoint_of_either_age(make_train_step):
    (first, shard), (second, _) = make_train_step(precision="fp16"), make_train_step(precision="fp16")
    first.optimiser.restore(
        {"skipped": torch.zeros(()), "loss_scale": torch.tensor(9.5)}
    )  # as version 1 was first written
    take_step(first, 1, shard._replace(passes=[]))
    second.optimiser.restore(first.optimiser.state())
    assert second.optimiser.scaler.state_dict() == first.optimiser.scaler.state_dict()
    assert (second.optimiser.state()["loss_scale"], second.optimiser.state()["finite_steps"]) == (9.5, 1)


def test_empty_transcripts_give_a_finite_loss(make_train_step, tmp_path):
    for path in sorted((tmp_path / "data/train").glob("*.txt"))[1:]:
        path.write_text("")
    train_step, shard = make_train_step("train.device_seconds=1", "loss.guidance=ctc")
    take_step(train_step, 50, shard)
    assert train_step.optimiser.skipped == 0 and train_step.optimiser.gradients.any()


def test_half_weights_give_autocasts_gradients_and_leave_the_model_in_fp32(make_train_step):
    train_step, shard = make_train_step(precision="bf16")
    model = train_step.criterion.model
    for number in (1, 2):  # the second has new weights to copy
        with train_step.autocast():
            terms = train_step.criterion.terms(shard.passes[0], 0)
        loss = sum(term.weight * term.total for term in terms.values()) / shard.labels
        expected = parameters_to_vector(each.contiguous() for each in torch.autograd.grad(loss, model.parameters()))
        train_step.backward(number, shard)
        assert_close(train_step.optimiser.gradients, expected, atol=1e-6, rtol=0)
        train_step.update(number)
    assert {parameter.dtype for parameter in model.parameters()} == {torch.float32}


def test_compiled_blocks_share_their_graphs_and_keep_their_gradients_and_names(make_train_step, monkeypatch):
    graphs = []

    def record(graph, _):  # in place of Inductor, which takes minutes
        graphs.append(graph)
        return graph.forward

    monkeypatch.setattr(torch, "compile", partial(torch.compile, backend=record, fullgraph=True))
    (plain, shard), (compiled, _) = make_train_step(), make_train_step("train.compile=true")
    plain.backward(1, shard)
    compiled.backward(1, shard)
    assert_close(compiled.optimiser.gradients, plain.optimiser.gradients)
    assert 2 <= len(graphs) <= 3  # for four blocks; the decoder's first takes a view, and may get its own
    assert compiled.criterion.model.state_dict().keys() == plain.criterion.model.state_dict().keys()


def test_a_failure_to_compile_names_the_setting(make_train_step, monkeypatch):
    def no_compiler(*_):
        raise OSError("no compiler")

    monkeypatch.setattr(torch, "compile", partial(torch.compile, backend=no_compiler))
    train_step, shard = make_train_step("train.compile=true")
    with pytest.raises(AsrError, match=r"train\.compile=false"):
        train_step.backward(1, shard)


@pytest.mark.parametrize(("attention", "is_last_alone"), [("softmax", False), ("monotonic", True), ("location", True)])
def test_attention_that_can_tell_the_last_frame_is_guided_to_stop_only_there(make_train_step, attention, is_last_alone):
    train_step, shard = make_train_step(f"model.decoder.attention={attention}")
    forward = train_step.criterion.forward(shard.passes[0], 1.0)
    for spans, labels, frames in zip(forward.spans, forward.batch.label_lengths, forward.memory.frames, strict=True):
        assert (spans[labels - 1].nonzero().flatten().tolist() == [frames - 1]) == is_last_alone


def test_intermediate_ctc_trains_only_the_lower_half_of_the_encoder(make_train_step):
    train_step, shard = make_train_step("loss.intermediate_ctc=0.25")
    model, terms = train_step.criterion.model, train_step.criterion.terms(shard.passes[0], 0.5)
    assert (terms["ctc"].weight, terms["intermediate_ctc"].weight) == pytest.approx((0.225, 0.075))
    weights = [block.feed_forward.expand.weight for block in model.encoder.blocks]
    lower, upper = torch.autograd.grad(terms["intermediate_ctc"].total, weights, allow_unused=True)
    assert lower.any() and upper is None


def test_muon_goes_on_from_its_stored_state(make_train_step):
    (unbroken, shard), (resumed, _) = (make_train_step("train.optimiser=muon") for _ in range(2))
    take_step(unbroken, 1, shard)
    resumed.criterion.model.load_state_dict(unbroken.criterion.model.state_dict())
    resumed.optimiser.restore(unbroken.optimiser.state())
    for each in (unbroken, resumed):
        take_step(each, 2, shard)
    assert_close(resumed.criterion.model.state_dict(), unbroken.criterion.model.state_dict(), atol=0, rtol=0)
