import io
import re
import socket
import threading
from collections import defaultdict
from contextlib import suppress
from types import SimpleNamespace

import numpy as np
import pytest
import soundfile
from playwright.sync_api import expect

import asr
from asr.errors import AsrError
from asr.families.model_set import ModelSet
from asr.streaming.stream import ServedStream
from asr.transcribe.decode import WindowDecoder
from tests.support import SAMPLE_TEXT, STREAMING_MODEL, sample_audio, word_errors
from tests.web.pages import downloaded, job, open_tab, paragraphs, part, press, slowed, timed_words

pytestmark = pytest.mark.slow


def stop(page):
    press(page, "Stop")
    expect(part(page, "live", "status")).to_have_text("Stopped.")
    return part(page, "live", "committed").inner_text()


@pytest.fixture
def streams(monkeypatch):
    """Each of the server's streams, with the chunks that it was fed and their rates."""
    fed, feed = defaultdict(list), ServedStream.take
    monkeypatch.setattr(ServedStream, "take", lambda stream, *chunk: fed[stream].append(chunk) or feed(stream, *chunk))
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


def test_the_attentions_stop_is_drawn_moving_along_the_spectrogram(serve, visit):
    def line():
        return canvas.evaluate("""(canvas) => {
            const { data } = canvas.getContext("2d").getImageData(0, canvas.height - 2, canvas.width, 1);
            const place = data.findIndex((red, at) => at % 4 == 0 && red == 94 && data[at + 1] == 234);
            return [place / 4, new Set(data).size];
        }""")

    page = visit(serve(model=asr.load(STREAMING_MODEL, device="cpu")).url)
    canvas, places = part(page, "live", "canvas"), []
    expect(canvas).to_be_hidden()
    press(page, "Play the sample")
    for word in ("morning", "minutes"):
        expect(part(page, "live", "committed")).to_contain_text(word)
        page.wait_for_timeout(200)
        places.append(line())
    (first, _), (later, shades) = places
    assert 50 < first < later - 100 and shades > 50


def test_the_page_says_when_a_lighter_model_captions(serve, visit, tiny, monkeypatch):
    monkeypatch.setattr(ModelSet, "helper", lambda *_: tiny._model)
    loader = SimpleNamespace(backend=tiny._model.backend, keeps_up=False, loaded={})
    page = visit(serve(model=asr.Recognizer(ModelSet(None, loader))).url)
    press(page, "Start")
    expect(part(page, "live", "notice")).to_have_text(
        "This processor is too slow for parakeet live, so base writes the captions."
    )
    expect(part(page, "live", "committed")).to_contain_text("station")
    expect(part(page, "live", "canvas")).to_be_hidden()


def test_every_sample_reaches_a_slow_server(serve, visit, streams, tiny, monkeypatch):
    slowed(monkeypatch, WindowDecoder, "decode", 2.5)
    page = visit(serve().url)
    press(page, "Start")
    expect(part(page, "live", "status")).to_contain_text("behind")
    expect(part(page, "live", "clock")).to_have_text(re.compile(r"0:[1-5]\d"))
    fed = assert_captioned(streams, tiny, stop(page), SAMPLE_TEXT)
    recorded, rate = soundfile.read(io.BytesIO(downloaded(page, "Recording")), dtype="int16")
    assert len(recorded) >= 10 * rate and np.array_equal(recorded, fed)


def test_stop_keeps_the_last_word(serve, visit, monkeypatch):
    for name in ("ENDING_PAUSE", "FINAL_PAUSE"):  # so only stopping can commit it
        monkeypatch.setattr(f"asr.streaming.decoder.{name}", 1000)
    page = visit(serve().url, sample_audio()[:55000])
    press(page, "Start")
    expect(part(page, "live", "clock")).to_have_text(re.compile(r"0:0[4-9]"))
    assert "late" not in part(page, "live", "committed").inner_text() and "late" in stop(page)


def test_two_visitors_stay_apart_and_a_third_is_refused(serve, visit, streams, tiny):
    url, audio = serve(streams=2).url, sample_audio()
    # Not from the start: in so short a clip, a shift of a few samples makes tiny hear "Good morning".
    first, second, third = visit(url, audio[22000:56000]), visit(url, audio[58000:]), visit(url)
    for page in (first, second):
        press(page, "Start")
    for page, word in ((first, "late"), (second, "river")):
        expect(part(page, "live", "committed")).to_contain_text(word)
    press(third, "Start")
    expect(part(third, "live", "status")).to_contain_text("limit of streams")
    for page, sentence in zip((first, second), ("station seven minutes late", SAMPLE_TEXT.split(". ")[1]), strict=True):
        assert_captioned(streams, tiny, stop(page), sentence)


def test_a_refused_microphone_gets_a_plain_message_and_the_sample_still_plays(serve, visit):
    page = visit(serve("sesame").url, microphone="deny", http_credentials={"username": "a", "password": "sesame"})
    press(page, "Start")
    expect(part(page, "live", "status")).to_contain_text("The microphone was refused")
    press(page, "Play the sample")
    expect(part(page, "live", "committed")).to_contain_text("train")


