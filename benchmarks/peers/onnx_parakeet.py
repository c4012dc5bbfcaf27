"""Parakeet in int8 on ONNX Runtime, without torch: greedy, with long files cut by Silero VAD. Writes text files."""

import json
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnxruntime
import soundfile
import tokenizers

_RATE, _MAX_SECONDS = 16000, 30


def pieces(samples: np.ndarray) -> Iterator[np.ndarray]:
    if len(samples) <= _MAX_SECONDS * _RATE:
        yield samples
        return
    sys.modules["torch"] = sys.modules["transformers"] = None  # CTranslate2 would import them
    from faster_whisper.vad import VadOptions, collect_chunks, get_speech_timestamps

    speech = get_speech_timestamps(samples, VadOptions(max_speech_duration_s=_MAX_SECONDS, min_silence_duration_ms=160))
    yield from collect_chunks(samples, speech, max_duration=_MAX_SECONDS)[0]


class Peer:
    def __init__(self, folder: Path, threads: int) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        # Each graph has its own threads, and those of the one that is done would spin on the other's cores.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        self.encoder, self.step = (
            onnxruntime.InferenceSession(folder / f"{name}.onnx", options) for name in ("encoder", "step")
        )
        self.config, self.filters = json.loads((folder / "config.json").read_text()), np.load(folder / "filters.npy")
        self.tokenizer = tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json"))

    def features(self, samples: np.ndarray) -> np.ndarray:
        padded = np.pad(np.append(samples[:1], samples[1:] - 0.97 * samples[:-1]), 200)
        frames = np.lib.stride_tricks.sliding_window_view(padded, 400)[::160][: len(samples) // 160]
        power = np.abs(np.fft.rfft(frames * np.hanning(400).astype(np.float32), 512)) ** 2
        logs = np.log(np.einsum("tf,mf->tm", power, self.filters) + 2**-24)  # `@` would wake a third pool of threads
        return ((logs - logs.mean(0)) / (logs.std(0, ddof=1) + 1e-5)).astype(np.float32)

    def text(self, samples: np.ndarray) -> str:
        config, (frames,) = self.config, self.encoder.run(None, {"features": self.features(samples)[None]})
        hidden = cell = np.zeros((config["num_decoder_layers"], 1, config["decoder_hidden_size"]), np.float32)
        tokens, frame, symbols = [config["blank_token_id"]], 0, 0
        while frame < frames.shape[1]:
            inputs = {"frame": frames[:, frame : frame + 1], "token": np.array([tokens[-1:]])}
            logits, *state = self.step.run(None, inputs | {"hidden": hidden, "cell": cell})
            token, duration = (int(part.argmax()) for part in np.split(logits.ravel(), [config["vocab_size"]]))
            if token != tokens[0]:
                tokens, (hidden, cell), symbols = [*tokens, token], state, symbols + 1
            move = max(config["durations"][duration], token == tokens[0] or symbols >= config["max_symbols_per_step"])
            frame, symbols = frame + move, 0 if move else symbols
        return self.tokenizer.decode(tokens[1:])


def main(model: str, audio: str, out: str, threads: int) -> None:
    peer = Peer(Path(model), threads)
    for path in sorted(Path(audio).iterdir()):
        text = " ".join(map(peer.text, pieces(soundfile.read(path, dtype="float32")[0])))
        Path(out, f"{path.stem}.txt").write_text(text, encoding="utf-8")


if __name__ == "__main__":
    main(**json.loads(sys.argv[1]))
