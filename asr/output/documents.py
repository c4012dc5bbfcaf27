"""A transcript for people to read, in paragraphs: Markdown, and a page that plays the recording. Imports no torch."""

import re
from html import escape
from pathlib import Path
from urllib.parse import quote

from asr.output.layout import Layout
from asr.output.paragraphs import Paragraph, is_right_to_left, paragraphs
from asr.page import page
from asr.transcript import Transcript, Word, clock

DOUBTFUL_BELOW = 0.5  # a word's probability
_MARKDOWN = re.compile(r"[\\`*_\[\]<>#|~&$]|^[-+=]|(?<=\d)[.)](?= |$)")
_RIGHT_TO_LEFT_MARK = "\u200f"
_PLAYER = Path(__file__).with_name("player.html")


def as_md(transcript: Transcript, layout: Layout) -> str:
    """The name and the time stand above each paragraph, so that a viewer takes its direction from its own text."""
    blocks = [f"# {_plain(layout.name)}"]
    for each in paragraphs(transcript, layout.paragraph_starts):
        mark = _RIGHT_TO_LEFT_MARK * (is_right_to_left(each.text) and not is_right_to_left(each.text[0]))
        heading = f"**{_plain(each.speaker)}** " if each.speaker else ""
        blocks += [f"{heading}({clock(each.start)})", mark + _plain(each.text)]
    return "\n\n".join(blocks) + "\n"


def _plain(text: str) -> str:
    def escaped(match: re.Match[str]) -> str:
        is_harmless = match[0] in ".)" and not match.string[: match.start()].isdecimal()  # it begins no list
        return match[0] if is_harmless else f"\\{match[0]}"

    return _MARKDOWN.sub(escaped, " ".join(text.split()))


def as_html(transcript: Transcript, layout: Layout) -> str:
    colours = {speaker: number % 8 for number, speaker in enumerate(transcript.speakers)}
    sources = "".join(f'<source src="{quote(path, errors="surrogateescape")}">' for path in layout.audio)
    sections = "\n".join(
        _section(each, colours.get(each.speaker or "", 0)) for each in paragraphs(transcript, layout.paragraph_starts)
    )
    body = f"""<header><audio controls preload="metadata">{sources}</audio>
<label hidden>The recording was not found, or cannot be played here. Choose it: <input type="file"></label></header>
<main lang="{escape(transcript.language or "")}">
{sections or "<p>No speech was found.</p>"}
</main>
{_PLAYER.read_text(encoding="utf-8")}"""
    return page(layout.name, body)


def _section(paragraph: Paragraph, colour: int) -> str:
    name = f'<bdi style="--voice:{colour}">{escape(paragraph.speaker)}</bdi> ' if paragraph.speaker else ""
    time = f'<button data-start="{paragraph.start:.3f}">{clock(paragraph.start)}</button>'
    direction = "rtl" if is_right_to_left(paragraph.text) else "ltr"
    text = "".join(map(_span, paragraph.words)).strip()
    return f'<section dir="{direction}"><h2>{name}{time}</h2><p dir="{direction}">{text}</p></section>'


def _span(word: Word) -> str:
    doubt = f' class="doubtful" title="{word.probability:.0%} sure"' * (word.probability < DOUBTFUL_BELOW)
    space = " " * word.word[:1].isspace()
    return f'{space}<span data-start="{word.start:.3f}"{doubt}>{escape(word.word.strip())}</span>'
