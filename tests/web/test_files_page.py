import io
import re
import zipfile
from itertools import combinations

import docx
import numpy as np
import pytest
from playwright.sync_api import expect

from asr.data.corpus import read_corpus
from asr.transcribe.decode import WindowDecoder
from tests.support import SAMPLE, SAMPLE_TEXT, sample_audio, word_errors
from tests.web.pages import (
    click_word,
    downloaded,
    encoded,
    job,
    marked,
    open_tab,
    paragraphs,
    part,
    player,
    press,
    retype,
    slowed,
    timed_words,
    transcribed,
    upload,
)

pytestmark = pytest.mark.slow


def test_an_upload_is_played_corrected_in_place_and_kept(serve, visit, tiny, tmp_path):
    page, name = visit(serve().url), "<img src=x onerror=alert(1)>.aiff"  # a format that Chromium cannot play
    transcribed(page, encoded(name, sample_audio()))
    expect(part(page, "files", "name")).to_have_text(name)
    subtitles, stamp = downloaded(page, "SRT").decode(), r"\d\d:\d\d:\d\d,\d{3}"
    cues = re.findall(rf"(\d+)\n({stamp}) --> ({stamp})\n((?:.+\n)+)\n", subtitles)
    assert "".join("{}\n{} --> {}\n{}\n".format(*cue) for cue in cues) == subtitles
    times = [time for _, *edges, _ in cues for time in edges]
    assert [int(cue[0]) for cue in cues] == list(range(1, len(cues) + 1)) and times == sorted(times)
    assert word_errors(SAMPLE_TEXT, "".join(cue[3] for cue in cues)) == 0

    page.wait_for_function("document.querySelector('#files audio').readyState > 1")
    page.get_by_label("Playback speed").select_option("0.5")
    click_word(page, "because")
    page.keyboard.press("Escape")
    assert 6 < player(page, "currentTime") < 8 and player(page, "paused") and player(page, "playbackRate") == 0.5
    page.keyboard.press("F2")
    assert 3 < player(page, "currentTime") < 5
    click_word(page, "station")
    expect(page.locator(".ls-current").first).to_be_visible()

    before = timed_words(page)
    retype(page, "morning", "<b>purple</b>")
    assert b"&lt;b&gt;purple" in downloaded(page, "VTT") and page.locator("#files b, #files img").count() == 0
    after = timed_words(page)
    assert [each["word"] for each in after if each not in before] == [" <b>purple</b>"]
    assert [(each["start"], each["end"]) for each in after] == [(each["start"], each["end"]) for each in before]
    while "morning" not in paragraphs(page).first.inner_text():
        page.keyboard.press("Control+z")
    assert timed_words(page) == before

    page.keyboard.press("Control+f")
    page.keyboard.type("the")
    expect(part(page, "files", "count")).to_have_text("1 of 4")
    assert marked(page, "ls-found") == ["The", "the", "the", "the"]
    page.get_by_label("Replace with").fill("$& one")
    press(page, "Replace all")
    expect(paragraphs(page).first).to_contain_text("$& one morning train left $& one station")
    press(page, "Undo")
    click_word(page, "Nobody")
    page.keyboard.press("Enter")
    page.keyboard.type("=")
    press(page, "Transcribe again")
    expect(job(page)).to_contain_text("Done")
    page.reload()
    open_tab(page, "Files")
    expect(paragraphs(page)).to_have_count(1)
    page.get_by_role("button", name=name).last.click()
    expect(paragraphs(page).last).to_have_text(re.compile("^=Nobody on board"))
    styled = docx.Document(io.BytesIO(downloaded(page, "Word"))).paragraphs
    assert [each.text for each in styled if each.style.name == "Transcript"] == paragraphs(page).all_inner_texts()

    zipfile.ZipFile(io.BytesIO(downloaded(page, "Training data"))).extractall(tmp_path / "data")
    clips = read_corpus(tmp_path / "data", faults := [])
    assert not faults and [each.text for each in clips] == paragraphs(page).all_inner_texts()
    assert [word_errors(each.text, tiny.transcribe(each.audio, language="en").text) for each in clips] == [0, 0]
    click_word(page, "=Nobody")
    page.keyboard.press("Home")
    page.keyboard.press("Backspace")
    expect(paragraphs(page)).to_contain_text(["late. =Nobody"])


