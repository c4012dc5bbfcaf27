"""What a visitor does on the page."""

import json
import time
from pathlib import Path

from playwright.sync_api import expect

_WORD_BOX = """([text, word]) => {
    const [range, at] = [new Range(), text.textContent.indexOf(word)];
    text.scrollIntoView({ block: "nearest" });
    range.setStart(text.firstChild, at);
    range.setEnd(text.firstChild, at + word.length);
    return range.getBoundingClientRect().toJSON();
}"""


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
    return part(page, "files", "sheet").get_by_role("textbox")


def click_word(page, word, count=1):
    box = page.evaluate(_WORD_BOX, [paragraphs(page).filter(has_text=word).first.element_handle(), word])
    page.mouse.click(box["x"] + 2, box["y"] + box["height"] / 2, click_count=count)


def retype(page, word, text):
    click_word(page, word, 2)
    page.keyboard.press("Backspace")
    page.keyboard.type(text)


def marked(page, name):
    ranges = f"[...(CSS.highlights.get('{name}') ?? [])]"
    return page.evaluate(f"{ranges}.map((at) => at.startContainer.data.slice(at.startOffset, at.endOffset))")


def player(page, expression):
    return page.locator("#files audio").evaluate(f"(audio) => audio.{expression}")


def slowed(monkeypatch, owner, name, seconds):
    original = getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *given, **named: time.sleep(seconds) or original(*given, **named))
