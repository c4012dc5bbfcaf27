"""The sentencepiece vocabulary of a model that was trained here."""

import io
from collections.abc import Sequence

import sentencepiece

from asr.errors import AsrError
from asr.text.normalise import fold
from asr.text.tokenizer import Tokenizer

_BLANK, _UNKNOWN, _START, _STOP = range(4)


class PieceTokenizer(Tokenizer):
    start, stop, blank = _START, _STOP, _BLANK
    suppressed = (_BLANK, _UNKNOWN, _START)

    def __init__(self, serialized: bytes) -> None:
        self.serialized = serialized
        self._pieces = sentencepiece.SentencePieceProcessor(model_proto=serialized)
        self.size: int = self._pieces.get_piece_size()

    @classmethod
    def train(cls, texts: Sequence[str], size: int, kind: str = "unigram") -> "PieceTokenizer":
        """Fewer pieces than `size` if the texts are too few for it, and more if they have more characters."""
        characters = {character for text in texts for character in text} - {" "}
        if not characters:
            raise AsrError("every transcript of the training set is empty")
        model = io.BytesIO()
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=(text for text in texts if text),
            model_writer=model,
            model_type=kind,
            vocab_size=max(size, len(characters) + 5),  # the four special tokens, and the space
            hard_vocab_limit=False,
            character_coverage=1.0,
            normalization_rule_name="identity",
            max_sentence_length=2**20,
            pad_id=_BLANK,
            unk_id=_UNKNOWN,
            bos_id=_START,
            eos_id=_STOP,
            num_threads=4,  # fixed, because the sums of its threads decide near ties
            minloglevel=2,
        )
        return cls(model.getvalue())

    def encode(self, text: str, begins_word: bool = True) -> list[int]:
        tokens = self._pieces.encode(text)
        return tokens[1:] if tokens and not begins_word and self.piece(tokens[0]) == b" " else tokens

    def spell(self, word: str) -> tuple[list[int], list[int]]:
        spoken, marks = super().spell(word)
        if _UNKNOWN in spoken or not spoken:  # it was probably trained without case and punctuation
            spoken = self.encode(fold(word), word[0].isspace()) or [_UNKNOWN]
        return spoken, [token for token in marks if token != _UNKNOWN]

    def piece(self, token: int) -> bytes:
        return self._pieces.id_to_piece(token).replace("▁", " ").encode() if token > _STOP else b""

    def prompt(self, language: str | None, task: str, context: str) -> list[int]:
        return [self.start]

    def normalise(self, text: str, language: str | None) -> str:
        return fold(text)
