"""What its shortcuts cost each Whisper checkpoint: word errors with them, and with the full window."""

from collections.abc import Iterator, Sequence

from asr.audio import SAMPLE_RATE
from asr.families.whisper import shortcuts
from asr.text.normalise import fold, normalise_english
from benchmarks.bench import Bench, Row
from benchmarks.scoring import errors
from benchmarks.speech import drawn, recording

CANDIDATES = {  # for a checkpoint that has no row yet
    "merged": shortcuts.Shortcuts(shortcuts._COARSE, shortcuts._TWICE),
    "merged-top": shortcuts.Shortcuts(shortcuts._COARSE, shortcuts._TOP),
    "coarse": shortcuts.Shortcuts(shortcuts._COARSE),
    "fine": shortcuts.Shortcuts(shortcuts._FINE),
}


def measure(bench: Bench, models: Sequence[str] = ("base",), clips: int = 32, candidate: str = "") -> Iterator[Row]:
    sets = {
        "dev-other": drawn(bench.data / "librispeech/dev-other", 2 * clips),
        "AN4": drawn(bench.data / "an4/train.jsonl", clips),
        "meeting": [recording(bench.data, "meeting", 0)],
        "FLEURS": drawn(bench.data / "fleurs", clips, None),
    }
    for model in models:
        recognizer, row = bench.load(model), {"Model": f"`{model}`"}
        if candidate:
            recognizer._model.use_shortcuts(CANDIDATES[candidate])
        for name, speech in sets.items():
            if speech[0].language or recognizer._model.tokenizer.languages:
                audios, normalise = (
                    [(each.samples, SAMPLE_RATE) for each in speech],
                    normalise_english if speech[0].language else fold,
                )
                heard = (
                    [it.text for it in recognizer.transcribe_many(audios, full_window=full)] for full in (False, True)
                )
                (ours, words), (exact, _) = (errors(speech, texts, normalise).sum(1) for texts in heard)
                row[name] = f"{ours:.0f}, {exact:.0f} ({words:,.0f})"
        yield row
