"""Rows that stand for a part or a side of a recording, and the less usual layouts."""

import datetime
import json
import re
import zipfile
from functools import reduce

import numpy as np
import openpyxl
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st

from asr.data.corpus import read_corpus
from asr.errors import AsrError
from tests.support import word_errors, write_manifest, write_noise

NO_VALUE = "<v ?/>|<v></v>"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("corpus")
    write_noise(folder / "a.wav", 70)
    soundfile.write(folder / "call.wav", np.tile([0.25, 0.5], (16000, 1)), 16000)
    return folder


def read(folder, text, name="sheet.csv"):
    (folder / name).write_text(text, errors="replace")
    return read_corpus(folder / name, faults := []), faults


@pytest.mark.parametrize(
    "name",
    [
        "start-end.csv",
        "kaldi-two-channels",
        "nested-path.jsonl",
        "array.json",
        "lhotse-cuts.jsonl.gz",
        "ljspeech",
        "sheet.xlsx",
    ],
)
def test_each_utterance_gets_its_own_audio(real_data, tiny, name):
    utterances = read_corpus(real_data / "inputs/sheets" / name, faults := [])
    heard = tiny.transcribe_many([(each.recording().read(), 16000) for each in utterances], language="en", beam_size=1)
    assert not faults and [each.text.split()[1] for each in utterances] == ["reply", "gave"]
    assert all(word_errors(each.text, transcript.text) <= 2 for each, transcript in zip(utterances, heard, strict=True))


@pytest.mark.parametrize(
    "times",
    [
        {"start": 61.5, "end": 64},
        {"Start Time": "1:01.5", "End Time": "00:01:04,000"},
        {"begin_time": "61,5", "duration": "2.5"},
        {"startMs": 61500, "endMs": 64000},
        {"Start (s)": 61.5, "Stop (s)": 64, "start_date": "2020-01-31"},
        {"startms": "61,500", "endms": "64,000"},
        {"end": 64, "duration": 2.5},
        {"Begin Time - hh:mm:ss.ms": "00:01:01.500", "End Time - ss.msec": 64},
        {"utt_start": 61.5, "Duration (in ms)": 2500},
        {"onset": 61.5, "offset": 64},
        {"start": 61.5, "end": 64, "start_sample": 984000, "recording_offset": 3},
        {"offset": 61.5, "duration": 2.5, "to": "Ann", "timestamp": 1700000000},
    ],
)
def test_times_under_their_usual_names_select_the_part(folder, times):
    row = {"file": "a.wav", "text": "one"} | times
    sheet = "".join("\t".join(map(str, cells)) + "\n" for cells in (row, row.values()))
    for text, name in ((sheet, "a.tsv"), (json.dumps(row), "a.jsonl"), (json.dumps([row], indent=1), "a.json")):
        (utterance,), faults = read(folder, text, name)
        assert (utterance.start, utterance.seconds, utterance.is_excerpt, faults) == (61.5, 2.5, True, [])


@pytest.mark.parametrize(
    ("columns", "reason"),
    [
        ({"start_sample": 16000}, "not in seconds"),
        ({"start": 1, "duration_frames": 9}, "not in seconds"),
        ({"file": "call.wav", "channel_tag": "agent"}, "must be left"),
        ({"start": "00:00:01:12"}, "number of seconds"),
        ({"start": 3, "end": 2}, "does not end after"),
        ({"start": 3, "offset": 2}, "disagree"),
        ({"file": "call.wav", "channel": 1}, "from 0 or from 1"),
        ({"file": "call.wav", "channel": 3}, "no channel 3"),
    ],
)
def test_a_part_that_cannot_be_read_is_refused(folder, columns, reason):
    path = write_manifest(folder / "a.jsonl", [{"file": "a.wav", "text": "one"} | columns])
    assert not read_corpus(path, faults := []) and reason in faults[0] and faults[0].startswith(f"{path}:1: ")


@pytest.mark.parametrize("names", ["In Point,Out Point", "from,to", "Anfang,Ende", "start,length"])
def test_parts_under_names_that_are_not_known_are_noticed(folder, names):
    _, (fault,) = read(folder, f"id,file,{names},text\n1,a.wav,0,2,one\n2,a.wav,2,4,two\n")
    assert "sheet.csv:3: " in fault and "name its times start and end" in fault


@pytest.mark.parametrize("columns", [{"recording_offset": 312.5}, {"source_start": "5:12", "source_end": "6:22"}])
def test_a_whole_clip_may_say_where_it_was_cut_from(folder, columns):
    path = write_manifest(folder / "a.jsonl", [{"file": "a.wav", "text": "one", "duration": 70.0} | columns])
    (utterance,) = read_corpus(path, faults := [])
    assert not faults and len(utterance.recording().read()) == 70 * 16000


