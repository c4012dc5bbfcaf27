"""Version 1 of a job in the browser, which `open_stored` writes."""

import pytest
from playwright.sync_api import expect

from tests.support import SAMPLE, SAMPLE_TEXT, word_errors
from tests.web.conftest import serve, visit  # noqa: F401
from tests.web.pages import downloaded, job, open_stored, paragraphs, part, press, timed_words

pytestmark = pytest.mark.slow


def test_a_finished_and_a_stopped_job_open_whole(serve, visit):  # noqa: F811
    page = visit(serve().url)
    open_stored(page, ["One two? three.", "Four five."], warnings=["a warning"])
    expect(paragraphs(page)).to_have_text(["One two? three.", "Four five."])
    expect(part(page, "files", "warnings")).to_have_text("a warning")
    expect(part(page, "files", "facts")).to_have_text("0:02 · English · tiny")
    words = timed_words(page)
    assert [each["start"] for each in words] == pytest.approx([0, 0.4, 0.8, 1.2, 1.6]) and words[1][
        "probability"
    ] == 0.2
    assert downloaded(page, "Recording") == SAMPLE.read_bytes()

    open_stored(page, ["The morning train left"], state="stopped", duration=8.3)
    expect(part(page, "files", "facts")).to_contain_text("only up to 0:01 of 0:08")
    press(page, "Continue")
    expect(job(page)).to_contain_text("Done")
    assert word_errors(SAMPLE_TEXT, downloaded(page, "TXT").decode()) == 0
