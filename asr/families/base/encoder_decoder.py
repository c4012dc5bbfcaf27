"""Search, forced alignment and times for any family whose network is our `Transformer`."""

import math
from collections.abc import Sequence
from dataclasses import replace

import torch

from asr.align.timing import TokenTimes, times_from_attention
from asr.audio.windows import Window
from asr.backends.base import Backend
from asr.backends.kernels import Kernels
from asr.data.batch import on_device
from asr.errors import Overflow
from asr.families.base.ctc import ctc_token_times
from asr.families.base.model import Encoded, SearchOptions, SpeechModel
from asr.model.decoder import Head
from asr.model.state import DecoderState
from asr.model.transformer import Transformer
from asr.search.beam import PruningConfig, beam_search
from asr.search.ctc_prefix import CtcPrefixScorer
from asr.search.guard import AlignmentGuard, TokenWeights
from asr.search.hotwords import PointerScorer
from asr.search.sampling import sample
from asr.search.scorers import Scorer, SuppressTokens
from asr.search.state import Hypothesis
from asr.search.timed import TimedHypothesis
from asr.text.tokenizer import Tokenizer

_SETTLED_SLACK = 0.3  # seconds, since the end of the last settled word can be timed late


class EncoderDecoderModel(SpeechModel):
    module: Transformer
    ctc_weight = 0.0  # of CTC prefix scores in the beam
    prunes_beam = False  # its scores are sure enough for a trailing hypothesis to be dropped
    attention_follows_audio = False  # closely enough to judge a hypothesis by

    def __init__(self, module: Transformer, tokenizer: Tokenizer, alignment_heads: Sequence[Head]) -> None:
        """Without `alignment_heads` that fit the decoder, the upper half of its layers serve."""
        self.module, self.tokenizer, self.frame_seconds = module, tokenizer, module.frame_seconds
        self.vocabulary = module.config.vocabulary
        layers, heads = module.config.decoder.layers, module.config.decoder.heads
        listed = tuple((layer, head) for layer, head in alignment_heads if layer < layers and head < heads)
        self.alignment_heads = listed or tuple((i, j) for i in range(layers // 2, layers) for j in range(heads))

    def prepare(self, backend: Backend, kernels: Kernels) -> None:
        super().prepare(backend, kernels)
        self._token_weights = TokenWeights(self.tokenizer, self.module.config.vocabulary, backend.device)

    def decoder_state(self, encoded: Encoded) -> DecoderState:
        """With no tokens yet. The cross-attention caches are computed once for a batch."""
        encoded.state = encoded.state or self.backend.start_decoder(self.module.decoder, encoded.memory)
        return encoded.state.restarted()

    def search(self, encoded: Encoded, prompts: Sequence[list[int]], options: SearchOptions) -> list[TimedHypothesis]:
        state = self.backend.searcher(self.module.decoder, self.decoder_state(encoded), self.alignment_heads)(
            encoded.memory,
            on_device(torch.tensor(prompts), self.backend.device),
            self.tokenizer.stop,
            [self.token_limit(window, len(prompts[0])) for window in encoded.windows],
            self.scorers(encoded.windows, options),
        )
        encoded.state = None  # the search moves its caches about, so another one must not share them
        if options.temperature or options.beam_size == 1:
            found = sample(state, options.temperature)
        else:
            # A hotword or a language model's word earns its place late, and a translation settles late.
            prunes = self.prunes_beam and not (options.is_biased or options.translates or options.n_best)
            found = beam_search(state, options.beam_size, PruningConfig() if prunes else None, options.n_best)
        if any(math.isnan(score) for each in found for score in each.scores):
            raise Overflow
        return self._timed(encoded, found, self._is_guarded(options))

    def scorers(self, windows: Sequence[Window], options: SearchOptions) -> list[Scorer]:
        decoder, ctc, tokenizer = self.module.decoder, self.module.ctc, self.tokenizer
        first = () if options.may_be_empty else tokenizer.suppressed_first
        scorers: list[Scorer] = [SuppressTokens(tokenizer.suppressed, first)]
        if ctc is not None and self.ctc_weight:
            scorers.append(CtcPrefixScorer(ctc, self.ctc_weight, tokenizer.blank, tokenizer.stop))
        if options.hotwords and decoder.pointer is not None:
            scorers.insert(0, PointerScorer(options.hotwords, decoder, self.module.config.vocabulary))
            options = replace(options, hotwords=None)
        scorers += self.biasing_scorers(options)
        if self._is_guarded(options):
            scorers.append(AlignmentGuard(windows, self.frame_seconds, tokenizer.stop, self._token_weights))
        return scorers

    def force_align(self, encoded: Encoded, prompt: list[int], tokens: list[int]) -> TimedHypothesis:
        decoder, memory, first = self.module.decoder, encoded.memory, len(prompt) - 1
        sequence = torch.tensor([*prompt, *tokens, self.tokenizer.stop], device=self.backend.device)
        state = decoder.start(memory, sequence.new_tensor([len(tokens) + 1]))
        hidden, heads = decoder(sequence[None, None, :-1], state, self.alignment_heads)
        scores = decoder.logits(hidden[0, 0, first:]).log_softmax(-1).gather(1, sequence[first + 1 :, None])
        attention = memory.by_frame(heads[0, 0, first:].mean(1), sequence.new_zeros(len(tokens) + 1))
        found = Hypothesis(tokens, scores[:, 0].tolist(), attention[:, : int(memory.frames[0])].cpu(), False)
        return self._timed(encoded, [found], self.attention_follows_audio)[0]

    def window_bytes(self, beam_size: int) -> int:
        config, frames = self.module.config, self.max_seconds / self.frame_seconds
        tokens = beam_size * min(self.module.decoder.positions.limit, self.max_tokens_per_second * self.max_seconds)
        caches = 2 * config.decoder.layers * config.width * (frames + tokens)  # keys and values, in 16 bits
        # In 32 bits: the encoder's output, the attention of every step, and a few sets of scores.
        others = frames * (config.width + tokens) + 3 * config.vocabulary * (beam_size + frames * config.ctc)
        return int(2 * caches + 4 * others)

    def token_limit(self, window: Window, prompt_length: int) -> int:
        return min(self.module.decoder.positions.limit - prompt_length, super().token_limit(window, prompt_length))

    def _is_guarded(self, options: SearchOptions) -> bool:
        return self.attention_follows_audio and not options.translates

    def _timed(self, encoded: Encoded, found: Sequence[Hypothesis], follows_audio: bool) -> list[TimedHypothesis]:
        """By CTC where the model has it, because its alignment needs no guidance to be sound."""
        memory, texts = encoded.memory, [each.tokens for each in found]
        if self.module.ctc is not None and any(texts):
            scores = self.module.ctc_scores(memory.output)
            all_times = ctc_token_times(scores, memory.frames, texts, self.tokenizer, self.frame_seconds)
        else:
            all_times = list(map(self._attention_times, found, encoded.windows))
        return [
            TimedHypothesis(it.tokens, it.scores, times, follows_audio, it.attention, it.is_truncated, it.n_best)
            for it, times in zip(found, all_times, strict=True)
        ]

    def _attention_times(self, hypothesis: Hypothesis, window: Window) -> TokenTimes:
        """Tokens that follow a prefix compete only for the frames that it does not cover."""
        is_open = torch.arange(hypothesis.attention.shape[1]) * self.frame_seconds >= window.settled - _SETTLED_SLACK
        attention = hypothesis.attention * is_open if self.capabilities.continues_prefix else hypothesis.attention
        return times_from_attention(attention, self.frame_seconds, self.attention_lead)
