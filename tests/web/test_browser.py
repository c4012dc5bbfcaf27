import io
import re
import time
from collections import defaultdict
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import soundfile
from playwright.sync_api import expect

from asr.streaming.stream import Stream, StreamConfig
from asr.transcribe.task import DecodingTask
from tests.support import SAMPLE, SAMPLE_TEXT, sample_audio, word_errors


def part(page, panel, name):
    return page.locator(f"#{panel} [data-part={name}]")


def press(page, name, role="button"):
    page.get_by_role(role, name=name, exact=True).first.click()


def open_tab(page, name):
    press(page, name, "tab")
    expect(page.locator(f"#{name.lower()} [data-ready]")).to_be_visible()


def downloaded(page, name):
    with page.expect_download() as download:
        press(page, name, "link")
    return Path(download.value.path()).read_bytes()


def stop(page):
    press(page, "Stop")
    expect(part(page, "live", "status")).to_have_text("Stopped.")
    return part(page, "live", "committed").inner_text()


def upload(page, name, content):
    open_tab(page, "Files")
    part(page, "files", "input").set_input_files({"name": name, "mimeType": "audio/x-any", "buffer": content})


def slowed(monkeypatch, owner, name, seconds):
    original = getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *given: time.sleep(seconds) or original(*given))


@pytest.fixture
def streams(monkeypatch):
    """Each of the server's streams, with the chunks that it was fed and their rates."""
    fed, feed = defaultdict(list), Stream.feed
    monkeypatch.setattr(Stream, "feed", lambda stream, *chunk: fed[stream].append(chunk) or feed(stream, *chunk))
    return fed


def assert_captioned(streams, recognizer, text, spoken):
    """Live words depend on when chunks arrive. The audio that arrived, and what the page makes of the words, do not."""
    (chunks,) = (chunks for stream, chunks in streams.items() if stream.transcript.text.split() == text.split())
    samples, rates = zip(*chunks, strict=True)
    assert word_errors(spoken, recognizer.transcribe(np.concatenate(samples), rates[0], language="en").text) == 0
    return np.concatenate(samples)


def test_words_appear_while_speaking_and_never_change(serve, visit, streams, tiny):
    page = visit(serve().url)
    page.get_by_role("button", name="Start").press("Enter")
    expect(part(page, "live", "tentative")).not_to_be_empty()
    expect(part(page, "live", "meter")).to_have_attribute("aria-valuenow", re.compile(r"[3-9]\d"))
    expect(part(page, "live", "committed")).to_contain_text("station")
    early = part(page, "live", "committed").inner_text()
    expect(part(page, "live", "committed")).to_contain_text("river")
    text = stop(page)
    assert text.startswith(early)
    assert_captioned(streams, tiny, text, SAMPLE_TEXT)
    assert downloaded(page, "TXT").decode().split() == text.split() and downloaded(page, "VTT").startswith(b"WEBVTT")


def test_every_sample_reaches_a_slow_server(serve, visit, streams, tiny, monkeypatch):
    slowed(monkeypatch, DecodingTask, "decode_with_prefix", 2.5)
    page = visit(serve().url)
    press(page, "Start")
    expect(part(page, "live", "status")).to_contain_text("behind")
    expect(part(page, "live", "clock")).to_have_text(re.compile(r"0:[1-5]\d"))
    fed = assert_captioned(streams, tiny, stop(page), SAMPLE_TEXT)
    recorded, rate = soundfile.read(io.BytesIO(downloaded(page, "Recording")), dtype="int16")
    assert len(recorded) >= 10 * rate and np.array_equal(recorded, fed)


def test_stop_keeps_the_last_word(serve, visit, monkeypatch):
    patient = partial(Stream, config=StreamConfig(ending_pause=1000))  # so only stopping can commit it
    monkeypatch.setattr("asr.web.live_socket.Stream", patient)
    page = visit(serve().url, sample_audio()[:55000])
    press(page, "Start")
    expect(part(page, "live", "clock")).to_have_text(re.compile(r"0:0[4-9]"))
    assert "late" not in part(page, "live", "committed").inner_text() and "late" in stop(page)


