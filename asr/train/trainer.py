"""The training loop: steps, validation, checkpoints, and a clean stop on a signal."""

import logging
import signal
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from itertools import islice

import torch

from asr.data.batch import Labelled
from asr.data.plan import Plan
from asr.errors import AsrError, Interrupted, UsageError
from asr.train.cluster import Cluster
from asr.train.loader import read_shares
from asr.train.monitor import Monitor
from asr.train.recipe import TrainConfig
from asr.train.run_folder import RunFolder
from asr.train.stepper import Stepper
from asr.train.validation import Validator

_STEPS_BETWEEN_REPORTS = 20  # a report is the only time that the host waits for the device
_STEPS_BETWEEN_VALIDATIONS = 20  # at least
_MAX_SKIPPED_IN_A_ROW = 100

logger = logging.getLogger(__name__)


class Trainer:
    def __init__(
        self, stepper: Stepper, validator: Validator, config: TrainConfig, folder: RunFolder, cluster: Cluster
    ) -> None:
        self._stepper, self._validator, self._config = stepper, validator, config
        self._folder, self._cluster, self._model = folder, cluster, stepper.criterion.model
        self.step = 0
        self.history: list[dict[str, float]] = []  # each validation's step and means
        self.spent = {"seconds": 0.0, "audio_seconds": 0.0, "waiting_seconds": 0.0}  # over all its resumes
        if (checkpoint := folder.load_checkpoint()) is not None:
            parts, header = checkpoint
            self._model.load_state_dict(parts["model"])
            stepper.optimiser.restore(parts["optimiser"])
            self.step, self.history, self.spent = header["step"], header["history"], header["spent"]
            if self.step > stepper.steps:
                raise UsageError(
                    f"{folder.path}: holds a longer run, already at step {self.step}; choose another --out"
                )
            logger.info("resuming at step %d of %d", self.step, stepper.steps)
        self._last_sound = self.step, self.skipped

    @property
    def skipped(self) -> int:
        return int(self._stepper.optimiser.skipped)

    def run(self, data: Labelled, plan: Plan, workers: int) -> None:
        stepper, config, cluster = self._stepper, self._config, self._cluster
        batches = islice(plan.batches(self.step), stepper.steps - self.step)
        between_validations = max(-(-stepper.steps // config.validations), _STEPS_BETWEEN_VALIDATIONS)
        monitor = Monitor(self._folder.path / "tensorboard" if cluster.is_leader else None, self.step, stepper.steps)
        with closing(monitor), _deferred_signals() as received:
            try:
                asked = time.monotonic()
                for share in read_shares(data, batches, config.device_seconds, cluster, workers):
                    waited = time.monotonic() - asked
                    stepper.step(self.step + 1, share)
                    self.step += 1
                    monitor.stepped(share.seconds, waited)
                    is_validation = self.step % between_validations == 0 or self.step == stepper.steps
                    if self.step % _STEPS_BETWEEN_REPORTS == 0 or self.step in (1, stepper.steps):
                        self._report(monitor)
                    if is_validation:
                        self._validate(monitor)
                    # All processes must stop at the same step. This sum is between hosts, not devices.
                    must_stop = bool(cluster.add_up(torch.tensor(len(received))))
                    if is_validation or must_stop or self.step % config.save_every == 0:
                        self._save(monitor)
                    if must_stop:
                        message = f"stopped and saved at step {self.step}; the same command resumes"
                        raise Interrupted(message, received[0] if received else signal.SIGTERM)
                    asked = time.monotonic()
            except Interrupted:
                raise
            except AsrError:  # unreadable audio, or no memory: the weights are still those of the last whole step
                self._save(monitor)
                raise
        self.spent = self._spent_so_far(monitor)

    def take_best_weights(self) -> list[int]:
        """Loads the mean of the best snapshots, or the single best if the dev set prefers it. Returns their steps."""
        best = self._best_steps()
        merits = []
        for steps in (best[:1], best):
            self._model.load_state_dict(self._folder.average_snapshots(steps))
            merits.append(self._validator.losses()["cross_entropy"])
        if merits[0] < merits[1]:
            best = best[:1]
            self._model.load_state_dict(self._folder.average_snapshots(best))
        return sorted(best)

    def _report(self, monitor: Monitor) -> None:
        means = self._stepper.tally.take_means(self._cluster)
        monitor.training(self.step, means, self._stepper.optimiser.rate(self.step), self.skipped)
        since, skipped_before = self._last_sound
        if self.skipped - skipped_before < self.step - since:
            self._last_sound = self.step, self.skipped
        elif self.step - since >= _MAX_SKIPPED_IN_A_ROW:
            raise AsrError(
                f"no step since {since} had a finite gradient; lower train.peak_rate, or use --precision fp32"
            )

    def _validate(self, monitor: Monitor) -> None:
        means = self._validator.losses()
        self.history.append({"step": self.step, **means})
        if self._cluster.is_leader:
            monitor.validation(self.step, means, self._validator.attention_picture())
            if self.step in self._best_steps():
                self._folder.save_snapshot(self.step, self._model.state_dict())

    def _best_steps(self) -> list[int]:
        """By the decoder's accuracy, which goes on rising for a while after the dev loss has turned."""
        ranked = sorted(self.history, key=lambda means: (-means["accuracy"], means["cross_entropy"]))
        return [int(means["step"]) for means in ranked[: self._config.average]]

    def _save(self, monitor: Monitor) -> None:
        if self._cluster.is_leader:
            parts = {"model": self._model.state_dict(), "optimiser": self._stepper.optimiser.state()}
            header = {"step": self.step, "history": self.history, "spent": self._spent_so_far(monitor)}
            self._folder.save_checkpoint(parts, header)
            self._folder.keep_snapshots(self._best_steps())  # only now, when no checkpoint names the others

    def _spent_so_far(self, monitor: Monitor) -> dict[str, float]:
        return {name: before + getattr(monitor, name) for name, before in self.spent.items()}


@contextmanager
def _deferred_signals() -> Iterator[list[int]]:
    """Notes Ctrl-C and SIGTERM, so that the step can finish and be saved."""
    received: list[int] = []
    numbers = signal.SIGINT, signal.SIGTERM
    previous = [signal.signal(number, lambda number, _: received.append(number)) for number in numbers]
    try:
        yield received
    finally:
        for number, handler in zip(numbers, previous, strict=True):
            signal.signal(number, handler)
