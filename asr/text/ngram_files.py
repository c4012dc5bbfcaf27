"""Reads a language model from an ARPA file, or estimates one from plain text."""

import io
import math
import os
import re
from array import array
from collections import defaultdict
from contextlib import suppress
from functools import cache, lru_cache
from itertools import count
from pathlib import Path

import numpy as np

from asr.errors import AsrError
from asr.files import file_identity, read_text
from asr.text.ngram import MAX_ORDER, NgramModel, Table, kneser_ney, word_factors, word_hash
from asr.text.normalise import UNSPACED, fold

MAX_BYTES = 512 << 20  # unpacked; about 90 million words of text, or 15 million n-grams
_TEXT_ORDER = 3
_UNKNOWN = -7.0  # nats, for an ARPA file without <unk>: about one word in a thousand
_ARPA_START = re.compile(r"^[ \t]*\\data\\[ \t]*$", re.MULTILINE | re.IGNORECASE)
_KENLM_MARK = b"mmap lm "
_SECTION = re.compile(r"\\(\d+)-grams:", re.IGNORECASE)
_DECLARED = re.compile(r"ngram\s+(\d+)\s*=\s*(\d+)", re.IGNORECASE)


def load_language_model(path: Path) -> NgramModel:
    """Kept while the file is unchanged, since every request asks for it."""
    return _load(path, file_identity(path))


@lru_cache(maxsize=2)
def _load(path: Path, identity: object) -> NgramModel:
    if _is_kenlm_binary(path):
        raise AsrError(
            f"{path}: is KenLM's binary format, which is not read; give the ARPA file that it was built from"
        )
    text = read_text(path, MAX_BYTES)
    start = _ARPA_START.search(text, 0, 10_000)
    words, model = _from_arpa(path, text, start.end()) if start else _from_text(path, text)
    if 2 * sum(bool(UNSPACED.search(word)) for word in words) > len(words):
        raise AsrError(f"{path}: a language model needs a script with spaces between its words; try hotwords")
    return model


def _is_kenlm_binary(path: Path) -> bool:
    with suppress(OSError):  # which `read_text` reports
        if os.path.isfile(path):  # a pipe can be read only once
            with path.open("rb") as file:
                return file.read(len(_KENLM_MARK)) == _KENLM_MARK
    return False


def _from_text(path: Path, text: str) -> tuple[list[str], NgramModel]:
    """As one run of words: documents break their lines anywhere, and a window may begin in mid-sentence."""
    numbers, indices = defaultdict[str, int](count().__next__), array("i")
    folded = cache(lambda written: [numbers[word] for word in fold(written).split()])
    for line in io.StringIO(text.replace("\ufeff", "")):
        indices.extend(number for written in line.split() for number in folded(written))
    if not indices:
        raise AsrError(f"{path}: has no words")
    return list(numbers), kneser_ney(list(numbers), np.frombuffer(indices, np.intc), _TEXT_ORDER)


def _from_arpa(path: Path, text: str, start: int) -> tuple[list[str], NgramModel]:
    def spelling(word: str) -> str:
        return word.lower() if word[0] == "<" else fold(word) or word

    hashed, words, declared = cache(lambda word: word_hash(spelling(word).encode())), list[str](), dict[int, int]()
    sections = list[tuple[array, array]]()  # for each order, its words' hashes and its pairs of scores
    lines = enumerate(io.StringIO(text[start:]), start=text.count("\n", 0, start) + 1)
    for number, fields in ((number, fields) for number, line in lines if (fields := line.split())):
        order = len(sections)
        try:
            if header := _SECTION.fullmatch(fields[0]):
                if int(header[1]) != order + 1 or order == MAX_ORDER:
                    raise AsrError(f"{path}:{number}: the orders must come in turn, from 1 to at most {MAX_ORDER}")
                sections.append((array("q"), array("d")))
            elif fields[0].lower() == "\\end\\":
                break
            elif not order and (size := _DECLARED.fullmatch(" ".join(fields))):
                declared[int(size[1])] = int(size[2])
            elif order and len(fields) - order in (1, 2):
                score, backoff = float(fields[0]), float(fields[-1]) if len(fields) > order + 1 else 0.0
                if not score <= 0:  # nor is nan
                    raise AsrError(f"{path}:{number}: a log-probability must be 0 or less, not {fields[0]}")
                if not backoff < math.inf:
                    raise AsrError(f"{path}:{number}: a back-off weight must be a number, not {fields[-1]}")
                sections[-1][0].extend(map(hashed, fields[order:0:-1]))
                sections[-1][1].extend((score, backoff))
                words += [spelling(fields[1])] if order == 1 else []
            else:
                raise ValueError
        except ValueError as error:
            raise AsrError(f"{path}:{number}: not a line of an ARPA file") from error
    found = {order: len(scores) // 2 for order, (_, scores) in enumerate(sections, start=1)}
    if not words or any(found.get(order, 0) < size for order, size in declared.items()):
        raise AsrError(f"{path}: has fewer n-grams than its header says; it may be cut short")
    tables = [
        Table(
            (np.array(hashes, np.int64).reshape(-1, order) * word_factors(order)).sum(1),
            np.array(scores).reshape(-1, 2).clip(-99, 99) * math.log(10),
        )
        for order, (hashes, scores) in enumerate(sections, start=1)
    ]
    unknown = float(tables[0].values[words.index("<unk>"), 0]) if "<unk>" in words else _UNKNOWN
    # A closed vocabulary gives <unk> no probability at all, but a recording may hold any word.
    return words, NgramModel.of(words, tables, max(unknown, _UNKNOWN))
