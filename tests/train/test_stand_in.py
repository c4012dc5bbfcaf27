"""Training's CUDA branches, on a stand-in device that fails where its tensors meet the host's."""

import json
import shutil
import threading
from functools import partial

import pytest
import torch
from safetensors.torch import load_file, save_file
from torch.testing import assert_close

from asr.align.forced import ctc_forced_align
from asr.cluster import Cluster
from asr.data.batch import Batch
from asr.data.buckets import Bucket
from asr.errors import AsrError
from asr.families.hub import locate
from asr.train.loader import read_shards
from asr.train.pipeline import prepare
from asr.train.recipe_files import load_recipe
from asr.train.run_folder import RunFolder
from tests.stand_in import stand_in_cuda
from tests.support import NO_CHANCE, settings, take_step
from tests.train.launches import count_training

AUGMENTED = ["model.dropout=0.1", "augment.frequency_masks=2", "augment.time_masks_per_second=1"]
CTC_WAITS = ["_ctc_loss", "_ctc_loss_backward"]  # in each pass


@pytest.fixture(scope="module")
def toy_whisper(tmp_path_factory):
    """A corner of tiny's first layers."""
    folder, tiny, sizes = tmp_path_factory.mktemp("whisper"), locate("tiny"), {384: 8, 1536: 16}
    weights = {
        name: weight[tuple(slice(sizes.get(size, size)) for size in weight.shape)].clone()
        for name, weight in load_file(tiny / "model.safetensors").items()
        if ".layers." not in name or ".layers.0." in name
    }
    save_file(weights, folder / "model.safetensors")
    config = json.loads((tiny / "config.json").read_text()) | {"d_model": 8}
    for stack in ("encoder", "decoder"):
        config |= {f"{stack}_layers": 1, f"{stack}_ffn_dim": 16, f"{stack}_attention_heads": 2}
    (folder / "config.json").write_text(json.dumps(config))
    for name in ("tokenizer.json", "generation_config.json"):
        shutil.copyfile(tiny / name, folder / name)
    return folder


@pytest.fixture
def finetuning(toy, toy_whisper, tmp_path, monkeypatch):
    """Turns the toy recipe into one that fine-tunes. Scoring is left out: random weights write for a long time."""
    monkeypatch.setattr("asr.train.sources.pretrained.Pretrained._score", lambda self, scores: scores)
    (tmp_path / "data/toy.toml").write_text(
        f'extends = "finetune/tiny"\n[data]\ndev = ["train"]\n[augment]\njoin = 0\n[train]\ndecoded_clips = 0\n'
        f'[finetune]\nmodel = {json.dumps(str(toy_whisper))}\nlanguage = "en"\nrestyle = false\n'
    )


def test_the_stand_in_refuses_mixed_devices_and_counts_operators_and_waits():
    with stand_in_cuda() as counts:
        there = torch.ones(3, device="cuda", requires_grad=True)
        with pytest.raises(RuntimeError, match="on the host and on the device"):
            there + torch.ones(3)
        (there[None] * 2).sum().backward()
        assert there.grad.is_cuda and not counts.waits
        counts.reset()
        with torch.inference_mode():
            assert torch.nn.functional.linear(there.grad[None], there.grad[None]).item() == 12
    assert (counts.operators, len(counts.waits)) == (2, 1)


@pytest.mark.slow
def test_a_librispeech_step_is_within_its_operators_waits_and_shapes():
    counts, passes, shapes = count_training()
    assert passes == 1 and counts.waits == CTC_WAITS * passes
    assert counts.operators <= 4500 and len(shapes) <= 60


def test_forced_alignment_launches_no_more_for_more_frames():
    def operators(frames):
        with stand_in_cuda() as counts:
            tokens = torch.ones(2, 9, dtype=torch.long, device="cuda")
            ctc_forced_align(torch.zeros(2, frames, 3, device="cuda"), frames * tokens[:, 0], tokens, tokens.sum(1), 0)
        assert not counts.waits
        return counts.operators

    assert operators(20) == operators(400)


def roomier(bucket, batch):
    """So that there is padding of every kind, even if the batch happens to fill its bucket."""
    rows, samples, tokens = bucket(batch)
    return Bucket(rows + 2, samples + 5120, tokens + 8)


def assert_buckets_change_nothing(make_train_step, *recipe):
    on_cpu, shard = make_train_step(*recipe)
    shard = shard._replace(passes=shard.passes[0].split(3.5 * shard.passes[0].samples.shape[1] / 16000)[:1])
    on_cpu.backward(50, shard)
    with stand_in_cuda():
        on_device, _ = make_train_step(*recipe, device="cuda")
        on_device.criterion.bucket = partial(roomier, on_device.criterion.bucket)
        on_device.backward(50, shard)
        gradients, means = on_device.optimiser.gradients.cpu(), on_device.metrics.take_means(Cluster())
    assert means == pytest.approx(on_cpu.metrics.take_means(Cluster()), abs=1e-5, rel=1e-5)
    assert gradients.any()
    assert_close(gradients, on_cpu.optimiser.gradients, atol=1e-5, rtol=1e-4)


@pytest.mark.parametrize(
    "recipe",
    [
        ["loss.guidance=ctc"],
        ["loss.guidance=ctc", "loss.intermediate_ctc=0.3", "model.decoder.attention={kind='monotonic', noise=0}"],
        ["loss.guidance=diagonal", "model.encoder.norm=power", "model.decoder.views=learned"],
        ["model.decoder.generation=predicted-length"],
    ],
)
def test_padding_to_a_bucket_changes_no_loss_or_gradient(make_train_step, recipe):
    assert_buckets_change_nothing(make_train_step, *recipe)