def test_the_text_is_tidy_unless_verbatim_is_chosen_and_training_data_is_always_verbatim(
    serve, visit, tmp_path, monkeypatch
):
    def without_on_board(words, *_):
        return [each for each in words if each.word not in (" on", " board")]

    monkeypatch.setattr("asr.transcribe.style.tidied", without_on_board)
    page = visit(serve().url)
    transcribed(page, encoded("tidy.wav", sample_audio()))
    expect(paragraphs(page)).to_contain_text(["Nobody seemed"])
    zipfile.ZipFile(io.BytesIO(downloaded(page, "Training data"))).extractall(tmp_path / "data")
    assert "Nobody on board seemed" in read_corpus(tmp_path / "data", [])[1].text
    page.get_by_label("Text", exact=True).select_option("Verbatim")
    transcribed(page, encoded("verbatim.wav", sample_audio()))
    expect(paragraphs(page)).to_contain_text(["Nobody on board seemed"])


def test_typed_words_are_timed_where_they_are_said_while_a_picture_is_drawn(serve, visit):
    page, audio = visit(serve().url), sample_audio()
    transcribed(page, encoded("pause.wav", np.concatenate([audio[:58000], np.zeros(12 * 16000), audio[58000:]])))
    before = timed_words(page)
    retype(page, "Nobody", "No body")
    open_tab(page, "Alignment")
    with page.expect_response("**/retime") as retimed:
        press(page, "Next sentence")
    retimed.value.finished()
    labels = part(page, "alignment", "labels").get_by_role("button")
    expect(labels.last).to_have_text("river.")
    expect(part(page, "alignment", "status")).to_be_empty()
    for a, b in combinations([each.bounding_box() for each in labels.all()], 2):
        assert a["y"] != b["y"] or a["x"] + a["width"] <= b["x"] + 0.01
    open_tab(page, "Files")
    after = timed_words(page)
    (no, body), (nobody,) = [each for each in after if each not in before], [w for w in before if w not in after]
    assert (no["start"], body["end"]) == pytest.approx((nobody["start"], nobody["end"]), abs=0.15)
    assert no["start"] < no["end"] <= body["start"]


def test_rewording_keeps_untouched_words_and_spells_any_text(serve, visit):
    failures = visit(serve().url).evaluate("""async () => {
        const [{ reworded }, failures] = [await import("/lockstep/rewording.js"), []];
        let seed = 1;
        const pick = (count) => (seed = (seed * 48271) % 2147483647) % count;
        const some = (count) => Array.from({ length: pick(count) }, () => [..."ab.,   語。ก😀"][pick(11)]).join("");
        for (let round = 0; round < 3000; round++) {
            const timed = (word, at) => ({ word, start: 2 * at, end: 2 * at + 1, probability: 0.25 });
            const old = reworded([], `first ${some(30)} last`, [0, 1]).map(({ word }, at) => timed(word, at));
            const was = old.map(({ word }) => word).join("");
            const from = 6 + pick(was.length - 10);
            const to = Math.min(from + pick(6), was.length - 5);
            const text = (was.slice(0, from) + some(6) + was.slice(to)).toWellFormed();
            const words = reworded(old, text, [0, 99]);
            const times = words.flatMap(({ start, end }) => [start, end]);
            const isSound = words.map(({ word }) => word).join("") === text && words.every(({ word }) => word.trim());
            const isKept = words[0] === old[0] && words.at(-1).start === old.at(-1).start;
            const isInOrder = times.every((time, at) => time >= (times[at - 1] ?? 0));
            if (!isSound || !isKept || !isInOrder) failures.push([was, text]);
        }
        const paused = [{ word: "Yes.", start: 0, end: 1 }, { word: " then", start: 12, end: 13 }];
        return [failures.slice(0, 3), reworded(paused, "Yes. And then", [0, 99])[1].start];
    }""")
    assert failures == [[], 11.7]


def test_text_comes_and_is_corrected_before_the_end_and_files_queue_up(serve, visit, gate):
    gate.free = 1
    page = visit(serve().url)
    upload(page, encoded("long.mp3", np.concatenate([sample_audio(), np.zeros(16000 * 6)] * 4)), SAMPLE)
    expect(job(page, "long.mp3")).to_contain_text(re.compile(r"Transcribing, \d\d%, about \d+ (s|min) left"))
    expect(job(page, "sample.flac")).to_contain_text("Waiting")
    retype(page, "morning", "evening")
    gate.opened.set()
    expect(job(page, "sample.flac")).to_contain_text("Done")
    page.keyboard.type(" mail")
    expect(paragraphs(page).first).to_contain_text("The evening mail train")
    while "evening" in paragraphs(page).first.inner_text():
        press(page, "Undo")
    assert part(page, "files", "sheet").inner_text().count("river") == 4
    assert page.evaluate("fetch(document.querySelector('#files audio').src).then((r) => r.text())").startswith("RIFF")


