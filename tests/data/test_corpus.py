import pytest

from asr.data.clips import measure
from asr.data.corpus import read_corpus
from asr.errors import AsrError
from tests.support import write_manifest, write_noise

TEXTS = ["Grüße, world", "two"]
LAYOUTS = {
    "manifest": {
        "a.jsonl": '{"audio_filepath": "clips/1.wav", "text": "Grüße, world", "duration": 1}\n\n'
        '{"Audio_Filepath": "clips/2.flac", "text": "two"}'
    },
    "hugging face": {"metadata.csv": 'file_name,transcription\nclips/1.wav,"Grüße,\nworld"\nclips/2.flac,two\n'},
    "spreadsheet": {
        "a.csv": "sep=;\nRecordings, autumn;;\n File Name ;TEXT;duration\n"
        "clips\\1.wav;Grüße, world;1,0\n;;\nclips/2.flac;two;\n"
    },
    "common voice": {"a.tsv": "client_id\tpath\tsentence\tup_votes\nx\t1.wav\tGrüße, world\t1\ny\t2.flac\ttwo\t2\n"},
    "kaldi": {"wav.scp": "a clips/1.wav\nb\tclips/2.flac\n", "text": "a Grüße,  world\n\nb two\n"},
    "librispeech": {"clips/1-2.trans.txt": "1 Grüße, world\n2 two\n"},
    "pairs": {"clips/1.txt": "Grüße,\nworld\n", "clips/2.txt": "two"},
}


@pytest.fixture
def folder(tmp_path):
    write_noise(tmp_path / "clips/1.wav")
    write_noise(tmp_path / "clips/2.flac", 2)
    return tmp_path


def read(path):
    faults = []
    return read_corpus(path, faults), faults


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r")])
def test_every_layout_and_spelling_gives_the_same_corpus(folder, layout, encoding, newline):
    for name, content in LAYOUTS[layout].items():
        (folder / name).write_text(content, encoding=encoding, newline=newline)
    utterances, faults = read(folder)
    assert [(clip.utterance.text, clip.seconds) for clip in measure(utterances, 0, faults)] == [
        (TEXTS[0], 1),
        (TEXTS[1], 2),
    ]
    assert not faults


@pytest.mark.parametrize(
    "texts", [['"Open and never closed', 'closed and never opened"'], ['"Yes," he said', 'a 5" nail']]
)
def test_common_voices_quotes_stay_text_and_swallow_no_row(folder, texts):
    (folder / "a.tsv").write_text(f"path\tsentence\tage\n1.wav\t{texts[0]}\t\n2.flac\t{texts[1]}\t\n")
    assert [utterance.text for utterance in read(folder / "a.tsv")[0]] == texts


def test_every_bad_row_of_a_manifest_is_listed_by_line(folder):
    good = {"audio_filepath": "clips/1.wav", "text": "one"}
    rows = [
        good,
        good,
        good | {"audio_filepath": "gone.wav"},
        {"audio_filepath": "clips/2.flac"},
        good | {"offset": -1},
        [1],
    ]
    path = write_manifest(folder / "a.jsonl", [*rows, good | {"offset": 0.5, "duration": 3}])
    path.write_text(path.read_text() + "{broken\n")
    utterances, faults = read(path)
    assert len(measure(utterances, 1, faults)) == 1
    causes = {2: "already at", 3: "missing", 4: "no text", 5: "offset", 6: "object", 7: "ends at", 8: "not valid JSON"}
    for fault, (line, cause) in zip(sorted(faults), causes.items(), strict=True):
        assert fault.startswith(f"{path}:{line}: ") and cause in fault


def test_an_unquoted_comma_is_a_fault_and_never_cuts_the_text(folder):
    (folder / "a.csv").write_text("path,text\n1.wav,one\n2.flac,well, two\n")
    utterances, (fault,) = read(folder / "a.csv")
    assert len(utterances) == 1 and "a.csv:3: has 3 cells" in fault


def test_kaldi_segments_and_speakers_are_read_and_commands_are_never_run(folder):
    files = {
        "wav.scp": f"r clips/2.flac\nq touch {folder}/ran |\n",
        "segments": "a r 0.5 1.25\nb r 1 -1\nc q 0 1\nd r 2 1\n",
        "text": "a one\nb\nc three\nd four\ne five\n",
        "utt2spk": "a ann\n",
    }
    (folder / "train").mkdir()
    for name, content in files.items():
        (folder / "train" / name).write_text(content)
    utterances, faults = read(folder / "train")
    assert [(u.text, u.speaker, len(u.recording().read())) for u in utterances] == [
        ("one", "ann", 12000),
        ("", None, 16000),
    ]
    assert [fault.split("train/")[1].split(": ")[0] for fault in faults] == ["wav.scp:2", "segments:4", "text:5"]
    assert "shell command" in faults[0] and not (folder / "ran").exists()


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"path,text\n1.wav,Gr\xfc\xdfe\n", "2: not UTF-8"),
        (b"path,words\n", "no header that names"),
        (b"path,text\n", "no utterances"),
    ],
)
def test_an_unusable_sheet_gets_one_line(folder, content, cause):
    (folder / "a.csv").write_bytes(content)
    with pytest.raises(AsrError, match=cause):
        read(folder / "a.csv")


def test_the_real_corpora_are_read_whole(real_data):
    for name, count in [("an4/train.jsonl", 948), ("librispeech/train-clean-5", 1519), ("fleurs", 20)]:
        utterances, faults = read(real_data / name)
        assert len(utterances) == count and not faults
    utterances, faults = read(real_data / "speechocean/dev")
    assert len(utterances) > 300 and not faults
