"""Where a line may break in a script that has no spaces between its words."""

import re
import unicodedata
from functools import cache
from itertools import accumulate
from typing import Any

from asr.text.normalise import UNSPACED

_KANA, _THAI, _HAN = re.compile("[\u3040-\u30ff]"), re.compile("[\u0e00-\u0e7f]"), re.compile("[\u3400-\u9fff]")
_NEVER_FIRST = ("Pe", "Pf", "Po", "Mn", "Mc", "Lm")  # closing marks, combining marks, and marks of length or repetition
_NEVER_LAST = ("Ps", "Pi")


def break_points(text: str, language: str | None) -> set[int] | None:
    """The offsets at which a line may begin, or None if spaces show them. BudouX finds the phrases."""
    if not UNSPACED.search(text):
        return None
    is_japanese = language == "ja" or _KANA.search(text)
    name = "thai" if _THAI.search(text) else "japanese" if is_japanese else "simplified_chinese"
    is_known = is_japanese or name == "thai" or _HAN.search(text)
    found = accumulate(map(len, _parser(name).parse(text))) if is_known else range(len(text))
    spaces = {match.start() for match in re.finditer(r"\s+", text)}
    return spaces | {at for at in found if 0 < at < len(text) and _may_break(text[at - 1], text[at])}


def _may_break(before: str, after: str) -> bool:
    is_barred = unicodedata.category(after) in _NEVER_FIRST or unicodedata.category(before) in _NEVER_LAST
    return not (is_barred or before.isspace()) and not (before + after).isascii()


@cache
def _parser(name: str) -> Any:
    import budoux

    return getattr(budoux, f"load_default_{name}_parser")()
