"""Token times from the frames at which Parakeet gives its tokens."""

from asr.align.timing import TokenTimes, times_from_ctc
from asr.search.state import Hypothesis
from asr.text.tokenizer import Tokenizer


def token_times(hypothesis: Hypothesis, tokenizer: Tokenizer, frame_seconds: float) -> TokenTimes:
    """A row of its `attention` is 1 from a token's frame on, for the duration that a transducer gave it, or one frame.

    A duration is the distance to the next token, and does not say where the sound ends. So it is not used.
    """
    is_sound = [bool(tokenizer.piece(token).strip()) for token in hypothesis.tokens]
    return times_from_ctc(hypothesis.attention[:-1].argmax(1).tolist(), is_sound, frame_seconds)
