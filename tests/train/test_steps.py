import pytest
import torch
from torch.nn.utils import parameters_to_vector
from torch.testing import assert_close

from asr.errors import AsrError
from asr.train.objectives.likelihood import smoothed_cross_entropy
from asr.train.optimiser import learning_rate
from tests.support import take_step


def weights(stepper):
    return parameters_to_vector(stepper.criterion.model.parameters()).detach()


def test_the_schedule_is_the_papers():
    peak = (512 * 4000) ** -0.5
    assert [learning_rate(step, peak, 4000) for step in (2000, 4000, 16000)] == pytest.approx(
        [3.494e-4, 6.988e-4, 3.494e-4], rel=1e-3
    )


def test_the_schedule_scales_to_the_run(make_stepper):
    optimiser = make_stepper("train.peak_rate=1", "train.warm_up=0.16", "train.cool_down=0.2")[0].optimiser
    assert [optimiser.rate(step) for step in (8, 16, 64, 100)] == pytest.approx([0.5, 1, 0.5, 0.4 / 20])


def test_label_smoothing_equals_torchs():
    logits, labels = torch.randn(5, 7), torch.randint(7, (5,))
    expected = torch.nn.functional.cross_entropy(logits, labels, label_smoothing=0.1, reduction="none")
    assert_close(smoothed_cross_entropy(logits.log_softmax(-1), labels, 0.1), expected)


def test_accumulation_gives_the_gradient_of_the_whole_batch(make_stepper):
    (whole, share), (pieces, small_share) = make_stepper(), make_stepper("train.device_seconds=2.6")
    assert len(share.passes) == 1 < len(small_share.passes)
    take_step(whole, 1, share)
    take_step(pieces, 1, small_share)
    assert_close(pieces.optimiser.gradients, whole.optimiser.gradients, atol=1e-5, rtol=0)
    assert whole.optimiser.gradients.norm() <= 5.0001


def test_running_out_of_memory_splits_the_batch_or_names_the_setting(make_stepper, monkeypatch):
    (roomy, share), (cramped, _) = make_stepper(), make_stepper()
    terms, capacity = cramped.criterion.terms, 2

    def limited(batch, progress):
        if len(batch.samples) > capacity:
            raise torch.OutOfMemoryError
        return terms(batch, progress)

    monkeypatch.setattr(cramped.criterion, "terms", limited)
    take_step(roomy, 1, share)
    take_step(cramped, 1, share)
    assert_close(cramped.optimiser.gradients, roomy.optimiser.gradients, atol=1e-5, rtol=0)
    capacity = 0
    with pytest.raises(AsrError, match=r"lower data\.max_seconds"):
        take_step(cramped, 2, share)


@pytest.mark.parametrize("precision", ["fp32", "bf16", "fp16"])
def test_a_step_that_is_not_finite_is_skipped_and_counted(make_stepper, precision):
    stepper, share = make_stepper(precision=precision)
    stepper.optimiser.loss_scale.clamp_(max=8)
    take_step(stepper, 1, share)
    before, state = weights(stepper), {name: value.clone() for name, value in stepper.optimiser.state().items()}
    hook = stepper.criterion.model.ctc.weight.register_hook(lambda gradient: gradient * torch.inf)
    take_step(stepper, 2, share)
    changed = {name for name, value in stepper.optimiser.state().items() if not torch.equal(value, state[name])}
    assert torch.equal(weights(stepper), before) and stepper.optimiser.skipped == 1
    assert changed == ({"skipped", "loss_scale"} if precision == "fp16" else {"skipped"})
    hook.remove()
    take_step(stepper, 3, share)
    assert weights(stepper).isfinite().all() and not torch.equal(weights(stepper), before)


def test_empty_transcripts_give_a_finite_loss(make_stepper, tmp_path):
    for path in sorted((tmp_path / "data/train").glob("*.txt"))[1:]:
        path.write_text("")
    stepper, share = make_stepper("train.device_seconds=1", "loss.guidance=ctc")
    take_step(stepper, 50, share)
    assert stepper.optimiser.skipped == 0 and stepper.optimiser.gradients.any()
