"""Long work passes a yield point between its small pieces, where whoever runs it can slow it down or cancel it.

The work takes no callback, and gets nothing back, so how it is scheduled cannot change its result.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_hooks = ContextVar[tuple[Callable[[], object], ...]]("hooks", default=())


def yield_point() -> None:
    for hook in _hooks.get():
        hook()


@contextmanager
def at_yield_points(hook: Callable[[], object]) -> Iterator[None]:
    """For this thread. The `hook` may wait or raise. It is called after those that were set before it."""
    token = _hooks.set((*_hooks.get(), hook))
    try:
        yield
    finally:
        _hooks.reset(token)
