"""Language codes, and their English names."""

from collections.abc import Collection

from asr.errors import UsageError, suggestion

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


def language_code(language: str | None, known: Collection[str]) -> str | None:
    """Such as `de` for `DE` or `de-AT`, or None to detect it. With no `known` codes, any will do."""
    if language is None or language.lower() == "auto":
        return None
    code = language.lower().replace("_", "-").split("-")[0]
    if known and code not in known:
        hint, codes = suggestion(code, known), " ".join(sorted(known))
        raise UsageError(f"unknown language {language!r} for this model{hint}; it takes: {codes}")
    return code
