"""Long jobs go in steps, which lets Ctrl-C through and lets the command line draw a bar."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

T = TypeVar("T")
Watcher = Callable[[Iterable[Any], str], Iterable[Any]]

_watcher: ContextVar[Watcher | None] = ContextVar("watcher", default=None)


@contextmanager
def watched_by(watcher: Watcher | None) -> Iterator[None]:
    """Pass the steps of every job, with its title, through `watcher`."""
    token = _watcher.set(watcher)
    try:
        yield
    finally:
        _watcher.reset(token)


def steps(items: Iterable[T], title: str) -> Iterable[T]:
    """Show the progress of a loop over `items`."""
    watch = _watcher.get()
    return items if watch is None else watch(items, title)


@contextmanager
def step(title: str) -> Iterator[None]:
    """Show that a job of one step is under way."""
    for _ in steps([title], title):
        yield
