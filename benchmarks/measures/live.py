"""A stream that is fed in tenths of a second, without waiting: its WER beside the file's, and its lag."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from asr import Recognizer
from asr.audio import SAMPLE_RATE
from asr.audio.recording import Recording
from asr.data.corpus import read_corpus
from asr.text.normalise import fold, normalise_english
from benchmarks.bench import Bench, Row
from benchmarks.scoring import difference, errors, wer
from benchmarks.speech import Speech, joined, openings, recording, spoken
from tests.support import matched, words_of

CHUNK = SAMPLE_RATE // 10
_TUNED_MINUTES = 4.5  # of dev-other


def measure(
    bench: Bench,
    models: Sequence[str] = ("parakeet", "base"),
    files: Sequence[str] = ("dev-clean", "dev-other", "call", "meeting", "meetings"),
    minutes: float = 6.0,
) -> Iterator[Row]:
    speech = {name: _speech(bench, name, minutes) for name in files}
    for model in models:
        recognizer = bench.load(model)
        for name, clips in speech.items():
            found, whole, lags = compared(recognizer, clips)
            yield {
                "Model": f"`{model}`",
                "Speech": f"{name}, {whole[1].sum():,.0f} words",
                "Lag, s: median, 95th percentile": "{:.2f}, {:.2f}".format(*np.percentile(lags, [50, 95])),
                "WER %: live, as a file": f"{wer(found)}, {wer(whole)}",
                "Difference (95%)": difference(found, whole),
            }


def compared(
    recognizer: Recognizer, clips: Sequence[Speech], normalise: Callable[[str], str] = normalise_english
) -> tuple[np.ndarray, np.ndarray, list[float]]:
    """The errors of streams and of files, and the lag of each word that both have, from its end in the file."""
    files = recognizer.transcribe_many([(clip.samples, SAMPLE_RATE) for clip in clips], language=clips[0].language)
    texts, lags = [], []
    for clip, whole in zip(clips, files, strict=True):
        commits = streamed(recognizer, clip)
        reference = [(fold(word.word).replace(" ", "") or ".", word.start, word.end) for word in words_of(whole)]
        lags += [commits[place][1] - end for (_, _, end), place in matched(reference, [word for word, _ in commits])]
        texts.append("".join(word for word, _ in commits))
    return errors(clips, texts, normalise), errors(clips, [each.text for each in files], normalise), lags


def streamed(recognizer: Recognizer, speech: Speech) -> list[tuple[str, float]]:
    """Each word, and the seconds that had been fed when it was committed."""
    stream, commits = recognizer.stream(language=speech.language, realtime=False), []
    for end in range(CHUNK, len(speech.samples) + CHUNK, CHUNK):
        commits += [(word.word, end / SAMPLE_RATE) for word in stream.feed(speech.samples[end - CHUNK : end]).words]
    return commits + [(word.word, speech.seconds) for word in stream.finish().words]


def _speech(bench: Bench, name: str, minutes: float) -> list[Speech]:
    if name == "meetings":  # they have no text, so a larger model labels them
        audios = [Recording(path).read() for path in sorted(bench.data.glob("conversation/meetings/*.flac"))]
        labels = bench.load("turbo", remembers=True).transcribe_many(
            [(it, SAMPLE_RATE) for it in audios], language="en"
        )
        return [Speech(audio, [each.text for each in it.segments]) for audio, it in zip(audios, labels, strict=True)]
    if name == "dev-other":
        corpus = bench.data / "librispeech" / name
        tuned, wanted = (
            {it.id for each in openings(corpus, size) for it in each}
            for size in (_TUNED_MINUTES, _TUNED_MINUTES + minutes)
        )
        return [joined(spoken(each) for each in read_corpus(corpus, []) if each.id in wanted - tuned)]
    return [recording(bench.data, name, minutes)]