def test_speakers_are_found_renamed_moved_swapped_and_found_again(serve, visit, dialogue, speaker_model):
    page = visit(serve(speaker_model=speaker_model).url)
    transcribed(page, dialogue[0])
    press(page, "Find speakers")
    page.get_by_label("Name of Speaker 2").fill("Ann <i>")
    page.keyboard.press("Enter")
    page.get_by_label("Speaker of this paragraph").first.select_option(label="New speaker")
    speakers = [line.split()[7] for line in downloaded(page, "RTTM").decode().splitlines()]
    assert [*dict.fromkeys(speakers)] == ["Speaker_3", "Ann_<i>", "Speaker_1"]
    assert b"Ann &lt;i&gt;" in downloaded(page, "HTML")

    def voices():
        return [*dict.fromkeys(line.split()[7] for line in downloaded(page, "RTTM").decode().splitlines())]

    page.get_by_label("Name of Speaker 1").fill("Ann <i>")
    page.keyboard.press("Enter")
    assert voices() == ["Speaker_3", "Speaker_1", "Ann_<i>"]
    press(page, "Make them one speaker")
    assert voices() == ["Speaker_3", "Ann_<i>"]
    for _ in range(2):
        press(page, "Undo")
    page.once("dialog", lambda dialog: dialog.dismiss())
    press(page, "Find speakers")
    assert voices() == ["Speaker_3", "Ann_<i>", "Speaker_1"]
    page.once("dialog", lambda dialog: dialog.accept())
    press(page, "Find speakers")
    expect(page.get_by_label("Name of Speaker 3")).to_be_hidden()
    assert voices() == ["Speaker_1", "Ann_<i>"]


def test_bad_files_are_refused_work_can_be_cancelled_and_settings_are_kept(serve, visit, monkeypatch):
    page = visit(serve(upload_megabytes=1).url, viewport={"width": 360, "height": 700})
    upload(page, ("a.wav", b"words"), ("b.wav", bytes(2 << 20)))
    expect(job(page, "a.wav")).to_contain_text("a.wav: not audio")
    expect(part(page, "files", "refusals")).to_contain_text("b.wav: larger than the limit of 1 MB")
    slowed(monkeypatch, WindowDecoder, "decode", 2)
    upload(page, SAMPLE)
    expect(job(page, "sample")).to_contain_text("Transcribing")
    press(page, "Cancel")
    expect(job(page, "sample")).to_contain_text("Not finished")
    monkeypatch.undo()
    expect(page.get_by_label("Language")).not_to_contain_text("Cantonese")
    expect(part(page, "settings", "purpose")).to_contain_text("150 MB")
    page.get_by_label("Language").press_sequentially("Germ")
    page.reload()
    open_tab(page, "Files")
    press(page, "Try the sample")
    expect(part(page, "files", "facts")).to_contain_text("German")
    page.get_by_label("Language").select_option("en")
    page.get_by_label("Hotwords").fill("STATION, River")
    press(page, "Transcribe again")
    expect(paragraphs(page).first).to_contain_text(re.compile("STATION.* River"))
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def test_alignment_can_be_opened_first_files_can_record_and_two_tabs_agree(serve, visit):
    page = visit(url := serve().url, sample_audio()[:56000])
    open_tab(page, "Alignment")
    press(page, "Try the sample")
    expect(part(page, "alignment", "labels")).to_contain_text("morning")
    open_tab(page, "Files")
    expect(part(page, "files", "name")).to_contain_text("sample.flac")
    press(page, "Record")
    expect(part(page, "files", "clock")).to_have_text(re.compile(r"0:0[5-9]"))
    (other := page.context.new_page()).goto(url)
    open_tab(other, "Files")
    expect(job(other, "recording-")).to_contain_text("In use in another tab")
    expect(job(other, "recording-").get_by_role("button", name="Delete")).to_be_hidden()
    press(page, "Stop and transcribe")
    expect(part(page, "files", "name")).to_contain_text("recording-")
    expect(part(page, "files", "sheet")).to_contain_text("late")
    retype(page, "station", "depot")
    expect(job(other, "recording-")).to_contain_text("Done")
    job(other, "recording-").get_by_role("button").first.click()
    expect(part(other, "files", "sheet")).to_contain_text("depot")
    other.get_by_label("Hotwords").fill("Lockstep")
    page.get_by_label("Text", exact=True).select_option("Verbatim")
    expect(other.get_by_label("Text", exact=True)).to_have_value("true")
    expect(page.get_by_label("Hotwords")).to_have_value("Lockstep")
    retype(other, "train", "bus")
    expect(part(page, "files", "sheet")).to_contain_text("bus")
    expect(part(page, "files", "undo")).to_have_attribute("aria-disabled", "true")
