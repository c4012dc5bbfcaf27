"""Many of OpenAI's clients always send a prompt or a temperature, which some models cannot take."""

import re
from dataclasses import replace

from asr.families.model_set import ModelSet
from asr.text.normalise import UNSPACED
from asr.text.punctuation import ends_sentence
from asr.text.tokenizer import Tokenizer
from asr.transcribe.options import MAX_HOTWORD_CHARACTERS, Options

_WORD = re.compile(r"\w+(?:[-&.]\w+)*[+#]*")
_LAST_WORDS = 200  # about as many as a decoder reads of its prompt
_RARE_TOKENS = 4  # a vocabulary spells everyday words in fewer


def within_abilities(models: ModelSet, options: Options) -> Options:
    """For the model that would answer without them, a prompt becomes hotwords, and a temperature is dropped."""
    if options.task == "translate" or not (options.initial_prompt or options.temperature):
        return options
    model = models.for_language(models.check_language(options.language))
    options = replace(options, temperature=options.temperature * model.capabilities.takes_temperature)
    if model.capabilities.takes_prompt:
        return options
    rare = rare_words(options.initial_prompt or "", model.tokenizer) if model.capabilities.takes_hotwords else []
    return replace(options, initial_prompt=None, hotwords=[*options.hotwords, *rare])


def rare_words(prompt: str, tokenizer: Tokenizer) -> list[str]:
    """Names and terms. A hotword is written as it is listed, so a capital that only begins a sentence is dropped."""
    pieces, rare = prompt.split()[-_LAST_WORDS:], []
    for before, piece in zip([".", *pieces], pieces, strict=False):
        for word in _WORD.findall(piece):
            is_listed = ends_sentence(before) and piece.endswith(",") and _is_long(word, tokenizer)
            word = word.lower() if ends_sentence(before) and word.istitle() and not is_listed else word
            is_word = 1 < len(word) <= MAX_HOTWORD_CHARACTERS and word[0].isalpha() and not UNSPACED.search(word)
            if is_word and (word != word.lower() or _is_long(word, tokenizer)):
                rare.append(word)
    return list(dict.fromkeys(rare))


def _is_long(word: str, tokenizer: Tokenizer) -> bool:
    return len(tokenizer.encode(word.lower())) >= _RARE_TOKENS
