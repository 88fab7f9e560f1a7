"""What an index fits to its rows on first use: a vote, a threshold, a vote under a filter."""

import os
import threading
from collections.abc import Callable, Hashable
from typing import Any, TypeVar, cast

from ann_knn.collection.snapshot import MAX_UNCHECKED, Snapshot
from ann_knn.support import threads

MAX_FITS = 256

Fit = TypeVar("Fit")


class Fits:
    """Each is made once, however many threads ask, and is kept until many rows have changed."""

    def __init__(self) -> None:
        self._entries: dict[Hashable, tuple[int, Any]] = {}  # with the changes that each has seen
        self._locks: dict[int, threading.RLock] = {}  # by process, as a fork may copy a held one

    def get(self, key: Hashable, snapshot: Snapshot, fit: Callable[[], Fit]) -> Fit:
        """Return what `fit` gave for this snapshot, or for a recent one."""
        entry = self._recent(key, snapshot)
        if entry is None:
            threads.check_may_block()
            with self._locks.setdefault(os.getpid(), threading.RLock()):
                entry = self._recent(key, snapshot) or (snapshot.changes, fit())
                self._entries = dict([*self._entries.items(), (key, entry)][-MAX_FITS:])
        return cast(Fit, entry[1])

    def _recent(self, key: Hashable, snapshot: Snapshot) -> tuple[int, Any] | None:
        entry = self._entries.get(key)
        allowed = MAX_UNCHECKED * snapshot.segments.indexed_rows
        return entry if entry and abs(snapshot.changes - entry[0]) <= allowed else None
