"""Sums a step's gradients over its passes and over the processes, while the last backward pass is still running."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import torch
from torch import Tensor

from asr.cluster import Cluster
from asr.errors import AsrError


@dataclass(frozen=True)
class GradientConfig:
    bucket_bytes: int = 25 << 20  # `DistributedDataParallel`'s: enough to fill a link, and little to send at the end


@dataclass
class _Bucket:
    flat: Tensor  # a stretch of all the gradients
    leaves: Sequence[Tensor]  # where autograd leaves a pass's gradients
    sums: list[Tensor]  # a view of `flat` for each leaf
    widened: list[Tensor] = field(default_factory=list)  # fp32 scratch space for each leaf
    arrived: int = 0  # gradients, in this pass


class Gradients:
    """All gradients are views of one flat fp32 tensor, which is all-reduced a bucket at a time.

    Every process sends every bucket exactly once in a step, and in the same order, whatever its passes did. So unlike
    with `DistributedDataParallel`, processes may differ in their number of passes, have none, or start again.
    """

    def __init__(
        self,
        parameters: Sequence[Tensor],
        leaves: Sequence[Tensor],
        cluster: Cluster,
        config: GradientConfig = GradientConfig(),
    ) -> None:
        """Each of `leaves` is the parameter itself, or the half-precision copy that the passes use in its place."""
        self._parameters, self._leaves, self._cluster = parameters, leaves, cluster
        self.flat = parameters[0].new_zeros(sum(parameter.numel() for parameter in parameters))
        self._sums = _views(self.flat, parameters)
        self._buckets: list[_Bucket] = []  # from the last parameter to the first, as the backward pass reaches them
        last, end, size = len(leaves), len(self.flat), 0
        for first in reversed(range(len(leaves))):
            size += leaves[first].numel()
            if size * self.flat.element_size() >= config.bucket_bytes or not first:
                self._buckets.append(_Bucket(self.flat[end - size : end], leaves[first:last], self._sums[first:last]))
                last, end, size = first, end - size, 0
        if any(leaf.dtype != self.flat.dtype for leaf in leaves):
            scratch = self.flat.new_empty(max(len(bucket.flat) for bucket in self._buckets))
            for bucket in self._buckets:
                bucket.widened = _views(scratch[: len(bucket.flat)], bucket.leaves)
        self._sent: list[Any] = []  # this step's all-reduces, one for each of the first buckets
        self._is_last_pass = False
        self._publish()

    @contextmanager
    def step(self) -> Iterator[None]:
        """Afterwards each parameter's `grad` is the sum over all processes. They must all enter it, in every step."""
        hooks = [
            leaf.register_post_accumulate_grad_hook(partial(self._arrive, bucket))
            for bucket in self._buckets
            for leaf in bucket.leaves
        ]
        self.start_again()
        try:
            yield
        except AsrError:  # this process lives on to report it, so the others would wait for ever
            self._finish()
            raise
        finally:
            for hook in hooks:
                hook.remove()
        self._finish()

    def start_again(self) -> None:
        """Forgets this step's passes. A bucket that has been sent already held all of them, so it stands."""
        unsent = sum(len(bucket.flat) for bucket in self._buckets[len(self._sent) :])
        self.flat[:unsent].zero_()
        for leaf in self._leaves:
            leaf.grad = None  # so autograd hands each gradient over as it is, and launches no addition for it
        for bucket in self._buckets:
            bucket.arrived = 0

    def backward(self, loss: Tensor, is_last_pass: bool) -> None:
        self._is_last_pass = is_last_pass
        loss.backward()
        for bucket in self._buckets:  # one that holds a parameter which this pass did not use is still open
            if 0 < bucket.arrived < len(bucket.leaves):
                self._add(bucket)
            bucket.arrived = 0

    def _arrive(self, bucket: _Bucket, _: Tensor) -> None:
        bucket.arrived += 1
        if bucket.arrived < len(bucket.leaves):
            return
        self._add(bucket)
        if not self._is_last_pass or self._cluster.world_size == 1:
            return
        for following in self._buckets[len(self._sent) :]:
            if following.arrived < len(following.leaves):
                break
            self._send(following)

    @torch.no_grad()
    def _add(self, bucket: _Bucket) -> None:
        arrived = {place: leaf.grad for place, leaf in enumerate(bucket.leaves) if leaf.grad is not None}
        for leaf in bucket.leaves:
            leaf.grad = None
        if any(bucket is sent for sent in self._buckets[: len(self._sent)]):
            return
        # Given lists of mixed types, the multi-tensor kernels fall back to a launch for each tensor.
        if halves := {place: each for place, each in arrived.items() if each.dtype != self.flat.dtype}:
            torch._foreach_copy_([bucket.widened[place] for place in halves], list(halves.values()))
            arrived |= {place: bucket.widened[place] for place in halves}
        torch._foreach_add_([bucket.sums[place] for place in arrived], list(arrived.values()))

    def _send(self, bucket: _Bucket) -> None:
        self._sent.append(self._cluster.start_all_reduce(bucket.flat))

    def _finish(self) -> None:
        for bucket in self._buckets[len(self._sent) :]:
            self._send(bucket)
        sent, self._sent = self._sent, []
        for work in filter(None, sent):
            work.wait()  # with NCCL it is the device's stream that waits, not the host
        self._publish()

    def _publish(self) -> None:
        for parameter, total in zip(self._parameters, self._sums, strict=True):
            parameter.grad = total


def _views(flat: Tensor, like: Sequence[Tensor]) -> list[Tensor]:
    return [part.view(each.shape) for part, each in zip(flat.split([x.numel() for x in like]), like, strict=True)]
