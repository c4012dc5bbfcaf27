"""Finds the formulas of an xlsx file that were never calculated. calamine reads those as empty, or as 0."""

import zipfile
from collections.abc import Iterator
from functools import reduce
from pathlib import Path
from xml.etree import ElementTree

_RELATION = "{http://schemas.openxmlformats.org/officeDocument/2006/relationships}id"


def uncalculated_cells(path: Path) -> dict[str, set[tuple[int, int]]]:
    """For each sheet's name, their rows and columns, counted from 1."""
    with zipfile.ZipFile(path) as archive:
        book, relations = (
            ElementTree.fromstring(archive.read(name)) for name in ("xl/workbook.xml", "xl/_rels/workbook.xml.rels")
        )
        parts = {each.get("Id"): "xl/" + each.get("Target", "").removeprefix("/xl/") for each in relations}
        # XlsxWriter, and so pandas, saves 0 for every formula, and asks the next program to calculate them.
        is_pending = any(each.get("fullCalcOnLoad") in ("1", "true") for each in book.iterfind("{*}calcPr"))
        found = {}
        for sheet in book.iterfind("{*}sheets/{*}sheet[@name]"):
            if part := parts.get(sheet.get(_RELATION)):
                found[sheet.attrib["name"]] = set(_cells(archive.read(part), is_pending))
        return found


def _cells(sheet: bytes, is_pending: bool) -> Iterator[tuple[int, int]]:
    for cell in ElementTree.fromstring(sheet).iterfind(".//{*}c[@r]/{*}f/.."):
        value, name = cell.findtext("{*}v"), cell.attrib["r"]
        is_empty_text = value == "" and cell.get("t") == "str"
        if not (value or is_empty_text) or (is_pending and value == "0"):
            letters = name.rstrip("0123456789")
            yield (
                int(name[len(letters) :]),
                reduce(lambda column, letter: 26 * column + int(letter, 36) - 9, letters, 0),
            )
