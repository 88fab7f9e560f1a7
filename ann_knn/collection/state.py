"""The present snapshot of an index, and the turns that writers and maintenance take at it."""

import os
import threading
import warnings
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import Any, Protocol, TypeVar
from weakref import WeakSet

from ann_knn.calibration.auto import FEWEST_TO_TRAIN
from ann_knn.collection import changes, maintenance
from ann_knn.collection.changes import Change
from ann_knn.collection.engine import QueryEngine
from ann_knn.collection.snapshot import MOST_UNCHECKED, Snapshot
from ann_knn.data.ids import IdLookup
from ann_knn.support import progress, threads
from ann_knn.support.allocation import SpareCapacity

FEW_ROWS = 64  # that maintenance may have left to code, once writers wait for it
MOST_CATCH_UPS = 10

SomeChange = TypeVar("SomeChange", bound=Change)

_all_states: "WeakSet[State]" = WeakSet()


class Recorder(Protocol):
    """Makes each new snapshot durable before any search sees it."""

    def record(self, change: Change | None, before: Snapshot, after: Snapshot) -> None:
        """Store a change, or the whole of `after` if no change describes it."""


class _AbandonedError(Exception):
    """The maintenance under way is no longer wanted."""


class State:
    """Searches read `engine` and never wait. Writers take turns at replacing it.

    Maintenance runs on a thread of its own, and then catches up with the changes made meanwhile.
    """

    def __init__(self, snapshot: Snapshot) -> None:
        self.engine = QueryEngine(_coded(snapshot))
        self.recorder: Recorder | None = None
        self.lock = threading.RLock()
        self._spare = SpareCapacity()
        self._maintainer: threading.Thread | None = None
        self._failed_at = 0  # the pending changes when maintenance last failed
        _all_states.add(self)

    def change(
        self, make_change: Callable[[QueryEngine], SomeChange]
    ) -> tuple[SomeChange, Snapshot]:
        """Apply a change that is worked out from the present state. Return it and its result."""
        with self.lock:
            engine = self.engine
            change, before = make_change(engine), engine.snapshot
            after = changes.apply(before, change, engine.id_lookup, self._spare)
            if after is before:
                return change, after
            # Merging now takes no longer than the size of the change, or of the index, suggests.
            rows = before.segments.indexed_rows
            is_large = after.unchecked - before.unchecked > MOST_UNCHECKED * rows
            merges_now = maintenance.is_due(after) and (is_large or rows < FEWEST_TO_TRAIN)
            after = maintenance.merge_pending(after) if merges_now else _coded(after)
            self._install(change, after, renews=merges_now)
            self.maintain_if_due()
            return change, after

    def advance(self, make_next: Callable[[QueryEngine], Snapshot]) -> Snapshot:
        """Put in place a snapshot that no change describes, such as one that was trained again."""
        with self.lock:
            snapshot = make_next(self.engine)
            if snapshot is not self.engine.snapshot:
                self._install(None, _coded(snapshot), renews=True)
            return snapshot

    def _install(self, change: Change | None, snapshot: Snapshot, renews: bool) -> None:
        if self.recorder is not None:
            self.recorder.record(change, self.engine.snapshot, snapshot)
        if renews:
            self._maintainer = None
        self.engine = QueryEngine(snapshot, self.engine)

    def maintain_if_due(self) -> None:
        """Start maintenance if it is due, unless it is under way or has only just failed."""
        with self.lock:
            base = self.engine.snapshot
            is_worth_trying = base.unchecked > 2 * self._failed_at
            if maintenance.is_due(base) and is_worth_trying and self._maintainer is None:
                self._maintainer = threads.background(lambda: self._maintain(base))
                self._maintainer.start()

    def wait_for_maintenance(self) -> None:
        """Return once no maintenance is due or under way."""
        self.maintain_if_due()
        while True:
            with self.lock:
                maintainer = self._maintainer
            if maintainer is None:
                return
            maintainer.join()

    def _maintain(self, base: Snapshot) -> None:
        try:
            with progress.watched_by(self._unless_abandoned):
                merged = maintenance.merge_pending(base)
                if merged.vectors is base.vectors:
                    merged = maintenance.with_room(merged)
                merged, lookup = self._nearly_caught_up(merged, base)
            with self.lock:
                self._check_wanted()
                current = self.engine.snapshot
                engine = QueryEngine(_coded(maintenance.caught_up(merged, base, current)))
                engine.id_lookup = lookup
                self.engine, self._maintainer, self._failed_at = engine, None, 0
                self.maintain_if_due()
        except Exception as error:
            with self.lock:
                if self._maintainer is threading.current_thread():
                    self._maintainer, self._failed_at = None, base.unchecked
            if not isinstance(error, _AbandonedError):
                warnings.warn(f"The index could not take in its changes: {error}", stacklevel=1)

    def _nearly_caught_up(self, merged: Snapshot, base: Snapshot) -> tuple[Snapshot, IdLookup]:
        """Do the slow part of catching up while writers go on."""
        lookup = IdLookup()
        for _ in range(MOST_CATCH_UPS):
            with self.lock:
                self._check_wanted()
                current = self.engine.snapshot
            merged = _coded(maintenance.caught_up(merged, base, current))
            if merged.columns.ids is not None:
                lookup.prepare(merged.columns.ids)
            if len(self.engine.snapshot.vectors) - len(current.vectors) <= FEW_ROWS:
                break
        return merged, lookup

    def _unless_abandoned(self, steps: Iterable[Any], title: str) -> Iterator[Any]:
        for step in steps:
            self._check_wanted()
            yield step

    def _check_wanted(self) -> None:
        if threads.is_exiting() or self._maintainer is not threading.current_thread():
            raise _AbandonedError

    def after_fork(self) -> None:
        """Forget the parent's threads, which do not live on in a child."""
        self.lock = threading.RLock()
        self._maintainer = None


def _coded(snapshot: Snapshot) -> Snapshot:
    segments = snapshot.segments.with_added_coded()
    return snapshot if segments is snapshot.segments else replace(snapshot, segments=segments)


def _after_fork() -> None:
    for state in _all_states:
        state.after_fork()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
