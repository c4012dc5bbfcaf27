"""A self-contained page of an evaluation's worst utterances, with their errors marked."""

from collections import Counter
from html import escape

from asr.evaluate.scoring import Evaluation, Scored, describe
from asr.page import page
from asr.text.error_rates import word_edits

_WORST = 200
_CONFUSIONS = 15


def as_html(evaluation: Evaluation, title: str) -> str:
    wrong = [item for item in evaluation.scored if item.errors.word_errors]
    wrong.sort(key=lambda item: (-item.errors.word_errors, -item.errors.wer))
    confusions = Counter(
        pair
        for item in wrong
        for kind, said, heard in word_edits(item.reference, item.hypothesis)
        if kind == "substitute"
        for pair in zip(said, heard, strict=True)
    )
    commonest = (f"{_marked([a], [b])}&nbsp;×{count}" for (a, b), count in confusions.most_common(_CONFUSIONS))
    failures = "".join(f"<li>{escape(failure)}</li>" for failure in evaluation.failures)
    body = f"""<p>{escape(describe(evaluation.summary()))}.</p>
<p>Texts are shown as they were scored: <del>said but missed</del>, <ins>written but not said</ins>.</p>
{f"<h2>Not scored</h2><ul>{failures}</ul>" if failures else ""}
<h2>Commonest substitutions</h2>
<p>{" · ".join(commonest) or "None."}</p>
<h2>The worst {min(len(wrong), _WORST)} of the {len(wrong)} utterances with errors</h2>
<table>
<tr><th>Utterance</th><th>Errors</th><th>Text</th></tr>
{"".join(map(_row, wrong[:_WORST]))}</table>
"""
    return page(title, body)


def _row(item: Scored) -> str:
    edits = word_edits(item.reference, item.hypothesis)
    text = " ".join(escape(" ".join(said)) if kind == "equal" else _marked(said, heard) for kind, said, heard in edits)
    count = f"{item.errors.word_errors}&nbsp;in&nbsp;{item.errors.words}"
    return f'<tr><td>{escape(item.id)}</td><td>{count}</td><td dir="auto">{text}</td></tr>\n'


def _marked(said: list[str], heard: list[str]) -> str:
    return " ".join(
        f"<{tag}>{escape(' '.join(words))}</{tag}>" for tag, words in (("del", said), ("ins", heard)) if words
    )
