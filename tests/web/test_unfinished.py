"""What is downloaded is finished or says that it is not, and the list of files tells the truth."""

import io
import json
import re
import signal
import zipfile

import numpy as np
import pytest
from playwright.sync_api import expect

from asr.audio.recording import Recording
from asr.serve.registry import ModelRegistry
from tests.support import SAMPLE, SAMPLE_TEXT, sample_audio, word_errors
from tests.web.pages import (
    click_word,
    downloaded,
    encoded,
    job,
    open_stored,
    open_tab,
    paragraphs,
    part,
    press,
    timed_words,
    transcribed,
    upload,
)

pytestmark = pytest.mark.slow
LONG = np.concatenate([sample_audio(), np.zeros(16000 * 6)] * 4)


@pytest.mark.parametrize("mishap", ["none", "reload", "one failure", "every failure"])
def test_a_missed_sentence_is_timed_before_it_is_downloaded(serve, visit, mishap):
    page, audio = visit(serve().url), sample_audio()
    transcribed(page, encoded("pause.wav", np.concatenate([audio[:58000], np.zeros(6 * 16000), audio[58000:]])))
    before, second = timed_words(page), paragraphs(page).last.inner_text()
    click_word(page, "Nobody")
    page.keyboard.press("Home")
    page.keyboard.press("Control+Shift+End")
    page.keyboard.press("Backspace")
    page.wait_for_timeout(600)
    page.reload()  # so that nothing remembers the erased words
    click_word(page, "morning")
    page.keyboard.press("Control+End")
    if mishap != "none":
        page.route("**/retime", lambda route: route.abort(), times=1 if mishap == "one failure" else None)
    page.keyboard.insert_text(second)
    if mishap == "every failure":
        page.on("dialog", lambda dialog: dialog.accept())
        assert "The times of some words are guessed" in " ".join(downloaded(page, "SRT").decode().split())
        return
    if mishap == "reload":
        page.wait_for_timeout(600)
        page.unroute("**/retime")
        with page.expect_response("**/retime"):
            page.reload()
    starts = [[each["start"] for each in words] for words in (timed_words(page), before)]
    assert starts[0] == pytest.approx(starts[1], abs=0.15)


def test_a_cancelled_file_says_how_far_it_goes_and_which_models_wrote_it(serve, visit, gate, tiny):
    gate.free, app = 1, serve()
    app.service.registry = ModelRegistry(["tiny", "other"], lambda _: tiny._models)
    page = visit(app.url)
    upload(page, encoded("long.wav", LONG))
    expect(paragraphs(page).first).to_contain_text("river")
    page.get_by_role("button", name="Cancel").dblclick(delay=150)
    expect(job(page)).to_contain_text("Not finished")
    extent = re.search(r"transcribed only up to 0:\d\d of 0:5\d", part(page, "files", "facts").inner_text())[0]
    for name in ("TXT", "SRT", "Markdown", "HTML", "JSON", "TSV"):
        text = re.sub(r"<[^>]*>|\d+\n.* --> .*\n", "", downloaded(page, name).decode())
        assert extent in " ".join(text.split())
    with page.expect_download() as download:
        press(page, "CTM")
    assert download.value.suggested_filename == "long.partial.ctm"
    gate.opened.set()
    page.get_by_label("Model", exact=True).select_option("other")
    page.get_by_role("button", name="Continue").dblclick(delay=150)
    expect(job(page)).to_contain_text("Done")
    expect(part(page, "files", "facts")).to_contain_text("tiny, then other")
    assert word_errors(" ".join([SAMPLE_TEXT] * 4), downloaded(page, "TXT").decode()) == 0


def test_the_queue_goes_on_after_a_reload_and_a_restart(serve, visit, gate):
    gate.free, app = 1, serve()
    page = visit(app.url)
    upload(page, encoded("long.wav", LONG), *(encoded(f"{number}.wav", sample_audio()[:56000]) for number in range(4)))
    expect(paragraphs(page).first).to_contain_text("river")
    page.reload()
    expect(job(page, "long.wav")).to_contain_text(re.compile("Transcribing|Waiting for the server"))
    expect(page.get_by_role("button", name="Show all 5, of which 4 wait")).to_be_visible()
    app.signal(signal.SIGINT)
    expect(job(page, "long.wav")).to_contain_text("cannot be reached")
    gate.opened.set()
    app.join()
    serve(port=app.port)
    press(page, "Show all 5, of which 4 wait")
    expect(part(page, "files", "jobs").get_by_text("Done")).to_have_count(5)
    assert word_errors(" ".join([SAMPLE_TEXT] * 4), downloaded(page, "TXT").decode()) == 0


