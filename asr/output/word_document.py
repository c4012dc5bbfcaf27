"""A transcript as a docx file, whose look lies wholly in named styles, so that an editor can change it at once."""

import io
import re
import zipfile
from typing import Any

from asr.output.layout import Layout
from asr.output.paragraphs import is_right_to_left, paragraphs
from asr.text.normalise import UNSPACED
from asr.transcript import Transcript, clock

_NOT_XML = re.compile("[\x00-\x1f\ud800-\udfff\ufffe\uffff]")


def as_docx(transcript: Transcript, layout: Layout) -> bytes:
    from docx import Document  # slow to import

    document = Document()
    properties = document.core_properties
    properties.title, properties.author, properties.comments = _NOT_XML.sub("", layout.name)[:255], "", ""
    heading, body, time = _styles(document.styles)
    _add_text(_paragraph(document, document.styles["Title"], layout.name), layout.name)
    for each in paragraphs(transcript, layout.paragraph_starts):
        line = _paragraph(document, heading, each.text)
        if each.speaker:
            _add_text(line, f"{each.speaker}  ")
        _add_text(line, clock(each.start)).style = time
        run = _add_text(_paragraph(document, body, each.text), each.text)
        if language := each.language or transcript.language:  # for the spelling checker
            script = "bidi" if run.font.rtl else "eastAsia" if UNSPACED.search(each.text) else "val"
            run.element.get_or_add_rPr().append(_element("lang", **{script: _NOT_XML.sub("", language)}))
    document.save(saved := io.BytesIO())
    return _undated(saved)


def _styles(styles: Any) -> tuple[Any, Any, Any]:
    from docx.enum.style import WD_STYLE_TYPE
    from docx.shared import Pt, RGBColor

    heading, body = (styles.add_style(name, WD_STYLE_TYPE.PARAGRAPH) for name in ("Speaker", "Transcript"))
    time = styles.add_style("Timestamp", WD_STYLE_TYPE.CHARACTER)
    for style, space in ((heading, 1), (body, 10)):
        style.base_style, style.quick_style, style.paragraph_format.space_after = styles["Normal"], True, Pt(space)
    heading.font.bold = heading.font.cs_bold = heading.paragraph_format.keep_with_next = True
    heading.next_paragraph_style, heading.font.color.rgb = body, RGBColor(0x0F, 0x5F, 0x59)
    time.font.size, time.font.color.rgb = Pt(9), RGBColor(0x66, 0x66, 0x66)
    return heading, body, time


def _paragraph(document: Any, style: Any, text: str) -> Any:
    """In the direction of `text`."""
    paragraph = document.add_paragraph(style=style)
    if is_right_to_left(text):
        paragraph.paragraph_format.element.get_or_add_pPr().append(_element("bidi"))
    return paragraph


def _add_text(paragraph: Any, text: str) -> Any:
    run = paragraph.add_run(_NOT_XML.sub("", text))
    run.font.rtl = is_right_to_left(text) or None
    return run


def _element(name: str, **attributes: str) -> Any:
    from docx.oxml import OxmlElement
    from docx.oxml.ns import qn

    return OxmlElement(f"w:{name}", {qn(f"w:{key}"): value for key, value in attributes.items()})


def _undated(saved: io.BytesIO) -> bytes:
    """So that the same transcript gives the same bytes, and a second run sees that nothing has changed."""
    with zipfile.ZipFile(saved) as parts, zipfile.ZipFile(result := io.BytesIO(), "w") as archive:
        for name in parts.namelist():
            archive.writestr(zipfile.ZipInfo(name), parts.read(name), zipfile.ZIP_DEFLATED)
    return result.getvalue()
