"""How busy the GPU is, and where the time goes, from torch's profiler."""

import json
import time
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import torch
from torch.profiler import ProfilerActivity

from benchmarks.cuda_kit.job import Job

Event = dict[str, Any]  # of a Chrome trace, in microseconds
_ON_DEVICE = ("kernel", "gpu_memcpy", "gpu_memset")
_ROWS = 30


def synchronised_time(device: str) -> float:
    if device == "cuda":
        torch.cuda.synchronize()
    return time.perf_counter()


def peak_memory(device: str) -> dict[str, float | None]:
    """In GiB, since the peaks were last reset."""
    peaks = {"peak_gib": torch.cuda.max_memory_allocated, "peak_reserved_gib": torch.cuda.max_memory_reserved}
    return {name: round(peak() / 2**30, 2) if device == "cuda" else None for name, peak in peaks.items()}


def profile_device(job: Job, work: Callable[[], object]) -> tuple[float, float]:
    """The seconds in which the GPU ran anything, and all of `work`'s. Tracing operators too would slow the host."""
    events, seconds = _trace(job, work, ProfilerActivity.CUDA)
    if not (busy := busy_seconds(events)):
        raise RuntimeError("the profiler saw no kernel")
    _write(job, table("Kernels and copies", events, _ON_DEVICE, seconds))
    _write(job, table("The host's calls to CUDA", events, ("cuda_runtime", "cuda_driver"), seconds))
    return busy, seconds


def profile_host(job: Job, work: Callable[[], object]) -> None:
    events, seconds = _trace(job, work, ProfilerActivity.CPU)
    _write(job, table("The host's operators, each with those that it calls", events, ("cpu_op",), seconds))


def busy_seconds(events: Iterable[Event]) -> float:
    """Kernels that overlap on several streams count once."""
    total, reached = 0.0, float("-inf")
    for start, end in sorted((each["ts"], each["ts"] + each["dur"]) for each in _of_kinds(events, _ON_DEVICE)):
        total += max(0.0, end - max(start, reached))
        reached = max(reached, end)
    return total / 1e6


def table(title: str, events: Iterable[Event], kinds: Sequence[str], seconds: float) -> str:
    spent, calls = Counter(), Counter()
    for event in _of_kinds(events, kinds):
        spent[event["name"]] += event["dur"] / 1e6
        calls[event["name"]] += 1
    lines = [f"{title}: {calls.total():,} in {seconds:.3f} s", f"{'ms':>10} {'share':>6} {'calls':>7}"]
    for name, own in spent.most_common(_ROWS):
        lines.append(f"{1e3 * own:10.2f} {own / seconds:6.1%} {calls[name]:7}  {name[:160]}")
    return "\n".join(lines)


def _of_kinds(events: Iterable[Event], kinds: Sequence[str]) -> list[Event]:
    return [event for event in events if event.get("cat") in kinds and "dur" in event]


def _trace(job: Job, work: Callable[[], object], activity: ProfilerActivity) -> tuple[list[Event], float]:
    with torch.profiler.profile(activities=[activity]) as profile:
        began = synchronised_time(job.device)
        work()
        seconds = synchronised_time(job.device) - began
    # Through a file, because the profiler takes many seconds to make its own Python objects.
    path = job.folder / "trace.json"
    profile.export_chrome_trace(str(path))
    events = json.loads(path.read_text(errors="replace"), strict=False)["traceEvents"]
    path.unlink()
    return events, seconds


def _write(job: Job, text: str) -> None:
    with (job.folder / "profile.txt").open("a") as file:
        print(text, end="\n\n", file=file)
