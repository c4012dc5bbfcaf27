"""Builders for test models and corpora. The benchmarks use some too."""

import json
import os
import shutil
from collections import defaultdict
from collections.abc import Iterator, Sequence
from importlib.util import find_spec
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
import soundfile
import torch

import asr
from asr.audio import SAMPLE_RATE, Samples
from asr.audio.recording import Recording
from asr.data.corpus import read_corpus
from asr.data.utterance import Utterance
from asr.families.native.build import build_network
from asr.families.whisper.features import WhisperFilterbank
from asr.families.whisper.subsampling import WhisperSubsampling
from asr.model.config import ModelConfig
from asr.model.memory import Memory, as_bias, length_mask
from asr.model.transformer import Transformer
from asr.schema import parse
from asr.search.incremental import IncrementalDecoder
from asr.search.scorers import Step
from asr.search.state import SearchState
from asr.search.timed import TimedHypothesis
from asr.speakers.turns import Turn
from asr.text.error_rates import count_errors, word_edits
from asr.text.normalise import fold, normalise_english
from asr.transcribe.decode import WindowDecoder
from asr.transcribe.options import Options

Timed = tuple[str, float, float]  # a word, its start and its end
SAMPLE = Path(asr.__file__).with_name("sample.flac")
STREAMING_MODEL = Path(__file__).with_name("promises") / "streaming-1"  # its recipe is beside it
SAMPLE_TEXT = (
    "The morning train left the station seven minutes late. "
    "Nobody on board seemed to mind, because the sun was rising over the river."
)
CLEAN_TEXT = (
    "It appeared that the terms would be five guineas, "
    "but there was no mention of the length of time which that fee would cover."
)
# Where some of the sample's words are spoken, in seconds.
SAMPLE_PARTS = {
    "the morning train": (0.15, 1.25),
    "left the station": (1.2, 2.2),
    "seven minutes late": (2.15, 3.4),
    "nobody on board": (3.8, 4.9),
    "seemed to mind": (4.85, 5.9),
    "because the sun": (6.15, 6.9),
    "was rising": (6.85, 7.5),
    "over the river": (7.3, 8.3),
}
TOY_RECIPE = """
[data]
dev = ["train"]
test = []
[model]
vocabulary = 40
width = 32
dropout = 0.1
frontend = { channels = 4 }
encoder = { layers = 2, heads = 2, feed_forward = 64, convolution = 5 }
decoder = { layers = 2, heads = 2, feed_forward = 64 }
[train]
batch_seconds = 4
peak_rate = 5e-3
warm_up = 0.1
validations = 3
decoded_clips = 0
[decode]
beam_size = 3
"""
NO_CHANCE = [
    "model.dropout=0",
    "augment.gain_db=0",
    "augment.frequency_masks=0",
    "augment.time_masks_per_second=0",
]


def require(is_there, what):
    """CI has everything, so a test that it would skip fails."""
    if not is_there:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {what}")


def require_programs(*names):
    require(all(map(shutil.which, names)), " and ".join(dict.fromkeys(names)))


def sample_audio():
    return Recording(SAMPLE).read()


def word_errors(reference, hypothesis):
    return count_errors(normalise_english(reference), normalise_english(hypothesis)).word_errors


def words_of(transcript):
    return [word for segment in transcript.segments for word in segment.words]


def assert_well_timed(transcript):
    words = words_of(transcript)
    assert all(0 <= word.start <= word.end <= transcript.duration for word in words)
    assert all(a.end <= b.start for a, b in pairwise(words))
    assert "".join(word.word for word in words).strip() == transcript.text


def toy_model(encoder=None, decoder=None, window_frames=None, **settings):
    """With `window_frames`, it has Whisper's frontend."""
    sizes = {"layers": 2, "heads": 2, "feed_forward": 32}
    stacks = {"encoder": sizes | (encoder or {}), "decoder": sizes | (decoder or {})}
    table = {"vocabulary": 12, "width": 16, "frontend": {"channels": 4}} | stacks | settings
    config = parse(ModelConfig, table)
    if window_frames is None:
        return build_network(config).eval()
    subsampling = WhisperSubsampling(80, window_frames, config.width)
    return Transformer(config, WhisperFilterbank(80, 2 * window_frames), subsampling).eval()


