import json
import shutil

import numpy as np
import pytest
import soundfile

from asr.align_text.aligner import Alignment, Mismatch
from asr.audio.recording import Recording
from asr.data.corpus import read_corpus
from asr.data.long_recordings import pair_recordings
from asr.data.manifests import json_rows
from asr.errors import AsrError
from asr.prepare.corrections import write_corrected
from asr.prepare.cutting import Cutter
from asr.prepare.recordings import Preparer, excerpts
from asr.transcript import Transcript, Word
from tests.support import SAMPLE, sample_audio, word_errors, write_manifest

# A minute late, and with a passage that nobody says in place of one that is said.
SUBTITLES = """1
00:01:00,000 --> 00:01:03,000
[Music] The morning train left the station seven minutes late.

2
00:01:04,000 --> 00:01:06,000
<i>Purple elephants &amp; juggle quietly downstairs,</i>
because the sun was rising over the river.
"""


def cut(starts, mismatches=(), unconfirmed=()):
    words = [Word(f" w{index}", start, start + 0.4, 1.0) for index, start in enumerate(starts)]
    confirmed = [index not in unconfirmed for index in range(len(words))]
    return Cutter(Alignment(Transcript([], "en", starts[-1] + 1, []), words, confirmed, mismatches)).cut()


def test_a_long_run_is_cut_at_its_longest_pauses_and_loses_no_word():
    starts = np.cumsum([0.4 + (0.6 if index in (20, 45) else 0.15 * (index % 7 == 0)) for index in range(70)])
    cuts, left_out = cut(starts.tolist())
    assert [each.text.split()[0] for each in cuts] == ["w0", "w20", "w45"] and not left_out
    assert " ".join(each.text for each in cuts).split() == [f"w{index}" for index in range(70)]
    assert cuts[0].end == cuts[1].start == pytest.approx(starts[20] - 0.3)


def test_speech_that_the_text_lacks_is_left_out_with_the_words_that_run_into_it():
    starts = [0, 0.4, 0.8, 1.4, 1.8, 5.0, 5.6, 6.0, 6.4]
    (first, second), (gap,) = cut(starts, [Mismatch(range(5, 5), (2.2, 5.0), "why")])
    assert (first, second) == ((0, 1.3, "w0 w1 w2"), (5.5, 7.2, "w6 w7 w8"))
    assert gap == (1.3, 5.5, "w3 w4 w5", ["why"])


def test_a_clip_whose_words_were_mostly_not_heard_is_left_out():
    cuts, (gap,) = cut([0, 0.4, 0.8, 5, 5.4, 5.8], unconfirmed={3, 5})
    assert [each.text for each in cuts] == ["w0 w1 w2"] and gap.text == "w3 w4 w5"


def test_excerpts_are_the_recordings_own_samples():
    audio, spans = (
        np.random.default_rng(0).uniform(-1, 1, 16000 * 70).astype(np.float32),
        [(0, 2), (1, 40), (1.5, 2), (65, 80)],
    )
    for (start, end), found in zip(spans, excerpts(Recording((audio, 16000)), spans), strict=True):
        assert np.array_equal(found, audio[round(start * 16000) : round(end * 16000)])


def test_each_recording_finds_its_text(tmp_path):
    names = "a.mp3 A.TXT a.srt b.wav b.en.vtt c.wav c.mp4 c.mp4.txt d.wav d.en.srt d.de.srt e.1.wav e.1.srt stray.txt"
    found, strays = pair_recordings(tmp_path, [tmp_path / name for name in names.split()])
    texts = {each.name: each.text and each.text.name for each in found if not each.fault}
    assert texts == {"a": "A.TXT", "b": "b.en.vtt", "c.wav": None, "c.mp4": "c.mp4.txt", "e.1": "e.1.srt"}
    assert "d.en.srt, d.de.srt" in found[4].fault and strays == [tmp_path / "stray.txt"]


