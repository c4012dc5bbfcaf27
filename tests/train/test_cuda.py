"""Run by `make cuda` on a machine with a GPU, and skipped elsewhere."""

import pytest
import torch

import asr
from tests.support import NO_CHANCE, SAMPLE, SAMPLE_TEXT, sample_audio, settings, take_step, word_errors

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")


@pytest.mark.parametrize("precision", ["auto", "fp16", "fp32"])
def test_whisper_transcribes_a_batch(precision):
    recognizer = asr.load("tiny", device="cuda", precision=precision)
    whole, short = recognizer.transcribe_many([SAMPLE, (sample_audio()[:56000], 16000)], hotwords=["station"])
    assert word_errors(SAMPLE_TEXT, whole.text) == word_errors(SAMPLE_TEXT.split(".")[0], short.text) == 0


@pytest.mark.parametrize("precision", ["auto", "fp16"])
def test_a_tiny_model_learns_its_corpus(toy, command, tmp_path, precision):
    flags = ["--device", "cuda", "--precision", precision, "--out", tmp_path / "out", "--max-steps", 300]
    status, printed, _ = command(*toy, *settings(*NO_CHANCE, "train.batch_seconds=9"), *flags)
    assert status == 0 and printed.startswith("train: WER 0.00%")


def test_a_step_matches_the_cpus(make_train_step):
    (on_cpu, shard), (on_gpu, _) = make_train_step(), make_train_step(device="cuda")
    take_step(on_cpu, 1, shard)
    take_step(on_gpu, 1, shard)
    torch.testing.assert_close(on_gpu.optimiser.gradients.cpu(), on_cpu.optimiser.gradients, atol=2e-3, rtol=0)


def test_the_host_waits_for_the_device_nowhere_in_our_part_of_a_step(make_train_step, monkeypatch):
    augmented = ["augment.frequency_masks=2", "augment.time_masks_per_second=1", "loss.guidance=ctc"]
    # Torch's own CTC kernel copies its lengths to the device, so the test looks at everything around it.
    monkeypatch.setattr(torch.nn.functional, "ctc_loss", lambda scores, *_, **__: -scores.mean())
    train_step, shard = make_train_step(*augmented, precision="fp16", device="cuda")
    take_step(train_step, 50, shard)
    before = train_step.criterion.model.ctc.weight.clone()
    torch.cuda.set_sync_debug_mode("error")
    try:
        for step in range(51, 71):
            take_step(train_step, step, shard)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert not torch.equal(train_step.criterion.model.ctc.weight, before)