@pytest.mark.parametrize("has_locks", [True, False], ids=["secure", "without HTTPS"])
def test_a_second_tab_takes_up_a_file_only_when_the_first_has_gone(serve, visit, gate, has_locks):
    gate.free = 1
    page = visit(serve().url)
    if not has_locks:
        page.context.add_init_script("delete Navigator.prototype.locks")
        page.reload()
    upload(page, encoded("long.wav", LONG))
    expect(paragraphs(page).first).to_contain_text("river")
    (second := page.context.new_page()).goto(page.url)
    open_tab(second, "Files")
    second.wait_for_timeout(3000)
    assert "In use in another tab" in job(second).inner_text()
    page.close()
    gate.opened.set()
    expect(job(second)).to_contain_text("Done")
    assert word_errors(" ".join([SAMPLE_TEXT] * 4), downloaded(second, "TXT").decode()) == 0


def test_each_side_of_a_call_is_transcribed(serve, visit, real_data, tiny):
    first, second = sample_audio(), np.pad(Recording(real_data / "inputs/sheets/b.flac").read(), (100000, 0))
    page, sides = visit(serve().url), np.stack([np.pad(first, (0, len(second) - len(first))), second], 1)
    transcribed(page, encoded("call.wav", sides @ [[1, 0.03], [0.03, 1]]))
    page.on("dialog", lambda dialog: dialog.accept())
    with page.expect_response("**/speakers") as found:
        press(page, "Find speakers")
    found.value.finished()
    segments = json.loads(downloaded(page, "JSON"))["segments"]
    texts = ["".join(it["text"] for it in segments if it["speaker"] == f"Speaker {side}") for side in (1, 2)]
    assert word_errors(SAMPLE_TEXT, texts[0]) == 0 and "gave the discussion up" in texts[1]
    archive = zipfile.ZipFile(io.BytesIO(downloaded(page, "Training data")))
    assert word_errors(texts[1], tiny.transcribe(io.BytesIO(archive.read(archive.namelist()[-2]))).text) == 0


def test_an_upload_shows_its_progress_a_drop_counts_anywhere_and_a_failure_gives_way(serve, visit, tmp_path):
    page = visit(serve().url)
    browser = page.context.new_cdp_session(page)
    (tmp_path / "talks").mkdir()
    (tmp_path / "bad.wav").write_text("words")
    data = {"items": [], "files": [str(tmp_path / "talks"), str(tmp_path / "bad.wav"), str(SAMPLE)]}
    speed = {"offline": False, "latency": 0, "downloadThroughput": -1, "uploadThroughput": SAMPLE.stat().st_size / 3}
    browser.send("Network.enable")
    browser.send("Network.emulateNetworkConditions", speed)
    for kind in ("dragEnter", "dragOver", "drop"):
        browser.send(
            "Input.dispatchDragEvent", {"type": kind, "x": 5, "y": 5, "data": data | {"dragOperationsMask": 1}}
        )
    expect(part(page, "files", "refusals")).to_contain_text("talks is a folder")
    expect(job(page, "sample.flac")).to_contain_text(re.compile(r"Sending, [1-9]\d?%"))
    expect(job(page, "bad.wav")).to_contain_text("not audio")
    expect(part(page, "files", "name")).to_have_text("sample.flac")


def test_that_the_server_is_away_is_shown_only_while_it_is(serve, visit):
    page = visit(serve().url)
    open_stored(page, ["Some words."])
    page.context.set_offline(True)
    assert downloaded(page, "TXT") == b"Some words.\n"
    press(page, "SRT")
    expect(part(page, "files", "saving")).to_have_text("The server cannot be reached.")
    page.context.set_offline(False)
    expect(part(page, "files", "saving")).to_be_empty()


def test_a_live_recording_is_finished_after_a_reload_and_after_a_hasty_start(serve, visit, gate):
    gate.free = 4
    page = visit(serve().url)
    page.on("dialog", lambda dialog: dialog.accept())
    press(page, "Start")
    expect(part(page, "live", "clock")).to_have_text(re.compile(r"0:1\d"))
    page.reload()
    expect(part(page, "live", "status")).to_contain_text("the rest of it is being transcribed")
    expect(part(page, "live", "warnings")).to_contain_text("The page was closed during this recording")
    assert b"Unfinished" in downloaded(page, "TXT")
    gate.opened.set()
    expect(part(page, "live", "status")).to_have_text("The transcript is complete.")
    words, spoken = downloaded(page, "TXT").decode().split(), SAMPLE_TEXT.split()
    # The first were captioned live, and depend on when their chunks arrived.
    assert len(words) == len(spoken) and word_errors(" ".join(spoken[5:]), " ".join(words[5:])) == 0

    gate.opened.clear()
    press(page, "Play the sample")
    expect(part(page, "live", "status")).to_have_text("Finishing…")
    expect(part(page, "live", "toggle")).to_have_text("Start")
    press(page, "Start")
    expect(part(page, "live", "notice")).to_contain_text("finished under Files")
    gate.opened.set()
    open_tab(page, "Files")
    expect(job(page, "sample-")).to_contain_text("Done")
    job(page, "sample-").get_by_role("button").first.click()
    assert word_errors(SAMPLE_TEXT, paragraphs(page).first.inner_text()) == 0
