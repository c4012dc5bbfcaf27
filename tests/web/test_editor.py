import re

import numpy as np
import pytest
from playwright.sync_api import expect

from tests.support import SAMPLE, sample_audio
from tests.web.pages import (
    click_word,
    downloaded,
    encoded,
    marked,
    open_stored,
    paragraphs,
    part,
    paste,
    place_of,
    press,
    timed_words,
    transcribed,
)

pytestmark = pytest.mark.slow


def assert_timed_as(words, true, seconds=0.15):
    assert len(words) == len(true) and all(each["start"] < each["end"] for each in words)
    assert [each["start"] for each in words] == pytest.approx([each["start"] for each in true], abs=seconds)


def test_paragraphs_are_selected_deleted_pasted_over_and_begun_as_in_any_editor(serve, visit):
    page, audio = visit(serve().url), sample_audio()
    transcribed(page, encoded("two.wav", np.concatenate([audio[:58000], np.zeros(12 * 16000), audio[58000:]])))
    before, (first, second) = timed_words(page), paragraphs(page).all_inner_texts()
    page.mouse.move(*place_of(page, "minutes"))
    page.mouse.down()
    page.mouse.move(*place_of(page, "board"), steps=3)
    page.mouse.up()
    page.keyboard.press("Delete")
    expect(paragraphs(page)).to_have_text([re.compile(" (seven|7) board seemed")])
    page.keyboard.press("Control+z")
    page.keyboard.press("Control+a")
    first, second = first.replace("The morning train", "A mourning trail"), second.replace("Nobody", "Somebody")
    paste(page, f"{first}\r\n\r\n{second.replace(' to ', chr(10) + 'to ')}\r\n")
    expect(paragraphs(page)).to_have_text([first, second])
    assert_timed_as(timed_words(page), before)

    click_word(page, "Somebody")
    page.keyboard.press("Control+a")
    page.keyboard.press("Delete")
    page.keyboard.type(first)
    page.keyboard.press("Enter")
    page.keyboard.type(second)
    expect(paragraphs(page)).to_have_text([first, second])
    assert_timed_as(timed_words(page), before)


def test_a_word_that_is_added_in_running_speech_gets_a_duration(serve, visit):
    page = visit(serve().url)
    transcribed(page, SAMPLE)
    before = timed_words(page)
    click_word(page, "station")
    page.keyboard.type("big ")
    words = timed_words(page)
    (added,) = (each for each in words if each["word"] == " big")
    times = [time for each in words for time in (each["start"], each["end"])]
    assert added["end"] - added["start"] > 0.05 and times == sorted(times)
    assert sum(each not in words for each in before) <= 2


def test_text_that_has_no_room_is_not_passed_off_as_timed_and_is_timed_once_it_has(serve, visit):
    page, questions = visit(serve().url), []
    page.on("dialog", lambda dialog: (questions.append(dialog.message), dialog.accept()))
    transcribed(page, SAMPLE)
    before, text = timed_words(page), paragraphs(page).first.inner_text()
    click_word(page, "river")
    page.keyboard.press("Control+End")
    page.keyboard.press("Enter")
    paste(page, text)
    assert "are guessed" in downloaded(page, "JSON").decode() and "has no room" in questions[0]
    page.reload()  # so that the pasted words cannot take the times of the erased ones
    click_word(page, "morning")
    page.keyboard.press("Control+Home")
    for _ in range(len(text) + 1):
        page.keyboard.press("Delete")
    assert_timed_as(timed_words(page), before)


def test_a_pasted_paragraph_keeps_its_speaker_and_a_changed_number_loses_its_spoken_form(serve, visit):
    made = visit(serve().url).evaluate("""async () => {
        const { retyped } = await import("/lockstep/rewording.js");
        const said = (speaker, start, text) => ({ id: speaker, speaker, start, words: text.match(/ ?[^ ]+/g).map(
            (word, at) => ({ word, start: start + at, end: start + at + 0.5, verbatim: "as said" })
        ) });
        const old = [said("Ann", 0, "Is it 50%?"), said("Bob", 4, "I think 60")];
        return retyped(old, ["Is it 5.0?", "Well, I think 60."], [0, 9]);
    }""")
    assert [(each["speaker"], "verbatim" in each["words"][-1]) for each in made] == [("Ann", False), ("Bob", True)]


