"""The programs that Lockstep is compared with. Each runs in a process of its own, without torch, as for its users."""

import json
import sys
from pathlib import Path

from benchmarks.bench import Bench, run_measured


def peer_command(bench: Bench, model: str, audio: Path, out: Path, word_times: bool = False) -> list[object]:
    """Writes a text for each file in the folder `audio`. The model is converted first, once."""
    folder, settings = bench.work / f"peer-{model}", {"audio": audio, "out": out, "threads": bench.threads}
    if model == "parakeet":
        name, convert = "onnx_parakeet", [sys.executable, "-m", f"{__name__}.onnx_export", model, folder]
    else:
        name, convert = "faster_whisper", [Path(sys.executable).with_name("ct2-transformers-converter"), "--force"]
        convert += ["--model", f"openai/whisper-{model}", "--output_dir", folder, "--quantization", "int8"]
        convert += ["--copy_files", "tokenizer.json", "preprocessor_config.json"]
    if not (folder / "config.json").exists():
        run_measured(convert)
    out.mkdir(parents=True, exist_ok=True)
    settings |= {"model": folder} | ({"word_times": True} if word_times else {})
    # As a script, since importing this package would add to its time.
    return [sys.executable, "-P", Path(__file__).with_name(f"{name}.py"), json.dumps(settings, default=str)]