def test_padding_to_a_bucket_changes_nothing_on_a_frozen_encoder(make_train_step, toy_whisper):
    frontend = f"model.frontend={{kind='pretrained', model='{toy_whisper}', free_layers=1}}"
    assert_buckets_change_nothing(make_train_step, frontend, "augment.speeds=[1]")


def test_padding_to_a_bucket_changes_nothing_in_fine_tuning(finetuning, make_train_step):
    def make(*recipe, **options):
        train_step, shard = make_train_step(*recipe, **options, no_chance=NO_CHANCE[1:])  # it has no dropout
        train_step.criterion.model.encoder.norm.weight.data *= 1.5  # so that it differs from its teacher
        return train_step, shard

    assert_buckets_change_nothing(make, "augment.tempo=1")


@pytest.mark.parametrize(("capability", "precision"), [((7, 5), "fp16"), ((9, 0), "bf16")])
def test_a_run_trains_saves_and_resumes_on_a_cpu(toy, command, tmp_path, monkeypatch, capability, precision):
    run = [*toy, *settings("loss.guidance=ctc", "train.optimiser=muon"), "--out", tmp_path / "out"]
    monkeypatch.setattr("asr.train.pipeline._score", lambda *_: {})  # decoding has its own tests on the stand-in
    with stand_in_cuda(capability):
        status, _, lines = command(*run, "--device", "cuda", "--max-steps", 2)
    assert status == 0 and any(f"{precision} on 1 x cuda" in line for line in lines)
    assert json.loads((tmp_path / "out/results.json").read_text())["skipped_steps"] == 0
    assert {each.dtype for each in load_file(tmp_path / "out/model.safetensors").values()} == {
        torch.float32,
        torch.uint8,
    }
    status, _, lines = command(*run, "--max-steps", 3)
    assert status == 0 and "asr: resuming at step 2 of 3" in lines


@pytest.mark.slow
@pytest.mark.parametrize(("weights", "precision"), [("all", "bf16"), ("lora", "fp16")])
def test_fine_tuning_saves_new_weights(
    finetuning, toy, toy_whisper, command, tmp_path, monkeypatch, weights, precision
):
    monkeypatch.setattr("asr.train.pipeline._score", lambda *_: {})
    flags = [*settings(f"finetune.weights={weights}", "train.batch_seconds=3"), "--precision", precision]
    with stand_in_cuda():
        assert command(*toy, *flags, "--device", "cuda", "--out", tmp_path / "out", "--max-steps", 2)[0] == 0
    name = "model.encoder.layers.0.fc1.weight"
    new, old = (load_file(folder / "model.safetensors")[name] for folder in (tmp_path / "out", toy_whisper))
    assert new.isfinite().all() and not torch.equal(new, old)


def test_fp16_waits_only_for_ctc_even_when_it_skips_a_step(make_train_step):
    with stand_in_cuda() as counts:
        train_step, shard = make_train_step(*AUGMENTED, "loss.guidance=ctc", precision="fp16", device="cuda")
        train_step.optimiser.restore({"skipped": torch.zeros(()), "loss_scale": torch.tensor(2.0**40)})
        counts.reset()
        take_step(train_step, 50, shard)
        assert counts.waits == CTC_WAITS
        assert (int(train_step.optimiser.skipped), train_step.optimiser.scaler.get_scale()) == (1, 2.0**39)


def test_running_out_of_memory_halves_the_padded_pass(make_train_step):
    roomy, shard = make_train_step()
    roomy.backward(1, shard)
    rows = []

    def limited(_, inputs):
        rows.append(len(inputs[0]))
        if rows[-1] > 5:
            raise torch.OutOfMemoryError

    with stand_in_cuda():
        cramped, _ = make_train_step(device="cuda")
        cramped.criterion.model.decoder.register_forward_pre_hook(limited)
        cramped.backward(1, shard)
        assert_close(cramped.optimiser.gradients.cpu(), roomy.optimiser.gradients, atol=1e-5, rtol=0)
    assert rows[0] >= 8 and len(rows) == 3


@pytest.mark.parametrize("cache_hours", [0, 1])
def test_shards_are_pinned_ahead_on_a_thread_that_ends_with_them(toy, tmp_path, monkeypatch, cache_hours):
    recipe = load_recipe(toy[1], [f"data.cache_hours={cache_hours}", "train.workers=1"])
    prepared = prepare(recipe, tmp_path / "data", RunFolder(tmp_path / "out"), Cluster())
    batches, threads, pinned = prepared.sampler.epoch(0), set(), Batch.pinned
    monkeypatch.setattr(Batch, "pinned", lambda batch: threads.add(threading.current_thread()) or pinned(batch))

    def transcripts(*device):
        shards = read_shards(prepared.train, iter(batches), recipe, Cluster(), *device)
        return [batch.transcripts for shard in shards for batch in shard.passes]

    with stand_in_cuda():
        assert transcripts(torch.device("cuda:0")) == transcripts()
        if not cache_hours:
            (tmp_path / "data/train/was-rising.wav").unlink()
            with pytest.raises(AsrError, match="was-rising"):
                transcripts(torch.device("cuda:0"))
    assert threads and not any(thread.is_alive() for thread in threads)
