import json
import os
from itertools import product

import pytest
import torch
from torch.testing import assert_close

import asr
from asr.cluster import Cluster
from asr.data.sampler import Example
from asr.families import load_model
from asr.train.muon import Muon, orthogonalised
from asr.train.objectives.criterion import Criterion
from asr.train.objectives.transducer import log_likelihood
from asr.train.pipeline import prepare
from asr.train.recipe_files import load_recipe
from asr.train.run_folder import RunFolder
from asr.train.sources.frozen import FrozenEncoder
from tests.random_parakeet import write_random_parakeet
from tests.random_whisper import TOY, write_checkpoint
from tests.support import NO_CHANCE, SAMPLE, settings

ON_ENCODER = ["model.frontend=pretrained", "augment.speeds=[1]", "decode.beam_size=1"]


@pytest.fixture(autouse=True)
def features(tmp_path, monkeypatch):
    monkeypatch.setattr("asr.train.sources.on_encoder.cache_folder", lambda: tmp_path)
    return tmp_path / "features"


@pytest.fixture
def toy(toy, tmp_path):
    """With a word for each clip: its vocabulary is of letters, and CTC needs a frame of 80 ms for each."""
    for path in (tmp_path / "data/train").glob("*.txt"):
        path.write_text(path.read_text().split()[-1])
    return toy


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sources")
    for kind in ("tdt", "ctc"):
        write_random_parakeet(folder / kind, kind == "ctc")
    write_checkpoint(folder / "whisper", TOY)
    return folder


def prepared(toy, out, source, *more):
    table = f"model.frontend={{kind='pretrained', model='{source}'}}"
    recipe = load_recipe(toy[1], [*NO_CHANCE, *ON_ENCODER, table, *more])
    return recipe, prepare(recipe, out.parent / "data", RunFolder(out), Cluster())


@pytest.mark.parametrize(("source", "free"), [("ctc", 0), ("ctc", 1), ("whisper", 0), ("whisper", 1)])
def test_cached_frames_give_the_losses_and_gradients_of_the_audio(toy, tmp_path, sources, source, free):
    outcomes = []
    for gigabytes in (1, 0):
        more = f"data.feature_gigabytes={gigabytes}", f"model.frontend.free_layers={free}"
        recipe, run = prepared(toy, tmp_path / f"out{gigabytes}", sources / source, *more)
        batch = run.train.batch([Example((clip,), 1.0, 1.0) for clip in (0, 3, 5)])
        assert batch.is_encoded == bool(gigabytes)
        terms = Criterion(run.model.train(), recipe, run.train).terms(batch, 0.5)
        (terms["cross_entropy"].total + terms["ctc"].total).backward()
        trained = {name: each.grad for name, each in run.model.named_parameters() if each.requires_grad}
        assert any(name.startswith("encoder.stem.source.") for name in trained) == bool(free)
        outcomes.append((terms["ctc"].total, torch.cat([each.flatten() for each in trained.values()])))
    assert_close(outcomes[0][0], outcomes[1][0], rtol=2e-3, atol=0)  # the cache holds 16 bits
    assert torch.cosine_similarity(outcomes[0][1], outcomes[1][1], 0) > 0.999


def test_the_encoder_runs_once_for_a_clip_and_the_cache_keeps_to_its_size(
    toy, tmp_path, sources, features, monkeypatch
):
    encoded, encode = [], FrozenEncoder.encode
    monkeypatch.setattr(FrozenEncoder, "encode", lambda self, clips: encoded.extend(clips) or encode(self, clips))
    prepared(toy, tmp_path / "a", sources / "ctc")
    prepared(toy, tmp_path / "b", sources / "ctc", "model.width=16")
    first = set(features.iterdir())
    assert len(encoded) == len(first) == 8
    os.utime(tmp_path / "data/train/was-rising.wav", (0, 0))
    prepared(toy, tmp_path / "c", sources / "ctc", "augment.speeds=[1, 1.1]")
    assert len(encoded) == 8 + 1 + 8
    size = sum(path.stat().st_size for path in first)
    prepared(
        toy, tmp_path / "d", sources / "ctc", "model.frontend.layers=1", f"data.feature_gigabytes={1.5 * size / 1e9:f}"
    )
    assert size < sum(path.stat().st_size for path in features.iterdir()) <= 1.5 * size
    with pytest.raises(asr.AsrError, match=r"would take .* GB, over data.feature_gigabytes"):
        prepared(toy, tmp_path / "e", sources / "ctc", f"data.feature_gigabytes={0.5 * size / 1e9:f}")


