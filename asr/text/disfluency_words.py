"""For each language, the words by which fillers, stutters and false starts are known."""

from collections.abc import Mapping
from dataclasses import dataclass, field

Words = frozenset[str]


def listed(text: str) -> Words:
    return frozenset(text.split())


@dataclass(frozen=True)
class DisfluencyWords:
    sounds: Words  # that are no word of the language
    # Function words, by what it takes to call a second copy a stutter:
    leading: Words = Words()  # nothing, since they never end a clause
    stranded: Words = Words()  # no comma and none of the `stranding` words before, as "what it is is" has
    closing: Words = Words()  # the start of a clause, since "I told you you were wrong" is right
    stranding: Mapping[str, Words] = field(default_factory=dict)
    conjunctions: Words = Words()  # after which a clause starts
    coordinators: Words = Words()  # "ran and ran and ran" is no false start
    # Phrases of two words that are fillers, unless their neighbours make them part of the sentence:
    phrases: frozenset[tuple[str, str]] = frozenset()
    governing: Words = Words()  # before them, as in "do you know"
    objects: Words = Words()  # after them, as in "you know what"
    auxiliaries: Words = Words()  # they show that a whole clause follows, or that a subject ends one: "so do I"
    subjects: Words = Words()
    determiners: Words = Words()
    has_bare_fragments: bool = False  # every word has a vowel, so "th" is a fragment even without a hyphen


_SUBJECTS = """i we they he she i'm i've i'll i'd we're we've we'll we'd they're they've they'll they'd he's she's
    you're you've you'll you'd it's that's there's what's let's"""
_DETERMINERS = "the a an my our your their its"

DISFLUENCY_WORDS = {
    "en": DisfluencyWords(
        sounds=listed("uh uhh uhm um umm er erm"),
        leading=listed(f"{_SUBJECTS} {_DETERMINERS} and but or if because which than whether every"),
        stranded=listed(
            """is are was were has any some as
            of to in on at for with from about into through between behind under without"""
        ),
        closing=listed(
            "you it this these those there what when where how who so will would can could have be all even just also"
        ),
        stranding={
            **dict.fromkeys(
                listed("is are was were has did do"), listed("what whatever all who where how way question")
            ),
            "in": listed(
                """log logged logging sign signed signing check checked come comes came coming go goes went move moved
                turn turned put give gave take took bring brought get got let fill filled join joined been live lived
                believe interested involved"""
            ),
            "on": listed(
                "go goes went going move moved moving turn turned put carry carried hold held work worked later"
            ),
            "to": listed(
                "talk talked talking speak spoke spoken listen listened refer referred used go goes went come turn"
            ),
            "for": listed("look looked looking work worked ask asked pay paid wait waiting"),
            "with": listed("work worked working deal dealt"),
            "about": listed("talk talked talking think thought"),
            "of": listed("think thought heard"),
            "at": listed("look looked looking"),
        },
        conjunctions=listed("and but or so because if that when which"),
        coordinators=listed("and or on"),
        phrases=frozenset({("you", "know"), ("i", "mean")}),
        governing=listed("as if than that whether because which of what when where how who any some just"),
        objects=listed(
            """what that how why where who whom when whether if which me him her it us them about of nothing something
            anything everything all more better best well very as so not no enough exactly"""
        ),
        auxiliaries=listed("am is are was were has have had do does did will would can could should said than"),
        subjects=listed(_SUBJECTS),
        determiners=listed(_DETERMINERS),
        has_bare_fragments=True,
    ),
    "de": DisfluencyWords(
        sounds=listed("äh ähh ähm äm öh öhm ehm uh uhm"),
        leading=listed("ich wir er man und oder aber dass weil wenn ob im am zum zur vom beim für einem einen"),
        stranded=listed("in von bei"),
        closing=listed("es du ist sind hat haben ein eine"),
        conjunctions=listed("und oder aber dass weil wenn ob"),
        coordinators=listed("und oder"),
    ),
    "es": DisfluencyWords(
        sounds=listed("eh ehh ehm em emm uh um"),
        leading=listed("el la los las un una y o pero que de del en con por al se me mi su yo"),
        conjunctions=listed("y o pero que"),
        coordinators=listed("y o"),
    ),
    "fr": DisfluencyWords(
        sounds=listed("euh euhh euhm heu uh um"),
        leading=listed("je j'ai tu il ils on le la les une des du de à au et ou mais que qui dans sur ce c'est ne"),
        closing=listed("un pour avec"),
        conjunctions=listed("et ou mais que"),
        coordinators=listed("et ou"),
    ),
    "it": DisfluencyWords(sounds=listed("ehm uhm")),
    "nl": DisfluencyWords(sounds=listed("eh ehm uh uhm")),
    "pt": DisfluencyWords(sounds=listed("ahn ãh uh uhm")),
}