@pytest.fixture
def relay():
    """A way to a server that can go silent without closing, as a Wi-Fi link does."""
    flowing, sockets = threading.Event(), []
    flowing.set()

    def carry(source, target):
        with suppress(OSError):
            while (data := source.recv(1 << 16)) and flowing.wait():
                target.sendall(data)
            flowing.wait()
            target.shutdown(socket.SHUT_WR)

    def accept(listener, port):
        with suppress(OSError):
            while pair := (listener.accept()[0], socket.create_connection(("127.0.0.1", port))):
                sockets.extend(pair)
                for ends in (pair, pair[::-1]):
                    threading.Thread(target=carry, args=ends, daemon=True).start()

    def start(url):
        sockets.append(listener := socket.create_server(("127.0.0.1", 0)))
        threading.Thread(target=accept, args=(listener, int(url.rpartition(":")[2])), daemon=True).start()
        return f"http://127.0.0.1:{listener.getsockname()[1]}", flowing

    yield start
    flowing.set()
    for each in sockets:
        with suppress(OSError), each:
            each.shutdown(socket.SHUT_RDWR)


def recorded_seconds(page):
    return soundfile.info(io.BytesIO(downloaded(page, "Recording"))).duration


def test_captions_catch_up_after_the_network_goes_silent_and_stop_never_hangs(serve, visit, relay):
    url, flowing = relay(serve(streams=1).url)  # so the new socket must take the old one's place
    page = visit(url)
    press(page, "Start")
    expect(part(page, "live", "committed")).to_contain_text("morning")
    flowing.clear()
    expect(part(page, "live", "status")).to_contain_text("cannot be reached")
    page.wait_for_timeout(2500)
    flowing.set()
    expect(part(page, "live", "committed")).to_contain_text("river")
    expect(part(page, "live", "status")).to_contain_text("Listening")
    words = [each["word"].strip(" ,.").lower() for each in timed_words_while_live(page)]
    assert words.count("morning") == words.count("river") == 1 and "board" in words
    press(page, "Start")
    expect(part(page, "live", "status")).to_have_text("Listening.")
    flowing.clear()
    press(page, "Stop")
    expect(part(page, "live", "status")).to_contain_text("The recording is kept")
    assert recorded_seconds(page) > 0.1


def timed_words_while_live(page):
    stop(page)
    words = timed_words(page)
    assert [each["start"] for each in words] == sorted(each["start"] for each in words) and words[-1]["start"] > 7
    return words


def test_a_recording_outlives_a_double_click_another_start_and_a_reload(serve, visit):
    page = visit(serve().url)
    press(page, "Start")
    expect(part(page, "live", "committed")).to_contain_text("morning")
    page.get_by_role("button", name="Stop").dblclick(delay=200)
    expect(part(page, "live", "status")).to_have_text("Stopped.")
    press(page, "Play the sample")
    expect(part(page, "live", "clock")).not_to_have_text("0:03")  # at which the first recording may have stopped
    expect(part(page, "live", "clock")).to_have_text("0:03")
    page.on("dialog", lambda dialog: dialog.accept())
    page.reload()  # in mid-recording
    expect(part(page, "live", "status")).to_have_text("The transcript is complete.")
    assert recorded_seconds(page) >= 2
    open_tab(page, "Files")
    expect(job(page, "sample-")).to_contain_text("Done")
    assert paragraphs(page).first.inner_text().lower().count("morning") == 1
    job(page, "live-").get_by_role("button").first.click()
    expect(paragraphs(page).first).to_contain_text("morning")
    for _ in range(2):
        press(page, "Delete")
    page.wait_for_timeout(300)
    page.reload()
    open_tab(page, "Files")
    expect(part(page, "files", "jobs")).to_be_empty()


def test_a_recording_is_kept_when_the_model_fails_or_the_microphone_goes(serve, visit, monkeypatch):
    def fail(_):
        raise AsrError("/secret/path: SafetensorError")

    app = serve()
    monkeypatch.setattr(app.service.registry, "get", fail)
    page = visit(app.url)
    page.evaluate("""() => {
        const open = navigator.mediaDevices.getUserMedia.bind(navigator.mediaDevices);
        navigator.mediaDevices.getUserMedia = async (wish) => (window.media = await open(wish));
    }""")
    press(page, "Start")
    expect(part(page, "live", "status")).to_contain_text("the model tiny cannot be loaded")
    assert "secret" not in part(page, "live", "status").inner_text()
    expect(part(page, "live", "clock")).to_have_text("0:02")
    page.evaluate("media.getTracks()[0].enabled = false")
    expect(part(page, "live", "microphone")).to_contain_text("No sound is coming")
    page.evaluate("media.getTracks()[0].dispatchEvent(new Event('ended'))")
    expect(part(page, "live", "microphone")).to_contain_text("disconnected")
    expect(part(page, "live", "meter")).to_have_attribute("aria-valuenow", "0")
    assert recorded_seconds(page) > 4
