"""Decodes one batch of windows: encoder, language, search, and a second try for a window that went wrong."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from asr.audio.windows import Window
from asr.checkpoint.bundle import Bundle
from asr.errors import AsrError
from asr.model.memory import Memory
from asr.model.state import DecoderState
from asr.search.beam import beam_search
from asr.search.ctc_prefix import CtcPrefix
from asr.search.hotwords import Bonus, Copy
from asr.search.lattice import Lattice
from asr.search.sampling import sample
from asr.search.scorers import Scorer, Suppression
from asr.text.piece_tokenizer import BLANK
from asr.text.trie import Trie
from asr.transcribe.job import Job
from asr.transcribe.options import Options
from asr.transcribe.segments import DecodedWindow, compression_ratio, window_segments

_TOKENS_PER_SECOND = 30  # scripts that Whisper spells byte by byte come close to this
_WORDS_PER_SECOND = 7
_LOOP_RATIO = 2.4
_SHORTEST_TO_SPLIT_SECONDS = 4.0

Task = tuple[Job, Window]


class WindowDecoder:
    def __init__(self, bundle: Bundle, device: torch.device, options: Options) -> None:
        self._bundle, self._device, self._options = bundle, device, options
        self._model, self._tokenizer = bundle.model, bundle.tokenizer
        self.language = self._tokenizer.check_language(options.language)
        self._prompt(self.language)  # refuses what the model cannot do, before any work
        self._scorers = _scorers(bundle, options)
        # Whisper can stop at a change of speaker. CTC accounts for every frame, and a translation keeps no order.
        self._may_stop_early = options.task == "transcribe" and not bundle.defaults.ctc_weight
        self.max_seconds = bundle.defaults.max_seconds
        # Cross-attention caches take most of the memory, and grow with the audio in a batch.
        self.batch_seconds, self.batch_windows = (1920.0, 128) if device.type == "cuda" else (240.0, 24)

    def cost(self, window: Window) -> float:
        """The seconds of a batch that a window takes up."""
        return self.max_seconds if self._options.full_window else window.seconds

    @torch.inference_mode()
    def decode(self, tasks: Sequence[Task]) -> None:
        """Adds each window's segments to its job."""
        again: list[Task] = []
        for (job, window), decoded in zip(tasks, self._search_within_memory(tasks), strict=True):
            if self._went_wrong(decoded):
                if window.seconds > _SHORTEST_TO_SPLIT_SECONDS:
                    again += [(job, half) for half in window.halves()]
                    continue
                # On a doubtful word or two, a fluent invention can have the best mean score. Greedy rarely finds it.
                (decoded,) = self._search([(job, window)], replace(self._options, beam_size=1, full_window=True))
            segments = window_segments(decoded, self._tokenizer, self._model.frame_seconds, self._options.temperature)
            job.segments += segments
            if segments and self._may_stop_early and (rest := window.speech_after(segments[-1].end)):
                again.append((job, rest))
        if again:
            self.decode(again)

    def _went_wrong(self, decoded: DecodedWindow) -> bool:
        """A loop, more words than anyone can say, or more tokens than fit. Real repetition survives the retry."""
        text = self._tokenizer.decode(decoded.hypothesis.tokens)
        is_too_fast = len(text.split()) > 1 + _WORDS_PER_SECOND * decoded.window.seconds
        return decoded.hypothesis.was_cut or is_too_fast or compression_ratio(text) > _LOOP_RATIO

    def _search_within_memory(self, tasks: Sequence[Task]) -> list[DecodedWindow]:
        with suppress(torch.OutOfMemoryError):
            return self._search(tasks, self._options)
        if len(tasks) == 1:
            raise AsrError("out of memory on a single window; lower --beam-size, or choose a smaller --model")
        half = self.batch_windows = len(tasks) // 2
        return self._search_within_memory(tasks[:half]) + self._search_within_memory(tasks[half:])

    def _search(self, tasks: Sequence[Task], options: Options) -> list[DecodedWindow]:
        windows = [window for _, window in tasks]
        decoder, tokenizer = self._model.decoder, self._tokenizer
        memory = self._encode(windows, options.full_window)
        state = decoder.start(memory)
        no_speech = self._listen(state, [job for job, _ in tasks])
        prompts = torch.tensor([self._prompt(job.language) for job, _ in tasks], device=self._device)
        room = decoder.positions.limit - prompts.shape[1]
        limits = [min(room, 16 + int(_TOKENS_PER_SECOND * window.seconds)) for window in windows]
        heads = self._bundle.alignment_heads
        lattice = Lattice(decoder, memory, prompts, tokenizer.stop, limits, self._scorers, heads, state.restarted())
        beam_size = options.beam_size or self._bundle.defaults.beam_size
        if options.temperature or beam_size == 1:
            hypotheses = sample(lattice, options.temperature)
        else:
            hypotheses = beam_search(lattice, beam_size)
        return [DecodedWindow(*parts) for parts in zip(windows, hypotheses, no_speech, strict=True)]

    def _encode(self, windows: Sequence[Window], full_window: bool) -> Memory:
        def encode(clips: Sequence[Tensor]) -> Memory:
            lengths = torch.tensor([len(clip) for clip in clips], device=self._device)
            samples = pad_sequence(list(clips), batch_first=True).to(self._device)
            return self._model.encode(samples, lengths, full_window)

        clips = [torch.from_numpy(window.samples) for window in windows]
        if self._device.type == "cuda":
            return encode(clips)
        # One window already fills a CPU, and alone it needs no padding and stays in the processor's cache.
        return Memory.join([encode([clip]) for clip in clips])

    def _listen(self, state: DecoderState, jobs: Sequence[Job]) -> list[float]:
        """One step from the start token: names the language of jobs that have none, and gives P(no speech)."""
        decoder, tokenizer = self._model.decoder, self._tokenizer
        if tokenizer.no_speech is None:
            return [0.0] * len(jobs)
        starts = torch.full((len(jobs), 1, 1), tokenizer.start, device=self._device)
        probabilities = decoder.logits(decoder(starts, state).hidden[:, 0, 0]).softmax(-1).cpu()
        codes, tokens = list(tokenizer.languages), list(tokenizer.languages.values())
        for job, row in zip(jobs, probabilities, strict=True):
            job.language = job.language or codes[int(row[tokens].argmax())]
        return probabilities[:, tokenizer.no_speech].tolist()

    def _prompt(self, language: str | None) -> list[int]:
        return self._tokenizer.prompt(language, self._options.task, self._options.initial_prompt or "")


def _scorers(bundle: Bundle, options: Options) -> list[Scorer]:
    model, tokenizer = bundle.model, bundle.tokenizer
    scorers: list[Scorer] = [Suppression(tokenizer.suppressed, tokenizer.suppressed_first)]
    if model.ctc is not None and bundle.defaults.ctc_weight:
        scorers.append(CtcPrefix(model.ctc, bundle.defaults.ctc_weight, BLANK, tokenizer.stop))
    if options.hotwords:
        trie = Trie.of_phrases(options.hotwords, tokenizer)
        if model.decoder.pointer is not None:
            return [Copy(trie, model.decoder), *scorers]
        scorers.append(Bonus(trie, tokenizer, model.config.vocabulary))
    return scorers
