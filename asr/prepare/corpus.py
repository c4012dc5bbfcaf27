"""Writes the manifests of prepared recordings, with a dev set held out."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from asr.data.hold_out import HoldOutConfig, hold_out
from asr.prepare.corrections import write_corrected
from asr.prepare.recordings import Prepared

_HOLD_OUT = HoldOutConfig(max_speaker_share=0.15)  # a recording stands for a speaker, and few are brought


def write_manifests(recordings: Sequence[Prepared], out: Path, dev_share: float) -> dict[str, list[dict[str, Any]]]:
    """Returns each split's rows. A model's labels are scored against only if there are no others."""
    rows: list[dict[str, Any]] = [
        {"audio_filepath": each.clip(index), "text": cut.text, "duration": round(cut.end - cut.start, 3)}
        | {"recording": each.name, "recording_offset": cut.start}
        | ({"model_labelled": each.labeller} if each.labeller else {})
        for each in recordings
        for index, cut in enumerate(each.cuts)
    ]
    given = [row for row in rows if "model_labelled" not in row] or rows
    _, dev = hold_out(given, [row["recording"] for row in given], dev_share, _HOLD_OUT)
    held = {row["audio_filepath"] for row in dev}
    return write_corrected({"train": [row for row in rows if row["audio_filepath"] not in held], "dev": dev}, out)
