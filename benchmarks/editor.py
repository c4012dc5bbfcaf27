"""How long the page takes over a key, and over a frame of scrolling, in a long transcript while it plays."""

import argparse
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
from playwright.sync_api import sync_playwright

from asr.data.corpus import read_corpus
from benchmarks.measure import describe_machine, print_header, print_row

WORD_SECONDS = 1 / 3
# A job as the page would have built it: four speakers, a tenth of the words doubtful, and silence to play.
_OPEN = """async ([texts, step]) => {
    const [jobs, { extended }] = [await import("/lockstep/library.js"), await import("/lockstep/words.js")];
    const timed = (word, at) => ({ word, start: at * step, end: (at + 1) * step, probability: at % 10 ? 1 : 0.3 });
    const plain = extended([], [{ language: "en", words: texts.map(timed) }], false);
    const paragraphs = plain.map((each, index) => ({ ...each, speaker: `Speaker ${1 + (index % 4)}` }));
    const [duration, began] = [texts.length * step, performance.now()];
    const job = jobs.addJob({ name: "long.wav", state: "done", settings: {}, rate: 16000, duration, paragraphs });
    jobs.addAudio(job, new Blob([new Int16Array(16000 * duration)]));
    jobs.openJob(job);
    const painted = () => new Promise((done) => requestAnimationFrame(() => setTimeout(done)));
    window.waits = [];
    addEventListener("keydown", ({ timeStamp }) => painted().then(() => waits.push(performance.now() - timeStamp)));
    return painted().then(() => performance.now() - began);
}"""
_SCROLL = """async (sheet) => {
    const times = [];
    while (times.push(await new Promise(requestAnimationFrame)) < 300) sheet.scrollTop += 80;
    return times;
}"""


def _spread(milliseconds: list[float]) -> str:
    return "{:.0f}, {:.0f}".format(*np.percentile(milliseconds, [50, 95]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path, help="for its text")
    parser.add_argument("--hours", type=float, nargs="+", default=[1, 4])
    flags = parser.parse_args()
    words = [f" {word}" for each in read_corpus(flags.corpus, []) for word in f"{each.text.capitalize()}.".split()]
    print(describe_machine("playwright"), end="\n\n")
    print_header("Hours", "Words", "Opening, ms", "A key to its paint: median, 95th", "A frame of scrolling")
    command = [sys.executable, "-m", "asr", "app", "--model", "tiny", "--port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server, sync_playwright() as playwright:
        try:
            url = next(match[0] for line in server.stderr if (match := re.search(r"http://127\S+", line)))
            browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
            for hours in flags.hours:
                (page := browser.new_page()).goto(url)
                page.get_by_role("tab", name="Files").click()
                page.wait_for_selector("#files [data-ready]")
                texts = np.resize(words, round(hours * 3600 / WORD_SECONDS)).tolist()
                opening, sheet = page.evaluate(_OPEN, [texts, WORD_SECONDS]), page.locator(".ls-transcript")
                frames = np.diff(sheet.evaluate(_SCROLL))
                sheet.locator("p").nth(sheet.locator("p").count() // 2).click()
                page.keyboard.type("and then a few more words were typed in here " * 3, delay=100)
                print_row(hours, len(texts), f"{opening:.0f}", _spread(page.evaluate("waits")), _spread(frames))
                page.close()
        finally:
            server.terminate()


if __name__ == "__main__":
    main()
