"""One short run of all three jobs, on an installed Lockstep: transcribing files, training, and the app.

It needs only Lockstep's own dependencies, and calls each of them, so that it also shows whether their versions will do.
"""

import contextlib
import io
import json
import platform
import re
import subprocess
import sys
import tempfile
import time
import urllib.request
import zipfile
from importlib.metadata import version
from pathlib import Path

import av
import numpy as np
import soundfile
from websockets.sync.client import connect

import asr
from asr.audio import SAMPLE_FILE
from asr.backends.cpu import compiler
from asr.cli.main import main

SENTENCES = {  # of the sample, with their seconds
    "The morning train left the station seven minutes late.": (0.0, 3.6),
    "Nobody on board seemed to mind,": (3.6, 6.0),
    "because the sun was rising over the river.": (6.0, 8.7),
}
SAMPLES, RATE = soundfile.read(SAMPLE_FILE, dtype="float32")
ASR = [sys.executable, "-m", "asr"]
MODEL = "tiny"


def command(*arguments: object) -> str:
    """In this process, since importing torch takes longer than most of the work."""
    with contextlib.redirect_stdout(printed := io.TextIOWrapper(io.BytesIO(), encoding="utf-8")):
        assert main([str(each) for each in arguments]) == 0, arguments
    printed.seek(0)
    return printed.read()


def assert_is_the_sample(text: str) -> None:
    assert re.search("left the station.*seemed to mind.*over the river", " ".join(text.split())), text


def encode(path: Path, codec: str, has_video: bool = False) -> None:
    with av.open(str(path), "w") as container:
        picture = container.add_stream("mpeg4", rate=1, width=16, height=16) if has_video else None
        track = container.add_stream(codec, rate=48000, layout="mono")
        if picture:
            container.mux([*picture.encode(av.VideoFrame(16, 16, "yuv420p")), *picture.encode()])
        frame = av.AudioFrame.from_ndarray(SAMPLES[None], "flt", "mono")
        frame.sample_rate, frame.pts = RATE, 0
        container.mux([*track.encode(frame), *track.encode()])


def check_kernels() -> None:
    if compiler.instruction_flags() is not None and compiler.find_compiler():
        assert compiler.library(), "there is a compiler, but the kernels were not built"
    command("download", MODEL)


def check_files() -> None:
    Path("talks").mkdir()
    for name, codec in {"a.wav": "pcm_s16le", "b.mp3": "libmp3lame", "c.m4a": "aac", "d.mp4": "aac"}.items():
        encode(Path("talks", name), codec, has_video=name.endswith("mp4"))
    outputs = ["--output-dir", "out", "--output-format", "txt,srt,docx"]
    result = subprocess.run([*ASR, "transcribe", "talks", "--model", MODEL, *outputs], capture_output=True, text=True)
    assert result.returncode == 0 and not result.stderr, result.stderr
    for stem in "abcd":
        assert_is_the_sample(Path("out", f"{stem}.txt").read_text(encoding="utf-8"))
    assert b"river" in zipfile.ZipFile("out/a.docx").read("word/document.xml")
    assert " station " in command("align", "talks/c.m4a", "out/c.srt", "--model", MODEL)


def check_training() -> None:
    Path("corpus").mkdir()
    for index, (text, (start, end)) in enumerate(SENTENCES.items()):
        soundfile.write(f"corpus/{index}.flac", SAMPLES[round(start * RATE) : round(end * RATE)], RATE)
        Path(f"corpus/{index}.txt").write_text(text)
    for recipe, more in {"finetune/tiny": ["--model", MODEL], "an4/transformer": []}.items():
        keys = ["data.train=corpus", "data.dev=[corpus]", "data.test=[]", "train.workers=1", "train.batch_seconds=9"]
        flags = ["--data", ".", "--out", f"runs/{recipe}", "--max-steps", 3, *(f"--set={key}" for key in keys)]
        assert "WER" in command("train", recipe, *flags, *more)
    assert json.loads(command("eval", "corpus", "--model", "runs/finetune/tiny", "--json"))["wer"] < 0.3
    command("compare", "runs/finetune/tiny", "runs/an4/transformer", "--plot", "curves.png")
    command("export", "runs/an4/transformer", "--format", "onnx", "--out", "onnx")
    assert Path("onnx/model.onnx").stat().st_size > 1e6
    assert Path("curves.png").read_bytes().startswith(b"\x89PNG")


