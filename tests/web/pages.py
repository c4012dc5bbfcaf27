"""What a visitor does on the page."""

import io
import json
import time
from pathlib import Path

import soundfile
from playwright.sync_api import expect

_WORD_BOX = """([line, word]) => {
    const [range, texts] = [new Range(), document.createTreeWalker(line, NodeFilter.SHOW_TEXT)];
    let at = line.textContent.indexOf(word);
    while (at >= texts.nextNode().length) at -= texts.currentNode.length;
    line.scrollIntoView({ block: "nearest" });
    range.setStart(texts.currentNode, at);
    range.setEnd(texts.currentNode, at + 1);
    return range.getBoundingClientRect().toJSON();
}"""
# A job as it is stored, with its recording. Each paragraph is its text, and each word takes 0.4 s.
_STORE = """async ([fields, texts]) => {
    let time = 0;
    const timed = (word) => ({ word, start: time, end: (time += 0.4), probability: word.includes("?") ? 0.2 : 0.9 });
    const paragraphs = texts.map((text, id) => (
        { id: `p${id}`, start: time, speaker: null, language: "en", words: text.match(/ ?[^ ]+/g).map(timed) }
    ));
    const settings = { model: "tiny", language: "", hotwords: "", speakers: "" };
    const job = {
        version: 1, id: "stored", name: "stored.flac", created: 1, state: "done", problem: "", settings, rate: null,
        isLive: false, duration: time, reached: time, paragraphs, warnings: [], ...fields,
    };
    const audio = await (await fetch("/lockstep/sample.flac")).blob();
    const opening = indexedDB.open("lockstep", 1);
    await new Promise((resolve) => (opening.onsuccess = resolve));
    const transaction = opening.result.transaction(["jobs", "audio"], "readwrite");
    transaction.objectStore("jobs").put(job);
    transaction.objectStore("audio").put(audio, [job.id, 0]);
    await new Promise((resolve) => (transaction.oncomplete = resolve));
}"""


def encoded(name, samples):
    soundfile.write(content := io.BytesIO(), samples, 16000, format=name.rpartition(".")[2])
    return name, content.getvalue()


def open_stored(page, texts, **fields):
    """In version 1 of the format. Words with a question mark are doubtful."""
    page.evaluate(_STORE, [fields, texts])
    page.reload()
    open_tab(page, "Files")
    expect(part(page, "files", "name")).to_have_text("stored.flac")


def paste(page, text):
    page.evaluate(
        """(text) => {
            const clipboardData = new DataTransfer();
            clipboardData.setData("text/plain", text);
            document.activeElement.dispatchEvent(new ClipboardEvent("paste", { clipboardData, bubbles: true }));
        }""",
        text,
    )


def part(page, panel, name):
    return page.locator(f"#{panel} [data-part={name}]")


def press(page, name, role="button"):
    page.get_by_role(role, name=name, exact=True).first.click()


def open_tab(page, name):
    press(page, name, "tab")
    expect(page.locator(f"#{name.lower()} [data-ready]")).to_be_visible()


def downloaded(page, name):
    with page.expect_download() as download:
        press(page, name)
    return Path(download.value.path()).read_bytes()


def timed_words(page):
    return [word for segment in json.loads(downloaded(page, "JSON"))["segments"] for word in segment["words"]]


def upload(page, *files):
    """Each a path, or a name and its content."""
    open_tab(page, "Files")
    files = [(each.name, each.read_bytes()) if isinstance(each, Path) else each for each in files]
    part(page, "files", "input").set_input_files(
        [{"name": n, "mimeType": "audio/x-any", "buffer": b} for n, b in files]
    )


def job(page, name=""):
    return part(page, "files", "jobs").get_by_role("listitem").filter(has_text=name).first


def transcribed(page, file):
    upload(page, file)
    expect(job(page)).to_contain_text("Done")


def paragraphs(page):
    return part(page, "files", "sheet").locator(".cm-line")


def place_of(page, word):
    box = page.evaluate(_WORD_BOX, [paragraphs(page).filter(has_text=word).first.element_handle(), word])
    return box["x"] + 2, box["y"] + box["height"] / 2


def click_word(page, word, count=1):
    page.mouse.click(*place_of(page, word), click_count=count)


def retype(page, word, text):
    click_word(page, word, 2)
    page.keyboard.press("Backspace")
    page.keyboard.type(text)


def marked(page, name):
    return paragraphs(page).locator(f".{name}").all_inner_texts()


def player(page, expression):
    return page.locator("#files audio").evaluate(f"(audio) => audio.{expression}")


def slowed(monkeypatch, owner, name, seconds):
    original = getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *given, **named: time.sleep(seconds) or original(*given, **named))
