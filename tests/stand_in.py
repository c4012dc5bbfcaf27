"""A stand-in for a CUDA device, which runs the CUDA branches on a CPU and counts what they would cost.

A tensor that is "on the device" lies in host memory, with a mark on its storage. The stand-in serves the thread that
enters it, and any that enters `joining_stand_in` meanwhile. It cannot show that a real graph captures, or how fast
anything is.
"""

import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import dataclass, field
from types import SimpleNamespace
from unittest import mock

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes

CUDA, CPU = torch.device("cuda:0"), torch.device("cpu")
_PROPERTIES = {Tensor.device.__get__: CUDA, Tensor.is_cuda.__get__: True, Tensor.is_cpu.__get__: False}
_FROM_LISTS = (torch.tensor, torch.as_tensor, Tensor.new_tensor)
# The host needs their result's value, or its shape. Torch's CTC copies its lengths to the device.
_WAITING = {"_local_scalar_dense", "nonzero", "masked_select", "equal", "_unique2", "unique_consecutive", "bincount"}
_WAITING |= {"_ctc_loss", "_ctc_loss_backward"}
_INDEXING = {"index", "index_put", "index_put_", "_index_put_impl_"}
_ALLOCATING = {"empty", "empty_like", "empty_strided", "new_empty", "new_empty_strided"}
_thread = threading.local()  # with its `operators`


@dataclass
class Counts:
    operators: int = 0  # launched, without views and allocations
    waits: list[str] = field(default_factory=list)  # what made the host wait, each time
    attention_shapes: set[tuple] = field(default_factory=set)  # of the queries and the keys, in fused attention
    unbiased_attentions: int = 0  # calls that flash attention could take
    replays: int = 0

    def reset(self) -> None:
        self.__init__()


def _tensors(value: object) -> Iterator[Tensor]:
    if isinstance(value, Tensor):
        yield value
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _tensors(item)


def _is_marked(tensor: Tensor) -> bool:
    with torch._C.DisableTorchFunction():
        return hasattr(tensor.untyped_storage(), "on_device")


def _marked(value: object) -> object:
    with torch._C.DisableTorchFunction():
        for tensor in _tensors(value):
            tensor.untyped_storage().on_device = True
    return value


def _pinned(tensor: Tensor) -> Tensor:
    if _is_marked(tensor):
        raise RuntimeError("a tensor on the device cannot be pinned")
    return tensor.clone()


class _Operators(TorchDispatchMode):
    def __init__(self, counts: Counts) -> None:
        super().__init__()
        self.counts = counts
        self.is_on_device = False  # whether the call that is under way makes its new tensors there
        self.skips_attention_gradients = False
        self.tape: list | None = None  # while a graph is captured
        self.refuses_waits = False

    def wait(self, cause: str) -> None:
        if self.refuses_waits:
            raise RuntimeError(f"{cause} makes the host wait")
        if self.tape is not None:
            raise RuntimeError(f"{cause} is not permitted while a graph is captured")
        self.counts.waits.append(cause)

    def __torch_dispatch__(self, func: Callable, types: object, args: tuple = (), kwargs: dict | None = None) -> object:
        kwargs, name = kwargs or {}, func.overloadpacket.__name__
        with self:  # inference mode hands composite operators over whole
            if (result := func.decompose(*args, **kwargs)) is not NotImplemented:
                return result
        given = list(_tensors([*args, *kwargs.values()]))
        if not (any(map(_is_marked, given)) or (self.is_on_device and (not given or name == "lift_fresh"))):
            return func(*args, **kwargs)
        self._check(name, args, kwargs, [tensor for tensor in given if not _is_marked(tensor) and tensor.dim()])
        written = []
        if self.tape is not None:
            named = dict(zip((each.name for each in func._schema.arguments), args, strict=False)) | kwargs
            outputs = (each.name for each in func._schema.arguments if each.alias_info and each.alias_info.is_write)
            written = [(tensor, tensor.clone()) for key in outputs for tensor in _tensors(named.get(key))]
        if self.skips_attention_gradients and name == "_scaled_dot_product_flash_attention_for_cpu_backward":
            result = tuple(map(torch.zeros_like, args[1:4]))
        else:
            result = func(*args, **kwargs)
        if not (func.is_view or name in ("_unsafe_view", *_ALLOCATING)):
            self.counts.operators += 1
            if self.tape is not None:
                self.tape.append((func, args, kwargs, result, written))
        return result if name == "copy_" else _marked(result)

    def _check(self, name: str, args: tuple, kwargs: dict, on_host: list[Tensor]) -> None:
        if name == "copy_":
            if _is_marked(args[0]) != _is_marked(args[1]) and not (any(args[2:]) or kwargs.get("non_blocking")):
                self.wait("a blocking copy")
        elif name in _INDEXING and _is_marked(args[0]) and all(map(_is_marked, _tensors(args[2:3] if on_host else ()))):
            if on_host or any(index.dtype == torch.bool for index in _tensors(args[1])):
                self.wait("an index that is boolean or on the host")
        elif on_host and "ctc" not in name and name != "lift_fresh":
            raise RuntimeError(f"{name} got tensors on the host and on the device")
        elif name in _WAITING or (name == "repeat_interleave" and kwargs.get("output_size") is None):
            self.wait(name)


