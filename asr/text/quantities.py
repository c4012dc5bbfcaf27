"""Finds numbers with their signs and units, which a reader wants on one line."""

import re

from asr.text.normalise import UNSPACED

_NUMBER_WORD = (
    r"zero|one|two|three|four|five|six|seven|eight|nine|ten|eleven|twelve|(?:thir|four|fif|six|seven|eigh|nine)teen"
    r"|(?:twen|thir|for|fif|six|seven|eigh|nine)ty|hundred|thousand|half|dozen|(?:m|b|tr)il(?:l?[ih][oóõã]|liard)\w*"
)
_NUMBER = rf"(?:\d+(?:[.,:/'’–-]\d+)*|\b(?:{_NUMBER_WORD})\b|[十百千万萬亿億兆])"
_SIGN = r"(?:(?:[$¢£¥₠-₿§№#±−]|\bminus) ?)"
_LINK = r"(?:[ -]?| point (?:oh )*| oh | and a |(?:(?<=hundred)|(?<=thousand)) and )"
# Units are too many to list, so the next word counts as one, unless it is known to begin something else.
_NO_UNIT = r"(?:an?|and|a[st]|but|by|for|from|i[fnst]?|o[fnr]|that|the|to|was|were|when|which|with)\b"
_UNIT = rf"(?: ?{UNSPACED.pattern}|[ -]?(?!{_NO_UNIT})(?:per |square |cubic |degrees )?(?:[%‰°$£¥₠-₿]|[^\W\d]))"
_QUANTITY = re.compile(rf"{_SIGN}?{_NUMBER}(?:{_LINK}{_NUMBER})*{_UNIT}?", re.IGNORECASE)


def inside_quantities(text: str) -> set[int]:
    """The offsets at which a break would part one, such as "$7.7 billion", "4.6 %" or "twenty five years"."""
    return {offset for match in _QUANTITY.finditer(text) for offset in range(match.start() + 1, match.end())}
