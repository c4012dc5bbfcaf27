"""For each language, the words around numbers and how figures are written. `text2num` knows the numbers themselves."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from asr.text.disfluency_words import Words, listed


@dataclass(frozen=True)
class NumberWords:
    points: Words  # the decimal mark, as it is said
    millions: Words  # they stay words, as in "7.7 billion"
    hundreds: Words  # alone they are mostly figures of speech
    percent: tuple[tuple[str, ...], ...]
    conjunction: str
    joins: str  # a pattern for where the conjunction is inside one number
    ranges: Words  # between two numbers
    between: str
    articles: Words  # they also mean one
    vague: Words  # before a number, as in "a few hundred"
    currencies: Words
    units: Words  # with these even a small number is in figures
    hedges: Words  # between two guesses at one number
    ambiguous: Words = Words()  # numbers only beside another number or a unit
    inexact: Words = Words()  # no numbers, and no number ends before them, as in "nineteen eighties"
    half: tuple[str, ...] = ()
    spellings: Mapping[str, str] = field(default_factory=dict)  # that `text2num` lacks
    symbols: Mapping[str, str] = field(default_factory=dict)  # of currencies, written before the number
    decimal_mark: str = ","
    group_mark: str = "."
    first_grouped: int = 10_000
    spaces_percent: bool = True
    # For years that are said in two halves:
    before_years: Words = Words()
    before_others: Words = Words()  # times, prices and guesses
    counted: Words = Words()  # after a number that is no year


_METRIC = "km kg cm mm"

NUMBER_WORDS = {
    "en": NumberWords(
        points=listed("point"),
        millions=listed("million billion trillion"),
        hundreds=listed("hundred thousand"),
        percent=(("percent",), ("per", "cent")),
        conjunction="and",
        joins=r"(hundred|thousand|illion) and | and a half",
        ranges=listed("to or and"),
        between="between",
        hedges=listed("maybe perhaps possibly or even to"),
        articles=listed("a"),
        vague=listed("few several couple many half quarter quarters third thirds tenth"),
        currencies=listed("dollar dollars euro euros pound pounds"),
        units=listed(
            f"""{_METRIC} cent cents percentage basis degrees kilometers kilometres meters metres centimeters
            centimetres millimeters millimetres kilograms kilos grams liters litres gigabytes megabytes a.m p.m"""
        ),
        inexact=listed(
            """ones twos threes fours fives sixes sevens eights nines tens twenties thirties forties fifties sixties
            seventies eighties nineties hundreds thousands millions billions zeros nought o"""
        ),
        half=("and", "a", "half"),
        symbols={"dollar": "$", "dollars": "$", "euro": "€", "euros": "€"},
        decimal_mark=".",
        group_mark=",",
        first_grouped=1000,
        spaces_percent=False,
        before_years=listed("in year fiscal since of by until through during"),
        before_others=listed("at about around maybe like some only just cost costs pay paid"),
        counted=listed(
            """seconds minutes hours days weeks months years times people men women miles feet yards points bucks
            vision hindsight"""
        ),
    ),
    "de": NumberWords(
        points=listed("komma"),
        millions=listed("million millionen milliarde milliarden billion billionen"),
        hundreds=listed("hundert tausend"),
        percent=(("prozent",),),
        conjunction="und",
        joins=r"(hundert|tausend) und ",
        ranges=listed("bis oder und"),
        between="zwischen",
        hedges=listed("vielleicht oder sogar bis"),
        articles=listed("ein eine"),
        vague=listed("paar mehrere mehreren einige einigen viele vielen etliche halbe"),
        currencies=listed("euro dollar franken pfund"),
        units=listed(f"{_METRIC} cent prozentpunkte grad kilometer meter zentimeter kilogramm kilo gramm liter uhr"),
        spellings={"eine": "ein"},
    ),
    "es": NumberWords(
        points=listed("coma punto"),
        millions=listed("millón millones billón billones"),
        hundreds=listed("cien ciento mil"),
        percent=(("por", "ciento"), ("por", "cien"), ("porciento",)),
        conjunction="y",
        joins=r"nta y ",
        ranges=listed("a o y"),
        between="entre",
        hedges=listed("quizá quizás tal vez o incluso"),
        articles=listed("un una"),
        vague=listed("varios varias medio pocos cuantos"),
        currencies=listed("euro euros dólar dólares peso pesos libras"),
        units=listed(f"{_METRIC} céntimos centavos grados kilómetros metros centímetros kilos gramos litros"),
        ambiguous=listed("once"),
        inexact=listed("cientos miles ceros unos unas"),
        spellings={"veintiún": "veintiuno"},
    ),
    "fr": NumberWords(
        points=listed("virgule"),
        millions=listed("million millions milliard milliards"),
        hundreds=listed("cent cents mille"),
        percent=(("pour", "cent"), ("pourcent",), ("pourcents",)),
        conjunction="et",
        joins=r"(vingt|nte) et (une?|onze)\b",
        ranges=listed("à ou et"),
        between="entre",
        hedges=listed("peut-être ou voire même"),
        articles=listed("un une"),
        vague=listed("quelques plusieurs demi"),
        currencies=listed("euro euros dollar dollars francs"),
        units=listed(f"{_METRIC} centimes degrés kilomètres mètres centimètres kilos grammes litres"),
        inexact=listed("neufs uns unes milles zéros"),
        group_mark="\u202f",
    ),
}
