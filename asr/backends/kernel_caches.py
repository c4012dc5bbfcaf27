"""Keeps memory flat over hours of decoding, which meets ever new lengths."""

import os

_KERNELS = 32  # in place of 1024


def limit_kernel_caches() -> None:
    """Torch keeps a CPU kernel for each shape, and those fragment the heap.

    It has no call for this, and reads the variables once, at the first operator that needs such a kernel.
    """
    for name in ("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "LRU_CACHE_CAPACITY"):
        os.environ.setdefault(name, str(_KERNELS))
