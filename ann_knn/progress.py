"""Long jobs go in steps, which lets Ctrl-C through and lets the command line draw a bar."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar, cast

T = TypeVar("T")
Watcher = Callable[[Iterable[Any], str], Iterable[Any]]

_watcher: ContextVar[Watcher | None] = ContextVar("watcher", default=None)


@contextmanager
def watched_by(watcher: Watcher | None) -> Iterator[None]:
    token = _watcher.set(watcher)
    try:
        yield
    finally:
        _watcher.reset(token)


def steps(items: Iterable[T], doing: str) -> Iterable[T]:
    watch = _watcher.get()
    return items if watch is None else cast(Iterable[T], watch(items, doing))


def chunks(rows: int, width: int, doing: str = "", cells: int = 1 << 19) -> Iterator[slice]:
    """Slices of equal size that cover `rows` rows, each of about `cells` cells at most."""
    count = max(1, min(rows, -(-rows * width // cells)))
    parts = range(count)
    for part in steps(parts, doing) if doing and count > 1 else parts:
        yield slice(rows * part // count, rows * (part + 1) // count)
