"""Shows how a run is going: lines with the time left, TensorBoard's curves, and pictures of its attention."""

import logging
import time
from collections.abc import Mapping, Sequence
from datetime import timedelta
from pathlib import Path

from PIL import Image
from torch import Tensor
from torch.nn import functional
from torch.utils.tensorboard import SummaryWriter
from tqdm import tqdm

from asr.evaluate.scoring import Scored
from asr.files import replacing

_LOG_INTERVAL_SECONDS, _SHOWN_TEXTS = 30, 3

logger = logging.getLogger(__name__)


class Reporter:
    """With no folder it shows nothing, as on every rank but rank 0."""

    def __init__(self, folder: Path | None, first_step: int, steps: int) -> None:
        self._first_step, self._steps = first_step, steps
        self._folder, self._writer = folder, None
        if folder:
            self._writer = SummaryWriter(str(folder / "tensorboard"), purge_step=first_step + 1, flush_secs=30)
        self._bar = tqdm(total=steps, initial=first_step, unit="step", leave=False, disable=None if folder else True)
        self._start_time = time.monotonic()
        self._last_log_time = float("-inf")
        self.audio_seconds = self.waiting_seconds = 0.0

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._start_time

    def stepped(self, audio_seconds: float, waiting_seconds: float) -> None:
        self.audio_seconds += audio_seconds
        self.waiting_seconds += waiting_seconds
        self._bar.update()

    def training(self, step: int, means: Mapping[str, float], rate: float, skipped: int) -> None:
        speed = self.audio_seconds / self.seconds
        others = {"learning_rate": rate, "skipped_steps": skipped, "audio_seconds_per_second": speed}
        self._add_scalars("train", {**means, **others}, step)
        self._bar.set_postfix_str(_format_metrics(means), refresh=False)
        if self._bar.disable and self.seconds - self._last_log_time >= _LOG_INTERVAL_SECONDS:
            self._last_log_time = self.seconds
            left = timedelta(seconds=round(self.seconds / (step - self._first_step) * (self._steps - step)))
            skips = f", {skipped} skipped" if skipped else ""
            logger.info(
                "step %d/%d: %s%s; %.0fx real time, %s left",
                step,
                self._steps,
                _format_metrics(means),
                skips,
                speed,
                left,
            )

    def validation(
        self, step: int, means: Mapping[str, float], attention: Tensor | None, scored: Sequence[Scored]
    ) -> None:
        """`attention` is [layers, heads, U, T], and is drawn as a grid with a row for each layer."""
        logger.info("step %d/%d, dev: %s", step, self._steps, _format_metrics(means))
        self._add_scalars("dev", means, step)
        shown = scored[:: -(-len(scored) // _SHOWN_TEXTS) or 1]
        lines = [line for it in shown for line in (f"    said:  {it.reference}", f"    heard: {it.hypothesis}")]
        for line in lines:
            logger.info("%s", line)
        if self._writer and lines:
            self._writer.add_text("dev/texts", "\n".join(lines), step)  # indented, so Markdown leaves it as it is
        if self._writer and self._folder and attention is not None:
            panels = attention / attention.amax(dim=(2, 3), keepdim=True).clamp(min=1e-9)
            panels = functional.pad(functional.adaptive_max_pool2d(panels, (120, 200)), (1, 1, 1, 1), value=0.5)
            grid = panels.permute(0, 2, 1, 3).flatten(2).flatten(0, 1).nan_to_num()
            self._writer.add_image("dev/attention", grid, step, dataformats="HW")
            with replacing(self._folder / "attention" / f"step-{step:07}.png") as scratch:
                Image.fromarray((255 * grid).byte().numpy()).save(scratch, "PNG")

    def close(self) -> None:
        self._bar.close()
        if self._writer:
            self._writer.close()

    def _add_scalars(self, group: str, values: Mapping[str, float], step: int) -> None:
        for name, value in values.items() if self._writer else ():
            self._writer.add_scalar(f"{group}/{name}", value, step)  # type: ignore[union-attr]


def _format_metrics(means: Mapping[str, float]) -> str:
    return ", ".join(
        f"WER {value:.1%}" if name == "wer" else f"{name.replace('_', ' ')} {value:.3f}"
        for name, value in means.items()
    )
