import json
import os
from pathlib import Path

import pytest

from asr.files import replacing, write_text
from asr.output.formats import FORMATS, timestamp
from asr.output.layout import Layout
from asr.output.paths import list_inputs
from asr.transcribe.words import sentences
from asr.transcript import Segment, Transcript, Word


def transcript_of(text):
    return Transcript(
        [Segment(0, 0.9995, 3661.5, text, [1], [Word(text, 0.9995, 3, 0.5)], 0, -0.1, 1, 0)], "en", 4000, []
    )


def test_times_are_rounded_to_milliseconds_first():
    assert [timestamp(seconds, ",") for seconds in (0.9995, 3599.9999)] == ["00:00:01,000", "01:00:00,000"]


def test_text_stays_text_in_every_format():
    written = {name: write(transcript_of(" =a --> <b>\t&\n\nc"), Layout("my talk")) for name, write in FORMATS.items()}
    assert written["txt"] == "=a --> <b> & c\n"
    assert written["vtt"] == "WEBVTT\n\n00:00:01.000 --> 00:00:03.000\n=a --&gt; &lt;b&gt; &amp; c\n\n"
    assert written["srt"].replace("\u2060", "") == "1\n00:00:01,000 --> 00:00:03,000\n=a --> <b> & c\n\n"
    assert written["srt"].count("-->") == 1 and "<b>" not in written["srt"]
    assert written["tsv"] == "start\tend\ttext\n1000\t3661500\t =a --> <b> & c\n"
    assert written["ctm"] == "my_talk 1 1.000 2.000 =a_-->_<b>_&_c 0.500\n"
    assert json.loads(written["json"])["segments"][0]["words"][0].keys() == {"word", "start", "end", "probability"}


def test_an_empty_transcript_is_valid_in_every_format():
    written = [write(Transcript([], None, 0, []), Layout()) for write in FORMATS.values()]
    assert written == [
        "",
        "",
        "WEBVTT\n\n",
        "start\tend\ttext\n",
        '{"text": "", "language": null, "segments": []}\n',
        "",
    ]


def test_segments_end_with_sentences_but_not_with_titles_and_long_ones_split_at_a_comma():
    def cut(text):
        return list(sentences([Word(f" {word}", i / 2, i / 2 + 0.5, 1) for i, word in enumerate(text.split())]))

    assert cut('Mrs. J. Gray left. "Why?" he said') == [(0, 4), (4, 5), (5, 7)]
    assert cut("word " * 11 + "pause, " + "word " * 18) == [(0, 12), (12, 30)]


def test_trees_are_mirrored_and_no_two_inputs_share_a_stem(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("a/x.wav", "b/x.mp3", "c/x.wav", "a/deep/y.v1.ogg", "a/notes.txt", "a/.hidden.wav", "none/n.txt"):
        write_text(Path(name), "")
    inputs, failures = list_inputs(["a", "b/x.mp3", "c/x.wav", "./a/x.wav", "-", "none", "gone.wav"])
    stems = {each.path: each.stem.as_posix() for each in inputs}
    assert stems == {
        "a/x.wav": "a/x.wav",
        "a/deep/y.v1.ogg": "deep/y.v1",
        "b/x.mp3": "x.mp3",
        "c/x.wav": "c/x.wav",
        "-": "stdin",
    }
    assert [failure.split(":")[0] for failure in failures] == ["none", "gone.wav"]


def test_names_that_differ_only_in_case_are_numbered_inside_the_output_folder(tmp_path):
    for name in ("UP.WAV", "up.wav", "up-1.wav", "A/x.wav", "a/x.wav"):
        write_text(tmp_path / name, "")
    if (tmp_path / "up.wav").samefile(tmp_path / "UP.WAV"):
        pytest.skip("this file system ignores case")
    stems = [each.stem.as_posix() for each in list_inputs([str(tmp_path)])[0]]
    assert stems == ["UP-2", "up-1", "up-3", "A/x-1", "a/x-2"]


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_a_pipe_in_a_folder_is_skipped_with_a_line_but_one_that_is_named_is_read(command, tmp_path):
    os.mkfifo(pipe := tmp_path / "z.wav")
    for name in ("transcribe", "eval"):
        (folder := tmp_path / name).mkdir()
        (folder / "z.wav").symlink_to(pipe)
        status, _, (skipped, _) = command(name, folder)
        assert status == 1 and f"{folder / 'z.wav'}: is a pipe" in skipped
    assert [each.path for each in list_inputs([str(pipe)])[0]] == [str(pipe)]


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    write_text(tmp_path / "a.txt", "old")
    with pytest.raises(KeyboardInterrupt), replacing(tmp_path / "a.txt") as scratch:
        scratch.write_text("half of the n")
        raise KeyboardInterrupt
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]
