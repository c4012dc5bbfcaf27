"""How busy the GPU is, and where the time goes, from torch's profiler."""

import json
import time
from collections import Counter
from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch.profiler import ProfilerActivity

from benchmarks.bench import Bench, Row

_ON_DEVICE = "kernel", "gpu_memcpy", "gpu_memset"


def synchronised_time(device: str) -> float:
    if device.startswith("cuda"):
        torch.cuda.synchronize()
    return time.perf_counter()


def profile(bench: Bench, work: Callable[[], object]) -> Row:
    """Prints the costliest kernels, calls to CUDA and operators. Those are traced apart, since that slows the host."""
    row: Row = {}
    for activity in [ProfilerActivity.CUDA] * bench.device.startswith("cuda") + [ProfilerActivity.CPU]:
        with torch.profiler.profile(activities=[activity]) as profiler:
            began = synchronised_time(bench.device)
            work()
            seconds = synchronised_time(bench.device) - began
        # Through a file, because the profiler takes many seconds to make its own Python objects.
        profiler.export_chrome_trace(str(path := bench.work / "trace.json"))
        events = [
            each for each in json.loads(path.read_text(errors="replace"), strict=False)["traceEvents"] if "dur" in each
        ]
        spent = Counter[tuple[str, str]]()
        for event in events:
            spent[event.get("cat"), event["name"][:160]] += event["dur"] / 1e6
        print(*(f"{own / seconds:6.1%}  {kind}  {name}" for (kind, name), own in spent.most_common(50)), sep="\n")
        if activity == ProfilerActivity.CUDA:
            row = {
                "GPU busy": f"{busy_seconds(events) / seconds:.0%}",
                "Peak GiB": round(torch.cuda.max_memory_allocated() / 2**30, 1),
            }
    return row


def busy_seconds(events: Iterable[dict[str, Any]]) -> float:
    """From a Chrome trace, in microseconds. Kernels that overlap on several streams count once."""
    total, reached = 0.0, float("-inf")
    for start, end in sorted(
        (each["ts"], each["ts"] + each["dur"]) for each in events if each.get("cat") in _ON_DEVICE
    ):
        total += max(0.0, end - max(start, reached))
        reached = max(reached, end)
    return total / 1e6
