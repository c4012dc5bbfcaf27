"""Gives words the punctuation and the capitals that another hypothesis for the same speech has."""

import re
from collections.abc import Sequence

from asr.text.pairing import pair_up

_PARTS = re.compile(r"(\s*)(\W*)(.*?)(\W*)", re.DOTALL)


def parts(word: str) -> tuple[str, str, str, str]:
    """Its space, the marks before it, its letters, and the marks after it."""
    space, opening, letters, closing = _PARTS.fullmatch(word).groups()  # type: ignore[union-attr]
    return space, opening, letters, closing


def with_marks_of(words: Sequence[str], others: Sequence[str]) -> list[str]:
    """A word that both have is written as the other's. A run that differs takes the marks around the other's run."""
    marked = list(words)
    for ours, theirs, is_equal in pair_up(words, others) if words and others else ():
        if is_equal:
            marked[ours[0]] = parts(words[ours[0]])[0] + others[theirs[0]].lstrip()
        elif ours and theirs:
            space, _, letters, closing = parts(marked[ours[0]])
            marked[ours[0]] = space + parts(others[theirs[0]])[1] + letters + closing if letters else marked[ours[0]]
            *start, closing = parts(marked[ours[-1]])
            # The marks of C++ and C# are their spelling.
            marked[ours[-1]] = "".join(start) + (
                closing if re.search("[+#%]", closing) else parts(others[theirs[-1]])[3]
            )
    return marked