def check_app() -> None:
    with subprocess.Popen([*ASR, "app", "--model", MODEL, "--port", "0"], stderr=subprocess.PIPE, text=True) as app:
        try:
            lines = []
            while not (found := re.search(r"open http://([\d.:]+)", "".join(lines))):
                lines.append(app.stderr.readline())
                assert lines[-1], "".join(lines)
            visit(found[1])
        finally:
            app.kill()


def visit(host: str) -> None:
    fetch = urllib.request.build_opener(urllib.request.ProxyHandler({})).open
    assert b"Lockstep" in fetch(f"http://{host}/", timeout=300).read()
    header = b'--part\r\nContent-Disposition: form-data; name="file"; filename="c.m4a"\r\n\r\n'
    body, kind = header + Path("talks/c.m4a").read_bytes() + b"\r\n--part--\r\n", "multipart/form-data; boundary=part"
    upload = urllib.request.Request(f"http://{host}/v1/audio/transcriptions", body, {"Content-Type": kind})
    assert_is_the_sample(json.load(fetch(upload, timeout=300))["text"])

    with connect(f"ws://{host}/lockstep/live", proxy=None) as socket:
        socket.send(json.dumps({"rate": RATE, "language": "en"}))
        for number, chunk in enumerate(np.array_split((32767 * SAMPLES).astype("<i2"), 20)):
            socket.send(number.to_bytes(4, "little") + chunk.tobytes())
        socket.send("stop")
        updates = [json.loads(message) for message in socket]
    assert_is_the_sample("".join(word["word"] for each in updates for word in each.get("words", ())))


def check_other_dependencies() -> None:
    """Those that only other languages, other models or other kinds of file reach."""
    import pyarrow
    from pyarrow import parquet

    from asr.data.corpus import read_corpus
    from asr.speakers.clustering import find_voices
    from asr.text.identify import text_languages
    from asr.text.languages import chinese_script
    from asr.text.line_breaks import break_points
    from asr.text.respelling import _converter

    assert _converter(chinese_script("zh-TW")).convert("头发") == "頭髮"
    assert break_points("今日は良い天気です。", "ja")
    assert text_languages("Der Zug fuhr sieben Minuten zu spät ab.", ("de", "en", "fr"))["de"] > 0.5
    assert len(find_voices(np.eye(192)[[0, 0, 1, 1]], np.full(4, 10.0), None)) == 2

    cell = '<table:table-cell office:value-type="string" office:string-value="{}"/>'
    rows = (f"<table:table-row>{cell}{cell}</table:table-row>" * 2).format("file", "text", "0.flac", "one")
    with zipfile.ZipFile("corpus/sheet.ods", "w") as book:
        book.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        book.writestr("META-INF/manifest.xml", "<manifest:manifest/>")
        book.writestr("content.xml", f'<table:table table:name="Clips">{rows}</table:table>')
    assert [each.text for each in read_corpus(Path("corpus/sheet.ods"), [])] == ["one"]
    rows = [{"audio": {"bytes": Path("corpus/0.flac").read_bytes()}, "text": "two"}]
    parquet.write_table(pyarrow.Table.from_pylist(rows), "shard.parquet")
    assert [(each.text, each.seconds) for each in read_corpus(Path("shard.parquet"), [])] == [("two", 3.6)]


if __name__ == "__main__":
    assert not Path(asr.__file__).is_relative_to(Path(__file__).resolve().parents[1] / "asr"), "install the wheel first"
    versions = ", ".join(f"{name} {version(name)}" for name in ("torch", "av", "numpy", "gradio", "huggingface_hub"))
    print(f"Python {platform.python_version()} on {platform.system()} {platform.machine()}; {versions}", flush=True)
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder, contextlib.chdir(folder):
        checks = check_kernels, check_files, check_training, check_app, check_other_dependencies
        for check in checks:
            began = time.monotonic()
            check()
            print(f"{check.__name__}: passed in {time.monotonic() - began:.0f} s", flush=True)
    print(f"{len(checks)} passed, 0 failed")
