"""faster-whisper at its fastest: int8, in batches of 8. Writes a text file for each input, and its words as JSON."""

import argparse
import json
import subprocess
import sys
from pathlib import Path


def converted_model(size: str, work: Path) -> Path:
    folder = work / f"faster-whisper-{size}"
    return folder if (folder / "model.bin").exists() else convert(f"openai/whisper-{size}", folder)


def convert(model: str | Path, folder: Path) -> Path:
    converter = Path(sys.executable).with_name("ct2-transformers-converter")
    copied = ["--copy_files", "tokenizer.json", "preprocessor_config.json"]
    options = ["--model", model, "--output_dir", folder, "--quantization", "int8"]
    subprocess.run([converter, *options, "--force", *copied], check=True, capture_output=True)
    return folder


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("audio", type=Path, help="a folder")
    parser.add_argument("--model", required=True)
    parser.add_argument("--language")
    parser.add_argument("--threads", type=int, required=True)
    parser.add_argument("--beam-size", type=int, required=True)
    parser.add_argument("--output-dir", type=Path, required=True)
    parser.add_argument("--word-timestamps", action="store_true")
    parser.add_argument("--hotwords", type=Path)
    flags = parser.parse_args()

    # CTranslate2 imports these for its converters whenever they are installed. Its users need not have them.
    sys.modules["torch"] = sys.modules["transformers"] = None
    from faster_whisper import BatchedInferencePipeline, WhisperModel

    model = WhisperModel(flags.model, device="cpu", compute_type="int8", cpu_threads=flags.threads)
    pipeline = BatchedInferencePipeline(model)
    flags.output_dir.mkdir(parents=True, exist_ok=True)
    hotwords = " ".join(flags.hotwords.read_text().split()) if flags.hotwords else None
    settings = {name: getattr(flags, name) for name in ("language", "beam_size", "word_timestamps")}
    for path in sorted(flags.audio.iterdir()):
        segments = list(pipeline.transcribe(str(path), batch_size=8, hotwords=hotwords, **settings)[0])
        text = "".join(segment.text for segment in segments)
        (flags.output_dir / f"{path.stem}.txt").write_text(text, encoding="utf-8")
        if flags.word_timestamps:
            content = {"segments": [{"words": list(map(vars, segment.words))} for segment in segments]}
            (flags.output_dir / f"{path.stem}.json").write_text(json.dumps(content, default=float))


if __name__ == "__main__":
    main()