def test_recordings_become_a_corpus_of_what_matches(command, tiny, tmp_path, monkeypatch):
    (folder := tmp_path / "my talks").mkdir()
    shutil.copyfile(SAMPLE, folder / "talk #1.flac")
    (folder / "talk #1.srt").write_text(SUBTITLES)
    status, _, lines = command("train", "custom/small", "--data", folder, "--out", tmp_path / "run")
    assert status == 2 and f"run asr prepare '{folder}' --out corpus" in lines[-1]

    soundfile.write(folder / "untold.wav", sample_audio()[:56_000], 16000)
    (folder / "broken.wav").write_text("not audio")
    arguments = (
        "prepare",
        folder,
        "--out",
        (out := folder / "corpus"),
        "--model",
        "tiny",
        "--label",
        "tiny",
        "--language",
        "en",
    )
    status, printed, lines = command(*arguments)
    assert (
        status == 1
        and "in 3 clips: 2 to train on, 1 held out" in printed
        and sum("broken" in each for each in lines) == 1
    )
    rows = [json.loads(line) for name in ("train", "dev") for line in (out / f"{name}.jsonl").read_text().splitlines()]
    assert {row["recording"]: row.get("model_labelled") for row in rows[:2]} == {"talk #1": None, "untold": "tiny"}
    utterances = [each for name in ("train", "dev") for each in read_corpus(out / f"{name}.jsonl", [])]
    assert len(utterances) == 3 and not any("Music" in each.text for each in utterances)
    for each in utterances:
        assert word_errors(each.text, tiny.transcribe(each.audio, language="en").text) == 0
    report = (out / "report.html").read_text()
    assert "elephants &amp; juggle" in report and 'src="clips/talk%20%231/left-out-00001.flac"' in report
    assert "board" in tiny.transcribe(out / "clips/talk #1/left-out-00001.flac", language="en").text

    (folder / "broken.wav").unlink()
    monkeypatch.delattr(Preparer, "prepare")  # nothing is done twice
    (out / "train.jsonl").write_text(corrected := (out / "train.jsonl").read_text().replace("morning", "mourning"))
    assert command(*arguments)[:2] == (0, printed) and "mourning" in corrected == (out / "train.jsonl").read_text()
    assert command("prepare", folder, "--out", tmp_path)[0] == 2


def made(train, dev="z"):
    """Each letter is a clip. They are numbered in order, as those of one recording are."""
    rows = [{"audio_filepath": f"clips/a/{place}.flac", "text": text} for place, text in enumerate(train + dev)]
    return {"train": rows[: len(train)], "dev": rows[len(train) :]}


def listed(out):
    return {
        path.stem: " ".join(f"{row['audio_filepath'][-6]}{row['text']}" for _, row in json_rows(path))
        for path in out.glob("*.jsonl")
    }


def test_rows_that_were_changed_removed_moved_or_added_stay_so_and_follow_their_clips(tmp_path):
    first = write_corrected(made("abcd"), tmp_path)
    a, _, c, d = first["train"]
    write_manifest(tmp_path / "train.jsonl", [a | {"text": "A"}, d, {"audio_filepath": "mine/9.flac", "text": "m"}])
    write_manifest(tmp_path / "dev.jsonl", [*first["dev"], c])
    for _ in range(2):
        write_corrected(made("nabcd"), tmp_path)
        assert listed(tmp_path) == {"train": "0n 1A 4d 9m", "dev": "3c 5z"}
    (tmp_path / "train.jsonl").unlink()
    write_corrected(made("nabcd"), tmp_path)
    assert listed(tmp_path) == {"train": "0n 1a 2b 4d", "dev": "3c 5z"}


@pytest.mark.parametrize("is_from_an_earlier_release", [False, True])
def test_a_correction_that_no_longer_fits_is_kept_in_a_copy(tmp_path, is_from_an_earlier_release):
    a, b = write_corrected(made("ab"), tmp_path)["train"]
    write_manifest(tmp_path / "train.jsonl", [a | {"text": "A"}, b])
    if is_from_an_earlier_release:
        (tmp_path / ".rows.json").unlink()
    write_corrected(made("xb"), tmp_path)
    assert listed(tmp_path) == {"train": "0x 1b", "train.kept-1": "0A 1b", "dev": "2z"}


def test_a_manifest_with_a_slip_of_the_hand_is_left_as_it_is(tmp_path):
    write_corrected(made("ab"), tmp_path)
    (path := tmp_path / "train.jsonl").write_text(slipped := path.read_text().replace('"b"', '"say "b""'))
    with pytest.raises(AsrError, match=r"train\.jsonl:2: "):
        write_corrected(made("ab"), tmp_path)
    assert path.read_text() == slipped