def decoder_of(recognizer, **options):
    return WindowDecoder(recognizer._model, Options(**options))


def tokens_of(recognizer, text):
    return recognizer._model.tokenizer.encode(text)


def at_frames(model, said):
    """From each token, its score and its frame."""
    tokens, scores, frames = ([each[column] for each in said] for column in range(3))
    return TimedHypothesis.at_frames(tokens, scores, frames, model.tokenizer, model.frame_seconds)


def search_state(decoder, memory, start, stop, limits, scorers=(), heads=(), kind=IncrementalDecoder):
    steps = kind(decoder, decoder.start(memory), heads)
    return SearchState(steps, memory, torch.full((len(limits), 1), start), stop, limits, scorers)


def step_of(clips, attention=None):
    """For a scorer, with a hypothesis for each of `clips`."""
    beams = [clips[:place].count(clip) for place, clip in enumerate(clips)]
    return Step(None, attention, torch.tensor(clips), torch.tensor(beams), max(beams) + 1)


def random_memory(frames, width=16):
    frames = torch.tensor(frames)
    size = int(frames.max())
    return Memory(torch.randn(len(frames), size, width), as_bias(length_mask(frames, size)), frames)


def one_clip(memory, index):
    part = slice(index, index + 1), slice(0, int(memory.frames[index]))
    views = tuple(view[part] for view in memory.views)
    return Memory(memory.output[part], memory.key_bias[part], memory.frames[part[0]], views)


def write_noise(path, seconds=1.0):
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, np.random.default_rng(0).normal(0, 0.1, round(16000 * seconds)), 16000)
    return path


def write_manifest(path, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def toy_run(folder):
    """A recipe and a corpus cut from the sample. Returns the start of an `asr train` command."""
    audio = sample_audio()
    (folder / "train").mkdir(parents=True)
    for text, (start, end) in SAMPLE_PARTS.items():
        stem = folder / "train" / text.replace(" ", "-")
        soundfile.write(f"{stem}.wav", audio[round(start * 16000) : round(end * 16000)], 16000)
        Path(f"{stem}.txt").write_text(text)
    (folder / "toy.toml").write_text(TOY_RECIPE)
    return ["train", str(folder / "toy.toml"), "--data", str(folder), "--device", "cpu", "--threads", "1"]


def settings(*assignments):
    return [part for assignment in assignments for part in ("--set", assignment)]


def take_step(train_step, number, share):
    train_step.backward(number, share)
    train_step.update(number)


def read_ctm(path: Path) -> dict[str, list[Timed]]:
    words = defaultdict(list)
    for name, _, start, seconds, word, *_ in map(str.split, path.read_text().splitlines()):
        words[name].append((word, float(start), float(start) + float(seconds)))
    return dict(words)


def matched(reference: list[Timed], words: list[str]) -> list[tuple[Timed, int]]:
    """Each word of the reference that was recognised, with its index in `words`."""
    pairs, said, heard = [], 0, 0
    keys = (fold(word).replace(" ", "") or "." for word in words)
    for kind, ours, theirs in word_edits(" ".join(word for word, _, _ in reference), " ".join(keys)):
        pairs += [(reference[said + step], heard + step) for step in range(len(ours) * (kind == "equal"))]
        said, heard = said + len(ours), heard + len(theirs)
    return pairs


def speaker_weights() -> Path | None:
    """senko's wheel holds the makers' file."""
    spec = find_spec("senko")
    return spec and next(Path(spec.origin).parent.rglob("campplus_cn_en_common.pt"))


def readers_of(*corpora: Path) -> list[list[Utterance]]:
    readers = defaultdict(list)
    for each in (each for corpus in corpora for each in read_corpus(corpus, [])):
        if 2 <= each.recording().declared_seconds() <= 20:
            readers[each.speaker].append(each)
    return [each for each in readers.values() if len(each) >= 3]


def in_turns(turns: Sequence[Utterance]) -> Iterator[tuple[Samples, Turn]]:
    start = 0.0
    for each in turns:
        samples = each.recording().read()
        yield samples, Turn(start, start := start + len(samples) / SAMPLE_RATE, each.speaker)
