"""The sentencepiece vocabulary of a model that was trained here."""

import io
import random
from collections.abc import Sequence
from pathlib import Path

import sentencepiece

from asr.errors import AsrError, UsageError, cause
from asr.text.normalise import fold
from asr.text.tokenizer import Tokenizer

_BLANK, _UNKNOWN, _START, _STOP = range(4)
_MAX_TEXTS = 50_000  # that a vocabulary is learned from; more would only take longer
_SPECIAL_PIECES = "<blk>", "<blank>", "<sos/eos>"  # icefall and ESPnet add these as ordinary pieces


class PieceTokenizer(Tokenizer):
    start, stop, blank = _START, _STOP, _BLANK
    suppressed = (_BLANK, _UNKNOWN, _START)

    def __init__(self, serialized: bytes) -> None:
        self.serialized = serialized
        self._pieces = sentencepiece.SentencePieceProcessor(model_proto=serialized)
        # A user's file has its own special tokens, in any places. Ours come first, and its other pieces follow.
        kept = [each for each in range(self._pieces.get_piece_size()) if not self._is_special(each)]
        self._tokens = {theirs: ours for ours, theirs in enumerate(kept, start=_STOP + 1)}
        self._spellings = [b""] * (_STOP + 1) + list(map(self._spelling, kept))
        self._names = ["<blk>", "<unk>", "<s>", "</s>", *map(self._pieces.id_to_piece, kept)]
        self.size = len(self._spellings)
        texts = (self._pieces.id_to_piece(each) for each in kept if not self._pieces.is_byte(each))
        self._has_only_capitals = "".join(texts).isupper()  # as the published ones for LibriSpeech have

    @classmethod
    def read(cls, path: Path) -> "PieceTokenizer":
        try:
            tokenizer = cls(path.read_bytes())
        except OSError as error:
            raise UsageError(f"{path}: {cause(error)}") from error
        except RuntimeError as error:
            raise UsageError(f"{path}: not a SentencePiece model") from error
        if tokenizer.size == _STOP + 1:
            raise UsageError(f"{path}: not a SentencePiece model")
        return tokenizer

    @classmethod
    def train(cls, texts: Sequence[str], size: int, kind: str = "unigram") -> "PieceTokenizer":
        """Fewer pieces than `size` if the texts are too few for it, and more if they have more characters."""
        characters = set("".join(texts)) - {" "}
        if not characters:
            raise AsrError("every transcript of the training set is empty")
        model = io.BytesIO()
        if len(texts) > _MAX_TEXTS:  # and every character, wherever it is
            texts = [*random.Random(0).sample(texts, _MAX_TEXTS), *sorted(characters)]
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
        theirs = self._pieces.encode(text.upper() if self._has_only_capitals else text)
        tokens = [self._tokens.get(each, _UNKNOWN) for each in theirs]
        return tokens[1:] if tokens and not begins_word and self.piece(tokens[0]) == b" " else tokens

    def spell(self, word: str) -> tuple[list[int], list[int]]:
        spoken, marks = super().spell(word)
        if _UNKNOWN in spoken or not spoken:  # it was probably trained without case and punctuation
            spoken = self.encode(fold(word), word[0].isspace()) or [_UNKNOWN]
        return spoken, [token for token in marks if token != _UNKNOWN]

    def piece(self, token: int) -> bytes:
        return self._spellings[token]

    def name(self, token: int) -> str:
        """As SentencePiece writes it."""
        return self._names[token]

    def prompt(self, language: str | None, task: str, context: str) -> list[int]:
        return [self.start]

    def normalise(self, text: str, language: str | None) -> str:
        return fold(text)

    def _is_special(self, piece: int) -> bool:
        pieces = self._pieces
        return pieces.is_control(piece) or pieces.is_unknown(piece) or pieces.id_to_piece(piece) in _SPECIAL_PIECES

    def _spelling(self, piece: int) -> bytes:
        text = self._pieces.id_to_piece(piece)
        return bytes.fromhex(text[3:5]) if self._pieces.is_byte(piece) else text.replace("▁", " ").encode()
