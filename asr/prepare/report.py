"""A page on which the user hears what was left out, and some of what was kept."""

from collections.abc import Sequence
from html import escape
from urllib.parse import quote

from asr.output.formats import timestamp
from asr.page import page
from asr.prepare.recordings import Prepared

_KEPT_EXAMPLES = 5
_TEXT_CHARACTERS = 600


def summary(recordings: Sequence[Prepared]) -> str:
    whole, kept = sum(each.seconds for each in recordings), sum(each.kept_seconds for each in recordings)
    clips = sum(len(each.cuts) for each in recordings)
    return f"kept {kept / 60:.1f} of {whole / 60:.1f} min ({kept / max(whole, 1e-9):.0%}), in {clips} clips"


def as_html(recordings: Sequence[Prepared], failures: Sequence[str], title: str) -> str:
    unused = f"<h2>Not used</h2>\n<ul>{_items(failures)}</ul>\n" if failures else ""
    advice = "To win a part back, mend its text and run the same command again."
    return page(title, f"<p>It {summary(recordings)}. {advice}</p>\n{unused}{''.join(map(_section, recordings))}")


def _section(each: Prepared) -> str:
    notes = [*([f"Its text is model-labelled, by {each.labeller}."] if each.labeller else []), *each.warnings]
    left_out = (_row(each.excerpt(index), *part) for index, part in enumerate(each.left_out))
    some = range(0, len(each.cuts), -(-len(each.cuts) // _KEPT_EXAMPLES) or 1)
    kept = (_row(each.clip(index), *each.cuts[index], []) for index in some)
    return f"""<h2 dir="auto">{escape(each.name)}</h2>
<p>It {summary([each])}. {escape(" ".join(notes))}</p>
<details open><summary>Left out: {len(each.left_out)}, each with a second of the audio around it</summary>
<table>{"".join(left_out)}</table></details>
<details><summary>Some of the clips</summary><table>{"".join(kept)}</table></details>
"""


def _row(audio: str, start: float, end: float, text: str, reasons: Sequence[str]) -> str:
    text = text if len(text) <= _TEXT_CHARACTERS else f"{text[:_TEXT_CHARACTERS]} …"
    player = f'<audio controls preload="none" src="{quote(audio, errors="replace")}"></audio>'
    why = f"<ul>{_items(reasons)}</ul>" if reasons else ""
    times = f"{timestamp(start)[:-2]}, for {max(0.0, end - start):.1f} s"
    return f'<tr><td>{times}<br>{player}</td><td dir="auto">{escape(text)}{why}</td></tr>\n'


def _items(lines: Sequence[str]) -> str:
    return "".join(f"<li>{escape(line)}</li>" for line in lines)