def test_two_visitors_stay_apart_and_a_third_is_refused(serve, visit, streams, tiny):
    url, audio = serve(streams=2).url, sample_audio()
    first, second, third = visit(url, audio[:56000]), visit(url, audio[58000:]), visit(url)
    for page in (first, second):
        press(page, "Start")
    for page, word in ((first, "late"), (second, "river")):
        expect(part(page, "live", "committed")).to_contain_text(word)
    press(third, "Start")
    expect(part(third, "live", "status")).to_contain_text("limit of streams")
    for page, sentence in zip((first, second), SAMPLE_TEXT.split(". "), strict=True):
        assert_captioned(streams, tiny, stop(page), sentence)


def test_a_refused_microphone_gets_a_plain_message_and_the_sample_still_plays(serve, visit):
    page = visit(serve("sesame").url, microphone="deny", http_credentials={"username": "a", "password": "sesame"})
    press(page, "Start")
    expect(part(page, "live", "status")).to_contain_text("The microphone was refused")
    press(page, "Play the sample")
    expect(part(page, "live", "committed")).to_contain_text("train")


def test_an_upload_gives_subtitles_a_player_corrections_and_a_picture(serve, visit):
    page, name = visit(serve().url), "<img src=x onerror=alert(1)>.aiff"  # a format that Chromium cannot play
    soundfile.write(content := io.BytesIO(), sample_audio(), 16000, format="AIFF")
    upload(page, name, content.getvalue())
    expect(part(page, "files", "name")).to_contain_text(name)
    stamp = r"\d\d:\d\d:\d\d,\d{3}"
    subtitles = downloaded(page, "SRT").decode()
    cues = re.findall(rf"(\d+)\n({stamp}) --> ({stamp})\n((?:.+\n)+)\n", subtitles)
    assert "".join("{}\n{} --> {}\n{}\n".format(*cue) for cue in cues) == subtitles
    times = [time for _, *edges, _ in cues for time in edges]
    assert [int(cue[0]) for cue in cues] == list(range(1, len(cues) + 1)) and times == sorted(times)
    assert word_errors(SAMPLE_TEXT, "".join(cue[3] for cue in cues)) == 0

    page.wait_for_function("document.querySelector('#files audio').readyState > 1")
    press(page, "because")
    assert 6 < page.evaluate("document.querySelector('#files audio').currentTime") < 8.5
    expect(page.locator(".ls-current")).to_have_text(re.compile("over|river"))

    press(page, "Correct the text")
    part(page, "files", "editor").fill(SAMPLE_TEXT.replace("morning", "<b>purple</b>"))
    press(page, "Time it again")
    expect(part(page, "files", "sheet")).to_contain_text("<b>purple</b>")
    expect(part(page, "files", "findings")).to_contain_text('"morning" was heard')
    assert page.locator("#files b, #files img").count() == 0 and b"purple" in downloaded(page, "VTT")

    open_tab(page, "Alignment")
    press(page, "Next sentence")
    expect(part(page, "alignment", "labels").get_by_role("button").last).to_have_text("river.")


def test_bad_files_are_refused_and_work_can_be_cancelled(serve, visit, monkeypatch):
    page = visit(serve(upload_megabytes=1).url, viewport={"width": 360, "height": 700})
    for content, reason in ((b"words", "a.wav: not audio"), (bytes(2 << 20), "a.wav: larger than the limit of 1 MB")):
        upload(page, "a.wav", content)
        expect(part(page, "files", "status")).to_contain_text(reason)
    slowed(monkeypatch, DecodingTask, "decode", 2)
    upload(page, "a.flac", SAMPLE.read_bytes())
    expect(part(page, "files", "status")).to_contain_text("Transcribing")
    press(page, "Cancel")
    expect(part(page, "files", "status")).to_have_text("Cancelled.")
    monkeypatch.undo()
    page.get_by_label("Language").fill("German")
    press(page, "German", "option")
    press(page, "Try the sample")
    expect(part(page, "files", "name")).to_contain_text("German")
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def test_alignment_can_be_opened_first_and_files_can_record(serve, visit):
    page = visit(serve().url, sample_audio()[:56000])
    open_tab(page, "Alignment")
    press(page, "Try the sample")
    expect(part(page, "alignment", "labels")).to_contain_text("morning")
    open_tab(page, "Files")
    expect(part(page, "files", "name")).to_contain_text("sample.flac")
    press(page, "Record")
    expect(part(page, "files", "status")).to_have_text(re.compile(r"Recording, 0:0[5-9]"))
    press(page, "Stop and transcribe")
    expect(part(page, "files", "name")).to_contain_text("recording.wav")
    expect(part(page, "files", "sheet")).to_contain_text("late")
