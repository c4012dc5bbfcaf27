"""faster-whisper at its fastest: int8, in batches of 8, with beam 5. It writes a text and its words for each file."""

import json
import sys
from pathlib import Path


def main(model: str, audio: str, out: str, threads: int, word_times: bool = False) -> None:
    # CTranslate2 imports these for its converters whenever they are installed. Its users need not have them.
    sys.modules["torch"] = sys.modules["transformers"] = None
    from faster_whisper import BatchedInferencePipeline, WhisperModel

    pipeline = BatchedInferencePipeline(WhisperModel(model, device="cpu", compute_type="int8", cpu_threads=threads))
    for path in sorted(Path(audio).iterdir()):
        segments = [*pipeline.transcribe(str(path), "en", batch_size=8, beam_size=5, word_timestamps=word_times)[0]]
        Path(out, f"{path.stem}.txt").write_text("".join(each.text for each in segments), encoding="utf-8")
        words = [(word.word, word.start, word.end) for each in segments for word in each.words or ()]
        Path(out, f"{path.stem}.json").write_text(json.dumps(words, default=float))


if __name__ == "__main__":
    main(**json.loads(sys.argv[1]))