def test_the_result_is_an_ordinary_model_that_stands_alone_and_can_be_built_on(toy, command, tmp_path):
    write_random_parakeet(source := tmp_path / "source", True)
    muon = settings(*ON_ENCODER, *NO_CHANCE, "train.optimiser=muon", "train.peak_rate=1e-2", "model.encoder.layers=0")
    status, printed, _ = command(*toy, *muon, "--model", source, "--out", tmp_path / "a", "--max-steps", 80)
    assert status == 0 and "WER 0.00%" in printed
    assert sorted(path.name for path in (tmp_path / "a/attention").iterdir())[-1] == "step-0000080.png"
    source.rename(tmp_path / "gone")
    clip = tmp_path / "data/train/seven-minutes-late.wav"
    assert command("live", clip, "--model", tmp_path / "a")[1] == "late\n"
    assert (
        command(*toy, *settings(*ON_ENCODER), "--model", tmp_path / "a", "--out", tmp_path / "b", "--max-steps", 2)[0]
        == 0
    )
    below, above = (load_model(tmp_path / name).module for name in "ab")
    assert_close(
        above.encoder.stem.source.stem.projection.weight.float(),
        below.encoder.stem.projection.weight,
        atol=1e-3,
        rtol=0,
    )

    status, printed, _ = command("compare", tmp_path / "a", tmp_path / "b", "--plot", tmp_path / "curves.png")
    rows = [line.split() for line in printed.splitlines()]
    assert status == 0 and ["train.optimiser", '"muon"', '"adam"'] in rows and "train.seed" not in printed
    wer = json.loads((tmp_path / "b/results.json").read_text())["scores"]["train"]["wer"]
    assert next(row for row in rows if row[:2] == ["train", str(tmp_path / "b")])[6] == f"+{100 * wer:.2f}"
    assert (tmp_path / "curves.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["tdt", "ctc"])
def test_parakeet_is_fine_tuned_from_its_top_and_stays_in_its_layout(toy, command, tmp_path, sources, kind):
    import transformers

    keys = settings(
        "data.dev=train", "finetune.layers=1", "finetune.distil=0.1", "train.peak_rate=4e-3", "train.validations=2"
    )
    flags = "--data", tmp_path / "data", "--out", tmp_path / "out", "--language", "en", "--max-steps", 10
    assert command("train", "finetune/parakeet", "--model", sources / kind, *flags, *keys)[0] == 0
    before, after = (load_model(folder).module for folder in (sources / kind, tmp_path / "out"))
    assert_close(after.encoder.blocks[0].state_dict(), before.encoder.blocks[0].state_dict())
    recipe = load_recipe(
        "finetune/parakeet",
        [f"finetune.model={sources / kind}", "finetune.layers=1", "data.dev=train", "finetune.language=en"],
    )
    data = prepare(recipe, tmp_path / "data", RunFolder(tmp_path / "again"), Cluster()).dev
    batch = data.batch([Example((clip,), 1.0, 1.0) for clip in range(8)])
    losses = [
        sum(term.total for term in Criterion(each, recipe, data).terms(batch, 1).values()) for each in (before, after)
    ]
    assert losses[1] < 0.7 * losses[0]
    theirs = (transformers.ParakeetForCTC if kind == "ctc" else transformers.ParakeetForTDT).from_pretrained(
        tmp_path / "out"
    )
    features = torch.randn(1, after.filterbank.filters.shape[0], 64)
    ours = after.encoder(features, torch.tensor([64])).output
    assert_close(theirs.encoder(features.mT).last_hidden_state, ours, atol=1e-3, rtol=0)
    found = asr.load(tmp_path / "out").transcribe(SAMPLE, n_best=3, lm=tmp_path / "data/train/was-rising.txt")
    assert found.alternatives[0].text == found.text


@pytest.mark.parametrize("durations", [(0, 1, 2), (1, 3)])
def test_the_transducers_likelihood_is_the_sum_over_its_paths(durations):
    scores, sizes = torch.randn(3, 4, 3, 2 + len(durations), requires_grad=True), [(4, 2), (3, 1), (1, 0)]

    def onward(clip, frame=0, place=0):
        (frames, tokens), table = sizes[clip], scores[clip]
        if frame >= frames:
            return float(place == tokens)
        steps = product(((0, 1), (1, 0)), enumerate(durations, start=2))
        return sum(
            (table[frame, place, kind] + table[frame, place, column]).exp() * onward(clip, frame + move, place + taken)
            for (kind, taken), (column, move) in steps
            if place + taken <= tokens and (taken or move)
        )

    ours = log_likelihood(scores, *torch.tensor(sizes).T, durations)
    expected = torch.stack([onward(clip) for clip in range(3)]).log()
    assert_close(ours, expected)
    assert_close(*(torch.autograd.grad(each.sum(), scores) for each in (ours, expected)))


def test_muon_steps_along_the_gradients_singular_vectors_and_can_skip():
    gradient = torch.randn(24, 8)
    left, _, right = torch.linalg.svd(gradient, full_matrices=False)
    sizes = left.T @ orthogonalised(gradient.T[None])[0].T @ right.T
    assert_close(sizes, sizes.diag().diag(), atol=1e-4, rtol=0)
    assert 0.65 < sizes.diag().min() <= sizes.diag().max() < 1.25

    muon = Muon([weight := torch.zeros(24, 8, requires_grad=True)], 0.0)
    weight.grad = torch.full_like(gradient, torch.nan)
    muon.update(1.0, torch.tensor(True))
    weight.grad = gradient
    muon.update(1.0, torch.tensor(False))
    assert_close(weight.detach(), -0.2 * 24**0.5 * left @ sizes @ right, atol=1e-4, rtol=0)
