"""The decoder as a search sees it. Shapes: B clips, K beams, U tokens, N live hypotheses, D channels, T frames."""

from collections.abc import Sequence

from torch import Tensor

from asr.model.attention import CrossAttention
from asr.model.decoder import Decoder, Head
from asr.model.state import DecoderState


def has_plain_caches(decoder: Decoder) -> bool:
    """Whether a back end may bring its own. The variants keep further state, for each beam or clip."""
    return type(decoder) is Decoder and all(type(block.cross_attention) is CrossAttention for block in decoder.blocks)


class IncrementalDecoder:
    """Feeds a decoder step by step, and keeps its caches in line with the beams. A back end may have a faster one."""

    def __init__(self, decoder: Decoder, state: DecoderState, heads: Sequence[Head] = ()) -> None:
        self._decoder, self._state, self._heads = decoder, state, heads

    def step(self, tokens: Tensor, live: Tensor) -> tuple[Tensor, Tensor]:
        """Appends `tokens` [B, K, U]. `live` [N] lists the beams that hold a hypothesis, counted through B·K.

        Returns their last hidden states [N, D], and the mean attention of the alignment heads [N, T].
        """
        hidden, attention = self._last_outputs(tokens)
        return hidden[live], attention[live]

    def log_probabilities(self, hidden: Tensor) -> Tensor:
        return self._decoder.logits(hidden).log_softmax(-1)

    def keep_clips(self, clips: list[int]) -> None:
        self._state.keep_clips(clips)

    def reorder(self, parents: Tensor) -> None:
        self._state.reorder(parents)

    def _last_outputs(self, tokens: Tensor) -> tuple[Tensor, Tensor]:
        hidden, attention = self._decoder(tokens, self._state, self._heads)
        return hidden[:, :, -1].flatten(0, 1), attention[:, :, -1].sum(2).flatten(0, 1) / max(len(self._heads), 1)
