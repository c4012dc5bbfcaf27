"""Training on the device."""

import pytest
import torch

from tests.support import NO_CHANCE, settings, take_step

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("precision", ["auto", "fp16"])
def test_a_tiny_model_learns_its_corpus(device, toy, command, tmp_path, precision):
    if (device, precision) == ("cpu", "fp16"):
        pytest.skip("fp16 is for GPUs")
    flags = ["--device", device, "--precision", precision, "--out", tmp_path / "out", "--max-steps", 300]
    status, printed, _ = command(*toy, *settings(*NO_CHANCE, "train.batch_seconds=9"), *flags)
    assert status == 0 and printed.startswith("train: WER 0.00%")


@pytest.mark.parametrize("guidance", ["none", "ctc"])
def test_a_step_matches_the_cpus(device, exact_fp32, make_train_step, guidance):
    gradients = []
    for each in ("cpu", device):
        train_step, shard = make_train_step(f"loss.guidance={guidance}", device=each)
        take_step(train_step, 50, shard)
        gradients.append(train_step.optimiser.gradients.cpu())
    assert gradients[0].abs().max() > 0.02
    torch.testing.assert_close(gradients[1], gradients[0], atol=2e-3, rtol=0)


def test_a_run_from_the_device_resumes_on_the_cpu_and_back(device, toy, command, tmp_path):
    assert command(*toy, "--device", device, "--out", tmp_path / "out", "--max-steps", 2)[0] == 0
    for step, each in ((2, "cpu"), (4, device)):
        status, _, lines = command(*toy, "--device", each, "--out", tmp_path / "out", "--max-steps", step + 2)
        assert status == 0 and any(f"resuming at step {step}" in line for line in lines)


def test_the_host_waits_for_the_device_nowhere_in_our_part_of_a_step(cuda, make_train_step, monkeypatch):
    augmented = ["augment.frequency_masks=2", "augment.time_masks_per_second=1", "loss.guidance=ctc"]
    # Torch's own CTC kernel copies its lengths to the device, so the test looks at everything around it.
    monkeypatch.setattr(torch.nn.functional, "ctc_loss", lambda scores, *_, **__: -scores.mean())
    train_step, shard = make_train_step(*augmented, precision="fp16", device=cuda)
    take_step(train_step, 50, shard)
    before = train_step.criterion.model.ctc.weight.clone()
    torch.cuda.set_sync_debug_mode("error")
    try:
        for step in range(51, 71):
            take_step(train_step, step, shard)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert not torch.equal(train_step.criterion.model.ctc.weight, before)