class _Devices(TorchFunctionMode):
    def __init__(self, operators: _Operators) -> None:
        super().__init__()
        self._operators = operators

    def __torch_function__(self, func: Callable, types: object, args: tuple = (), kwargs: dict | None = None) -> object:
        kwargs, operators = dict(kwargs or {}), self._operators
        is_there = any(map(_is_marked, _tensors([*args, *kwargs.values()])))
        if is_there and func in _PROPERTIES:
            return _PROPERTIES[func]
        if func in (Tensor.to, Tensor.cpu, Tensor.cuda):
            return self._move(func, args, kwargs)
        if is_there and func in (Tensor.numpy, Tensor.__array__):
            raise TypeError("a tensor on the device cannot become an array")
        if is_there and func is Tensor.tolist:
            operators.wait("tolist")
        if is_there and func is torch.nn.functional.scaled_dot_product_attention:
            operators.counts.attention_shapes.add((args[0].shape, args[1].shape))
            operators.counts.unbiased_attentions += [*args[3:], kwargs.get("attn_mask")][0] is None
        kwargs.pop("pin_memory", None)
        if kwargs.get("device") is not None:
            is_there, kwargs["device"] = torch.device(kwargs["device"]).type == "cuda", CPU
        if is_there and func in _FROM_LISTS and not _is_marked(torch.as_tensor(args[-1])):
            operators.wait("a blocking copy")
            return _marked(func(*args, **kwargs).clone())
        if is_there and func in (Tensor.__getitem__, Tensor.__setitem__):
            indices = args[1] if isinstance(args[1], tuple) else args[1:2]
            if any(isinstance(index, list | range) for index in indices):
                operators.wait("an index that is a list")
        before, operators.is_on_device = operators.is_on_device, is_there
        try:
            return func(*args, **kwargs)
        finally:
            operators.is_on_device = before

    def _move(self, func: Callable, args: tuple, kwargs: dict) -> Tensor:
        tensor, source = args[0], CUDA if _is_marked(args[0]) else CPU
        copy = kwargs.pop("copy", False)
        target, dtype, non_blocking = CUDA if func is Tensor.cuda else CPU, None, kwargs.get("non_blocking")
        if func is Tensor.to:
            target, dtype, non_blocking, _ = torch._C._nn._parse_to(*args[1:], **kwargs)
            target = CUDA if args[1:] and isinstance(args[1], Tensor) and _is_marked(args[1]) else target or source
        if target.type == source.type:
            return tensor.to(dtype or tensor.dtype, copy=copy)
        if not non_blocking:
            self._operators.wait("a blocking copy")
        with _disable_current_modes():
            moved = tensor.to(dtype or tensor.dtype, copy=True)
        return _marked(moved) if target.type == "cuda" else moved


class _Graph:
    """Replays the captured operators on the tensors that they had, as a real graph does. Capturing runs nothing."""

    def __init__(self, operators: _Operators) -> None:
        self._operators = operators

    def pool(self) -> None:
        return None

    def capture_begin(self, *_: object, **__: object) -> None:
        self._tape = self._operators.tape = []
        self._launched = self._operators.counts.operators

    def capture_end(self) -> None:
        self._operators.tape, self._operators.counts.operators = None, self._launched
        with _disable_current_modes(), torch._C.DisableTorchFunction():
            for tensor, before in reversed([pair for *_, written in self._tape for pair in written]):
                tensor.copy_(before)

    def replay(self) -> None:
        self._operators.counts.replays += 1
        self._operators.counts.operators += len(self._tape)
        with _disable_current_modes(), torch._C.DisableTorchFunction():
            for func, args, kwargs, result, written in self._tape:
                again = func(*args, **kwargs)
                for old, new in () if written else zip(_tensors(result), _tensors(again), strict=True):
                    old.copy_(new)


@contextmanager
def joining_stand_in() -> Iterator[_Operators]:
    _thread.operators = operators = _Operators(Counts())
    with operators, _Devices(operators):
        yield operators


@contextmanager
def stand_in_cuda(
    capability: tuple[int, int] = (9, 0), free_bytes: int = 16 << 30, only_counts: bool = False
) -> Iterator[Counts]:
    """Within it torch finds one CUDA device. Raises `RuntimeError` where tensors on it meet tensors on the host.

    With `only_counts`, attention's backward pass is counted but gives zeros: in half precision a CPU is slow at it.
    """
    autocast = torch.autocast.__init__
    stream = SimpleNamespace(wait_stream=lambda _: None, synchronize=lambda: _thread.operators.wait("synchronize"))
    answers = {
        "is_available": True,
        "device_count": 1,
        "current_device": 0,
        "set_device": None,
        "empty_cache": None,
        "get_device_capability": capability,
        "get_device_name": "stand-in",
        "get_arch_list": ["sm_75", "sm_80", "sm_86", "sm_90", "sm_100", "sm_120"],
        "mem_get_info": (free_bytes, free_bytes),
        "memory_reserved": 0,
        "memory_allocated": 0,
        "is_current_stream_capturing": False,
        "graph_pool_handle": None,
        "Stream": stream,
        "current_stream": stream,
        "stream": nullcontext(),
    }
    patches = {name: lambda *_, answer=answer, **__: answer for name, answer in answers.items()}
    patches |= {"CUDAGraph": lambda: _Graph(_thread.operators), "synchronize": lambda *_: stream.synchronize()}
    patches["set_sync_debug_mode"] = lambda mode: setattr(_thread.operators, "refuses_waits", mode == "error")

    def cpu_autocast(self: torch.autocast, device_type: str, *args: object, **kwargs: object) -> None:
        autocast(self, "cpu", *args, **kwargs)

    with ExitStack() as stack:
        stack.enter_context(mock.patch.multiple(torch.cuda, **patches))
        stack.enter_context(mock.patch.object(torch.autocast, "__init__", cpu_autocast))
        stack.enter_context(mock.patch.object(Tensor, "pin_memory", _pinned))  # on any thread
        stack.enter_context(mock.patch("torch.accelerator.is_available", lambda: False))
        with joining_stand_in() as operators:
            operators.skips_attention_gradients = only_counts
            yield operators.counts
