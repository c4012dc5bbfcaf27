"""The training loop: steps, validation, checkpoints, and a clean stop on a signal."""

import logging
import signal
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from itertools import islice

import torch

from asr.cluster import Cluster
from asr.data.dataset import AsrDataset
from asr.data.sampler import BucketingSampler
from asr.errors import AsrError, Interrupted, UsageError
from asr.text.error_rates import Errors
from asr.train.checkpoints import Checkpoints
from asr.train.loader import Shard, read_shards
from asr.train.preview import Preview
from asr.train.recipe import Recipe
from asr.train.reporter import Reporter
from asr.train.run_folder import RunFolder
from asr.train.step import TrainStep
from asr.train.validation import Validator

logger = logging.getLogger(__name__)

_REPORT_INTERVAL = 20  # steps; a report waits for the device
_MIN_VALIDATION_INTERVAL = 20  # steps, so that a short run is not mostly validation
_MAX_SKIPPED_STEPS = 100  # in a row; loss scaling skips a few, but this many mean that the run has diverged
_SIGNAL_GRACE = 5.0  # seconds in which a second signal is ignored: launchers pass one on, so it arrives twice


class Trainer:
    def __init__(
        self,
        train_step: TrainStep,
        validator: Validator,
        preview: Preview,
        recipe: Recipe,
        folder: RunFolder,
        cluster: Cluster,
    ) -> None:
        self._train_step, self._validator, self._preview, self._recipe = train_step, validator, preview, recipe
        self._folder, self._cluster, self._model = folder, cluster, train_step.criterion.model
        self._checkpoints, self.step = Checkpoints(folder), 0
        self.history: list[dict[str, float]] = []  # each validation's step and means
        self.spent = {"seconds": 0.0, "audio_seconds": 0.0, "waiting_seconds": 0.0}  # over all its resumes
        if (checkpoint := self._checkpoints.load_checkpoint()) is not None:
            parts, header = checkpoint
            self._model.load_state_dict(parts["model"], strict=False)
            train_step.optimiser.restore(parts["optimiser"])
            self.step, self.history, self.spent = header["step"], header["history"], header["spent"]
            if self.step > train_step.steps:
                raise UsageError(
                    f"{folder.path}: holds a longer run, already at step {self.step}; choose another --out"
                )
            logger.info("resuming at step %d of %d", self.step, train_step.steps)
        self._last_finite = self.step, self.skipped

    @property
    def skipped(self) -> int:
        return int(self._train_step.optimiser.skipped)

    def run(self, data: AsrDataset, sampler: BucketingSampler) -> None:
        steps, train, cluster = self._train_step.steps, self._recipe.train, self._cluster
        batches = islice(sampler.batches(self.step), steps - self.step)
        shards = read_shards(data, batches, self._recipe, cluster, self._train_step.criterion.device)
        validation_interval = max(-(-steps // train.validations), _MIN_VALIDATION_INTERVAL)
        reporter = Reporter(self._folder.path if cluster.is_rank_zero else None, self.step, steps)
        with closing(reporter), closing(shards), _deferred_signals(_SIGNAL_GRACE) as received:
            while self.step < steps:
                must_stop = self._take_step(shards, reporter, received)
                if self.step % _REPORT_INTERVAL == 0 or self.step in (1, steps):
                    self._report(reporter)
                if self.step % validation_interval == 0:
                    self._validate(reporter)
                elif must_stop or self.step % train.save_every == 0:
                    self._save(reporter)
                if must_stop:
                    message = f"stopped and saved at step {self.step}; the same command resumes"
                    raise Interrupted(message, received[0] if received else signal.SIGTERM)
            if not self.history or self.history[-1]["step"] != self.step:
                self._validate(reporter)
        self.spent = self._spent_so_far(reporter)

    def _take_step(self, shards: Iterator[Shard], reporter: Reporter, signals: list[int]) -> bool:
        """Returns whether any rank was told to stop. If any fails, all save the last whole step and raise."""
        failure, wait_start = None, time.monotonic()
        try:
            shard = next(shards)
            reporter.stepped(shard.seconds, time.monotonic() - wait_start)
        except AsrError as error:  # unreadable audio; the other ranks still wait for this one's gradients
            failure, shard = error, Shard([], 0, 0.0)
        try:
            self._train_step.backward(self.step + 1, shard)
        except AsrError as error:  # no memory, or no compiler
            failure = error
        # This all-reduce is on the CPU, and does not wait for the devices.
        failures, signalled = self._cluster.all_reduce(torch.tensor([failure is not None, len(signals)])).tolist()
        if failures:
            if self.step:
                self._save(reporter)
            raise next(filter(None, self._cluster.all_gather(failure)))
        self.step += 1
        self._train_step.update(self.step)
        return bool(signalled)

    def take_best_weights(self) -> list[int]:
        """Loads the mean of the best snapshots, or the single best if the dev set prefers it. Returns their steps."""
        best = self._best_steps()
        dev_losses = []
        for steps in (best[:1], best) if len(best) > 1 else ():
            self._model.load_state_dict(self._checkpoints.average_snapshots(steps), strict=False)
            dev_losses.append(_dev_loss(self._validator.losses()))
        if not (dev_losses and dev_losses[1] <= dev_losses[0]):  # also when the mean gives NaN
            best = best[:1]
            self._model.load_state_dict(self._checkpoints.average_snapshots(best), strict=False)
        return sorted(best)

    def _report(self, reporter: Reporter) -> None:
        means = self._train_step.metrics.take_means(self._cluster)
        reporter.training(self.step, means, self._train_step.optimiser.rate(self.step), self.skipped)
        since, skipped_before = self._last_finite
        if self.skipped - skipped_before < self.step - since:
            self._last_finite = self.step, self.skipped
        elif self.step - since >= _MAX_SKIPPED_STEPS:
            raise AsrError(
                f"no finite step since {since}; use --precision fp32, or a lower train.peak_rate and a new --out"
            )

    def _validate(self, reporter: Reporter) -> None:
        means = self._validator.losses()
        if self._cluster.is_rank_zero:  # `_save` deletes it again, unless it is among the best
            self._checkpoints.save_snapshot(self.step, self._trainable_weights())
        if scored := self._preview(self._checkpoints.snapshot(self.step)):
            means["wer"] = sum((each.errors for each in scored), Errors()).wer
        self.history.append({"step": self.step, **means})
        if self._cluster.is_rank_zero:
            reporter.validation(self.step, means, self._validator.attention_picture(), scored)
        self._save(reporter)

    def _best_steps(self) -> list[int]:
        """By the decoder's accuracy, which goes on rising for a while after the dev loss has turned."""
        ranked = sorted(self.history, key=lambda means: (-means.get("accuracy", 0), _dev_loss(means)))
        return [int(means["step"]) for means in ranked[: self._recipe.train.average]]

    def _save(self, reporter: Reporter) -> None:
        if self._cluster.is_rank_zero:
            parts = {"model": self._trainable_weights(), "optimiser": self._train_step.optimiser.state()}
            header = {"step": self.step, "history": self.history, "spent": self._spent_so_far(reporter)}
            self._checkpoints.save_checkpoint(parts, header)
            self._checkpoints.keep_snapshots(self._best_steps())  # only now, when no checkpoint names the others

    def _trainable_weights(self) -> dict[str, torch.Tensor]:
        frozen = {name for name, parameter in self._model.named_parameters() if not parameter.requires_grad}
        return {name: tensor for name, tensor in self._model.state_dict().items() if name not in frozen}

    def _spent_so_far(self, reporter: Reporter) -> dict[str, float]:
        return {name: before + getattr(reporter, name) for name, before in self.spent.items()}


def _dev_loss(means: dict[str, float]) -> float:
    return means["cross_entropy" if "cross_entropy" in means else "ctc"]


@contextmanager
def _deferred_signals(grace_seconds: float) -> Iterator[list[int]]:
    """Records Ctrl-C and SIGTERM, so that the step can finish and be saved. Another, a while later, ends the run."""
    received: list[int] = []
    deadline = float("inf")

    def record(number: int, _: object) -> None:
        nonlocal deadline
        if time.monotonic() > deadline:
            raise KeyboardInterrupt
        deadline = min(deadline, time.monotonic() + grace_seconds)
        received.append(number)

    numbers = signal.SIGINT, signal.SIGTERM
    previous = [signal.signal(number, record) for number in numbers]
    try:
        yield received
    finally:
        for number, handler in zip(numbers, previous, strict=True):
            signal.signal(number, handler)