@pytest.mark.parametrize(
    "sides", [("0", "1"), ("1", "2"), ("A", "b"), ("Left channel", "right"), ("channel_0", "Channel 1")]
)
def test_channels_are_read_however_they_are_counted(folder, sides):
    utterances, faults = read(folder, "file,channel,text\n" + "".join(f"call.wav,{side},x\n" for side in sides))
    assert not faults and [round(float(each.recording().read().mean()), 2) for each in utterances] == [0.25, 0.5]


def test_a_workbook_with_a_title_notes_and_cells_that_are_times(folder):
    book = openpyxl.Workbook()
    book.active.append(["Notes on the recordings"])
    sheet, times = book.create_sheet(), [datetime.time(0, 1, 1, 500000), datetime.timedelta(seconds=64)]
    for row in (["Interviews"], [], ["ID", "File", "Start", "End", "Text"], [], [7, "a.wav", *times, 1984]):
        sheet.append(row)
    book.save(folder / "a.xlsx")
    (each,) = read_corpus(folder / "a.xlsx", [])
    assert (each.id, each.start, each.seconds, each.text, each.origin[-2:]) == ("7", 61.5, 2.5, "1984", ":5")


def workbook(path, rows, *replacements):
    """openpyxl saves no values of formulas. The replacements make its sheet look as other programs write it."""
    book = openpyxl.Workbook()
    for row in (["file", "start", "end", "text", "notes"], *rows):
        book.active.append(row)
    book.save(path)
    with zipfile.ZipFile(path) as archive:
        parts = {name: archive.read(name).decode() for name in archive.namelist()}
    with zipfile.ZipFile(path, "w") as archive:
        for name, text in parts.items():
            archive.writestr(name, reduce(lambda text, pair: re.sub(*pair, text), replacements, text))
    return read_corpus(path, faults := []), [fault.removeprefix(str(path)) for fault in faults]


def test_a_workbooks_error_cells_are_listed_as_in_a_csv(folder):
    rows = [["a.wav", "#DIV/0!", 2, "one"], ["a.wav", 2, 3, "#N/A"], ["a.wav", 3, 4, "#1", "#REF!"]]
    utterances, faults = workbook(folder / "a.xlsx", rows)
    _, expected = read(folder, "\n".join(["file,start,end,text,notes", *(",".join(map(str, row)) for row in rows)]))
    assert [each.text for each in utterances] == ["#1"] and "#DIV/0!" in faults[0] and "#N/A" in faults[1]
    assert faults == [fault.removeprefix(str(folder / "sheet.csv")) for fault in expected]


@pytest.mark.parametrize("value", ["", "<v></v>", "<v>0</v>"])
def test_a_formula_with_no_saved_value_is_listed(folder, value):
    rows = [["a.wav", "=1+1", 3, "one"], ["a.wav", 3, 4, "=E3"], ["a.wav", 4, 5, "three", "=1"], ["=A2", "=C4"]]
    utterances, faults = workbook(folder / "a.xlsx", rows, (NO_VALUE, value))
    assert [each.text for each in utterances] == ["three"]
    assert [fault.partition(" is a formula")[0] for fault in faults] == [
        ":2: its start",
        ":3: its text",
        ":5: its file",
    ]


def test_a_formulas_saved_value_counts_even_if_it_is_zero_or_empty(folder):
    saved = (f"(?<=1-1</f>)({NO_VALUE})", "<v>0</v>"), ('r="D2"', 'r="D2" t="str"'), ('fullCalcOnLoad="1"', "")
    (each,), faults = workbook(folder / "a.xlsx", [["a.wav", "=1-1", 3, "=T(1)"]], *saved)
    assert (each.start, each.seconds, each.text, faults) == (0, 3, "", [])


@pytest.mark.parametrize(
    "row",
    ['a|"2 more" words|"two more" words', 'a.wav|"two more" words'],
)
def test_a_list_without_a_header_gives_the_spoken_text(folder, row):
    assert [each.text for each in read(folder, f"\n{row}\n")[0]] == ['"two more" words']


@pytest.mark.parametrize("row", ["a|ann|two more words", "a|two more words|0"])
def test_a_third_column_of_another_kind_needs_a_header(folder, row):
    with pytest.raises(AsrError, match="add a header"):
        read(folder, row)


_PIECES = st.sampled_from([*',;|\t\n"[]{}: -.', "a.wav", "call.wav", "1", "1:02", "1e999", "nan", "null", "x", "²"])
_HEADS = ["file,start,end,channel,text\n", "a|", '[{"file": "a.wav", "text": "x", "start": ', '{"supervisions": ']


@given(st.sampled_from(_HEADS), st.lists(_PIECES, max_size=30), st.sampled_from(["a.csv", "a.json", "a.xlsx"]))
def test_any_text_gives_utterances_or_lines_that_name_the_file(folder, head, pieces, name):
    try:
        utterances, faults = read(folder, head + "".join(pieces), name)
    except AsrError as error:
        utterances, faults = [], [str(error)]
    assert (utterances or faults) and all(name in fault and "\n" not in fault for fault in faults)
