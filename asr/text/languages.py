"""Language codes and their English names, and the tags and names that people give in their place."""

from collections.abc import Collection
from contextlib import suppress
from typing import TYPE_CHECKING

from asr.errors import UsageError, suggestion

if TYPE_CHECKING:
    from langcodes import Language

_TABLE = """
af Afrikaans, sq Albanian, am Amharic, ar Arabic, hy Armenian, as Assamese, az Azerbaijani, ba Bashkir, eu Basque,
be Belarusian, bn Bengali, bs Bosnian, br Breton, bg Bulgarian, my Burmese, yue Cantonese, ca Catalan, zh Chinese,
hr Croatian, cs Czech, da Danish, nl Dutch, en English, et Estonian, fo Faroese, fi Finnish, fr French, gl Galician,
ka Georgian, de German, el Greek, gu Gujarati, ht Haitian Creole, ha Hausa, haw Hawaiian, he Hebrew, hi Hindi,
hu Hungarian, is Icelandic, id Indonesian, it Italian, ja Japanese, jw Javanese, kn Kannada, kk Kazakh, km Khmer,
ko Korean, lo Lao, la Latin, lv Latvian, ln Lingala, lt Lithuanian, lb Luxembourgish, mk Macedonian, mg Malagasy,
ms Malay, ml Malayalam, mt Maltese, mi Maori, mr Marathi, mn Mongolian, ne Nepali, no Norwegian, nn Nynorsk,
oc Occitan, ps Pashto, fa Persian, pl Polish, pt Portuguese, pa Punjabi, ro Romanian, ru Russian, sa Sanskrit,
sr Serbian, sn Shona, sd Sindhi, si Sinhala, sk Slovak, sl Slovenian, so Somali, es Spanish, su Sundanese, sw Swahili,
sv Swedish, tl Tagalog, tg Tajik, ta Tamil, tt Tatar, te Telugu, th Thai, bo Tibetan, tr Turkish, tk Turkmen,
uk Ukrainian, ur Urdu, uz Uzbek, vi Vietnamese, cy Welsh, yi Yiddish, yo Yoruba
"""
LANGUAGE_NAMES = dict(entry.strip().split(" ", 1) for entry in _TABLE.split(","))
_OTHER_NAMES = """
myanmar my, valencian ca, flemish nl, haitian ht, letzeburgesch lb, pushto ps, panjabi pa, moldavian ro, moldovan ro,
sinhalese si, castilian es, mandarin zh, farsi fa, filipino tl, bokmål no, slovene sl
"""
_CODES = {name.lower(): code for code, name in LANGUAGE_NAMES.items()} | dict(map(str.split, _OTHER_NAMES.split(",")))
_MODELS_CODES = {"jv": "jw", "fil": "tl", "nb": "no", "sh": "sr"}  # where models differ from today's standard


def language_code(language: str | None, known: Collection[str]) -> str | None:
    """Such as `de` for `DE`, `de-AT`, `deu` or `German`, or None to detect it. With no `known` codes, any will do."""
    if language is None or language.strip().lower() == "auto":
        return None
    tag = language.strip().lower().replace("_", "-")
    code = _CODES.get(tag) or tag.split("-")[0]
    if code not in (known or LANGUAGE_NAMES) or tag.startswith("zh-yue"):
        code = _standard_code(tag) or code
    if known and code not in known:
        names = [name for name, each in _CODES.items() if each in known]
        hint, codes = suggestion(code, [*known, *names]), " ".join(sorted(known))
        raise UsageError(f"unknown language {language[:40]!r} for this model{hint}; it takes: {codes}")
    return code


def chinese_script(language: str | None) -> str | None:
    """The name of OpenCC's conversion, for a tag that says how Chinese is to be written."""
    tag = _parsed(language) if language and {*language} & {*"-_"} else None
    if tag is None or tag.prefer_macrolanguage().language not in ("zh", "yue") or not (tag.script or tag.territory):
        return None
    if tag.maximize().script != "Hant":
        return "t2s"
    return "s2hk" if tag.territory in ("HK", "MO") else "s2tw"


def _standard_code(text: str) -> str | None:
    code = tag.prefer_macrolanguage().language if (tag := _parsed(text)) else None
    return _MODELS_CODES.get(code or "", code)


def _parsed(text: str) -> "Language | None":
    from langcodes import Language

    with suppress(ValueError):
        return Language.get(text.strip().partition(".")[0][:40])  # a locale may name its encoding, as zh_TW.UTF-8
    return None