def test_finding_replacing_and_accepting(serve, visit):
    page = visit(serve().url, viewport={"width": 1280, "height": 800})
    filler = ["Some more words that fill a line of the page. " * 6 + "End."] * 40
    open_stored(page, ["Al said originally that al dente isn’t Al's way.", *filler, "The last? word is here? again."])
    page.keyboard.press("F4")
    expect(page.locator(".ls-doubtful").first).to_be_in_viewport(ratio=1)
    assert page.evaluate("String(getSelection())") == "last"
    page.keyboard.press("Control+Enter")
    assert marked(page, "ls-doubtful") == ["here?"] and page.evaluate("String(getSelection())") == "here"

    page.dispatch_event("body", "keydown", {"key": "а", "code": "KeyF", "ctrlKey": True})  # on a Russian layout
    page.keyboard.type("isn't")
    expect(page.locator(".ls-chosen").first).to_be_in_viewport(ratio=1)
    page.get_by_label("Find", exact=True).fill("Al")
    expect(part(page, "files", "count")).to_have_text("1 of 3")
    page.get_by_label("Match case").check()
    page.get_by_label("Replace with").fill("Hal")
    for _ in range(2):
        page.keyboard.press("Enter")
    expect(paragraphs(page).first).to_have_text("Hal said originally that al dente isn’t Hal's way.")
    page.keyboard.press("Escape")
    expect(part(page, "files", "search")).to_be_hidden()
    page.reload()
    press(page, "Next doubtful")
    assert page.evaluate("String(getSelection())") == "here"


def test_downloads_have_the_screens_paragraphs_and_directions(serve, visit):
    page = visit(serve().url)
    texts = ["It begins here", "これは 日本語です", "Google היא חברה גדולה מאוד", "שלום is all that he said"]
    open_stored(page, texts)
    directions = paragraphs(page).evaluate_all("(lines) => lines.map((it) => getComputedStyle(it).direction)")
    assert (
        directions == re.findall(r'<p dir="(\w+)"', downloaded(page, "HTML").decode()) == ["ltr", "ltr", "rtl", "ltr"]
    )
    assert downloaded(page, "TXT").decode().replace("\u200f", "") == "\n\n".join(texts) + "\n"
    cues = downloaded(page, "SRT").decode().strip().split("\n\n")
    assert [" ".join(cue.split("\n")[2:]) for cue in cues] == texts


def test_any_edit_spells_its_lines_and_any_timing_is_in_order(serve, visit):
    failures = visit(serve().url).evaluate("""async () => {
        const { retyped } = await import("/lockstep/rewording.js");
        const { fitted } = await import("/lockstep/retiming.js");
        let [seed, failures] = [1, []];
        const pick = (count) => (seed = (seed * 48271) % 2147483647) % count;
        const some = (count) => Array.from({ length: pick(count) }, () => "ab.   \\n語"[pick(8)]).join("");
        const isInOrder = (words) => words.flatMap(({ start, end }) => [start, end])
            .every((it, at, all) => it >= (all[at - 1] ?? 0));
        for (let round = 0; round < 2000; round++) {
            const [was, lines] = [some(40), some(40).split("\\n")];
            const made = retyped(retyped([], was.split("\\n"), [0, 99]), lines, [0, 99]);
            const texts = made.map(({ words }) => words.map(({ word }) => word).join(""));
            const words = made.flatMap(({ words }) => words).map((it) => ({ ...it, isRough: pick(2) > 0 }));
            const cuts = Array.from({ length: 2 * words.length }, () => pick(40) / 4).sort((a, b) => a - b);
            const timed = fitted(words, words.map((_, at) => ({ start: cuts[2 * at], end: cuts[2 * at + 1] })), 0, 10);
            const isSpelled = texts.every((text, at) => text === lines[at].trimEnd());
            const haveRoom = timed.every((it, at) => it.end <= 10 && (!words[at].isRough || it.end - it.start > 0.05));
            if (!isSpelled || !isInOrder(words) || !isInOrder(timed) || !haveRoom) failures.push([was, lines]);
        }
        return failures.slice(0, 3);
    }""")
    assert failures == []
