"""Corpora that are sheets: CSV and TSV, workbooks, and LJSpeech's list without a header."""

import csv
import io
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import ParseError
from zipfile import BadZipFile

from asr.data.columns import column_key, is_selecting
from asr.data.formulas import uncalculated_cells
from asr.data.rows import AUDIO, TEXT, Placed, audio_folders, find_audio, utterances
from asr.data.utterance import BadRow, Utterance
from asr.errors import AsrError, cause
from asr.files import read_text
from asr.text.pairing import likeness

_MAX_TITLE_LINES = 20
_MAX_ROW_LINES = 20
_MIN_LIKENESS = 0.6  # of a text to itself with its numbers spelled out
_NO_HEADER = "no header that names one column for the audio (path or file_name) and one for the text (text or sentence)"


def read_sheet(path: Path, faults: list[str]) -> Iterator[Utterance]:
    """A title, or Excel's "sep=;", may stand above the header."""
    lines, folders = read_text(path).split("\n"), audio_folders(path)
    for index, line in enumerate(lines[:_MAX_TITLE_LINES]):
        delimiter = max("\t,;|", key=line.count)
        if header := _header(_cells(lines, index, delimiter, None)[0], f"{path}:{index + 1}"):
            return utterances([*_rows(path, lines, index + 1, delimiter, header)], folders, faults)
    for line in (line for line in lines[:_MAX_TITLE_LINES] if "|" in line):
        with suppress(BadRow):
            find_audio(line.partition("|")[0].strip(), folders)
            return utterances([*_listed(path, lines)], folders, faults)
    raise AsrError(f"{path}:1: {_NO_HEADER}")


def read_workbook(path: Path, faults: list[str]) -> Iterator[Utterance]:
    """Its one sheet that has such a header."""
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        with CalamineWorkbook.from_path(path) as book:
            tables = {
                name: book.get_sheet_by_name(name, load_merged_cells=False).to_python(
                    skip_empty_area=False, preserve_errors=True
                )
                for name in book.sheet_names
            }
        unsaved = uncalculated_cells(path) if path.suffix.lower() == ".xlsx" else {}
    except (CalamineError, OSError, BadZipFile, KeyError, ValueError, ParseError) as error:
        raise AsrError(f"{path}: cannot be read as a workbook: {cause(error)}") from error
    found = {
        name: rows for name, table in tables.items() if (rows := [*_table_rows(path, table, unsaved.get(name, ()))])
    }
    if len(found) > 1:
        raise AsrError(f"{path}: several of its sheets list recordings ({', '.join(found)}); save each by itself")
    if not found:
        raise AsrError(f"{path}:1: {_NO_HEADER}, with rows under it")
    return utterances(found.popitem()[1], audio_folders(path), faults)


def _table_rows(
    path: Path, table: Sequence[Sequence[Any]], unsaved: Collection[tuple[int, int]]
) -> Iterator[Placed | str]:
    """`unsaved` are the cells whose formula has no value. They may lie below the last row that has one."""
    from python_calamine import CellError

    def shown(cell: Any) -> str:
        if isinstance(cell, CellError):
            return cell.value
        return str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell)

    rows = {number: [*map(shown, row)] for number, row in enumerate(table, start=1)}
    headers = ((top, _header(names, f"{path}:{top}")) for top, names in islice(rows.items(), _MAX_TITLE_LINES))
    for top, header in islice(((top, header) for top, header in headers if header), 1):
        used = {column: name for column, name in enumerate(header, start=1) if _is_used(name)}
        lacking = {number: used[column] for number, column in sorted(unsaved, reverse=True) if column in used}
        for number in sorted(number for number in rows | lacking if number > top):
            if number in lacking:
                advice = "open the file in a spreadsheet program, recalculate it and save it"
                yield f"{path}:{number}: its {lacking[number]} is a formula with no saved value; {advice}"
            elif "".join(rows[number]).strip():
                yield f"{path}:{number}", dict(zip(header, rows[number], strict=False))


def _is_used(name: str) -> bool:
    return name in (*AUDIO, *TEXT) or is_selecting(name)


def _header(names: Sequence[str], origin: str) -> list[str] | None:
    header = list(map(column_key, names))
    if not (set(AUDIO) & set(header) and set(TEXT) & set(header)):
        return None
    for name in header:
        if header.count(name) > 1 and _is_used(name):
            raise AsrError(f"{origin}: two columns are called {name}")
    return header


def _rows(path: Path, lines: list[str], index: int, delimiter: str, header: list[str]) -> Iterator[Placed | str]:
    while index < len(lines):
        origin = f"{path}:{index + 1}"
        cells, used = _cells(lines, index, delimiter, len(header))
        index += used
        if any(map(str.strip, cells[len(header) :])):
            yield f"{origin}: has {len(cells)} cells under {len(header)} columns; quote text that holds {delimiter!r}"
        elif any(map(str.strip, cells)):
            yield origin, dict(zip(header, cells, strict=False))


def _listed(path: Path, lines: list[str]) -> Iterator[Placed | str]:
    """A name and its text. A third cell holds that text with its numbers spelled out."""
    rows = [(f"{path}:{number}", line.split("|")) for number, line in enumerate(lines, start=1) if line.strip("| \t")]
    pairs = [(cells[1][:200], cells[2][:200]) for _, cells in rows if len(cells) == 3 and cells[2].strip()][:100]
    if 2 * sum(likeness(*pair) > _MIN_LIKENESS for pair in pairs) < len(pairs):
        raise AsrError(f"{path}:1: which column is the text is not clear; add a header, such as path|text|speaker")
    for origin, cells in rows:
        if any(map(str.strip, cells[3:])):
            yield f"{origin}: has {len(cells)} cells; with more than a name and its text, a sheet needs a header"
        else:
            yield origin, dict(zip(["path", "text"], cells[::2] if "".join(cells[2:]).strip() else cells, strict=False))


def _cells(lines: list[str], first: int, delimiter: str, columns: int | None) -> tuple[list[str], int]:
    """A row's cells, and how many lines it takes.

    Spreadsheets quote cells, and a quoted cell may hold line breaks. Common Voice quotes nothing, and leaves quotes
    unbalanced. So quotes count only where they are well formed, and never swallow a line that is a row by itself.
    """
    bare = lines[first].split(delimiter)
    if '"' not in lines[first]:
        return bare, 1
    for last in range(first, min(first + _MAX_ROW_LINES, len(lines))):
        if last > first and len(bare) == columns == lines[last].count(delimiter) + 1:
            break
        try:
            text = io.StringIO("\n".join(lines[first : last + 1]))
            rows = list(csv.reader(text, delimiter=delimiter, strict=True, skipinitialspace=True))
        except csv.Error:
            continue
        if len(rows) == 1 and (len(rows[0]) == columns or len(bare) != columns):
            return rows[0], last + 1 - first
    return bare, 1
