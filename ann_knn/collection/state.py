"""The present snapshot of an index, and the turns that writers and maintenance take at it.

An index whose calibration is stale is being maintained, or answers exactly. Every index, however
it was made, has a `State`, and that holds the rule:

- A snapshot that arrives stale, from a file or a pickle, loses its calibration at once. So does one
  whose maintenance failed, or was lost in a fork. Its next query or change starts maintenance.
- A change that makes it stale starts maintenance, and writers wait if they get far ahead of that.

Searches read `engine` and never wait. Only the holder of `lock` replaces it.
"""

import logging
import os
import threading
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from time import monotonic
from typing import Any, Protocol, TypeVar
from weakref import WeakSet

from ann_knn.calibration.auto import MIN_TO_TRAIN
from ann_knn.collection import changes, maintenance
from ann_knn.collection.changes import Change
from ann_knn.collection.engine import QueryEngine
from ann_knn.collection.snapshot import MAX_UNCHECKED, Snapshot
from ann_knn.data.ids import IdLookup
from ann_knn.support import allocation, progress, threads
from ann_knn.support.allocation import SpareCapacity

FEW_ROWS = 64  # that maintenance may have left to code, once writers wait for it
MAX_CATCH_UPS = 10
MAX_LEAD = 1 / 2  # of the indexed rows, which may change before writers wait for maintenance
FIRST_PAUSE, MAX_PAUSE = 1.0, 600.0  # seconds after a failure; each in a row doubles it

SomeChange = TypeVar("SomeChange", bound=Change)

log = logging.getLogger("ann_knn")
_all_states: "WeakSet[State]" = WeakSet()


class Recorder(Protocol):
    """Makes each new snapshot durable before any search sees it."""

    path: Path

    def record(self, change: Change | None, before: Snapshot, after: Snapshot) -> None:
        """Store a change, or the whole of `after` if no change describes it."""

    def fold_soon(self) -> None:
        """Store the result of maintenance, so that readers need not repeat it."""


class _AbandonedError(Exception):
    """The maintenance under way is no longer wanted."""


class State:
    """Maintenance runs on a thread of its own, and then catches up with the changes meanwhile."""

    def __init__(self, snapshot: Snapshot) -> None:
        self.engine = QueryEngine(_coded(snapshot))
        self.recorder: Recorder | None = None
        self.lock = threading.RLock()
        self._spare = SpareCapacity()
        self._maintainer: threading.Thread | None = None
        self._is_unattended = False  # maintenance is due, and not under way
        self._pause, self._resume_at = FIRST_PAUSE, 0.0
        self._answer_exactly_if_due()
        _all_states.add(self)

    def serving(self) -> QueryEngine:
        """Return the engine for a query."""
        engine = self.engine
        if self._is_unattended and self.lock.acquire(blocking=False):
            try:
                self.maintain_if_due()
            finally:
                self.lock.release()
        return engine

    def with_keywords(self) -> QueryEngine:
        """Return the engine for a search by keywords. They are kept up to date from now on."""
        if self.engine.snapshot.columns.keywords is None:
            with self.lock:
                snapshot = self.engine.snapshot
                snapshot = replace(snapshot, columns=snapshot.columns.with_keywords())
                self.engine = QueryEngine(snapshot, self.engine)
        return self.engine

    def change(
        self, make_change: Callable[[QueryEngine], SomeChange]
    ) -> tuple[SomeChange, Snapshot]:
        """Apply a change that is worked out from the present state. Return it and its result."""
        snapshot = self.engine.snapshot
        if snapshot.unchecked > MAX_LEAD * snapshot.segments.indexed_rows:
            self._join_maintainer()
        with self.lock:
            engine = self.engine
            change, before = make_change(engine), engine.snapshot
            after = changes.apply(before, change, engine.id_lookup, self._spare)
            if after is before:
                return change, after
            if _merges_at_once(before, after):
                after = maintenance.merge_pending(after)
                self._install(None, after)
            else:
                self._install(change, _coded(after))
            self.maintain_if_due()
            return change, after

    def advance(self, make_next: Callable[[QueryEngine], Snapshot]) -> Snapshot:
        """Put in place a snapshot that no change describes, such as one that was trained again."""
        with self.lock:
            snapshot = make_next(self.engine)
            if snapshot is not self.engine.snapshot:
                self._install(None, _coded(snapshot))
                self.maintain_if_due()
            return snapshot

    def _install(self, change: Change | None, snapshot: Snapshot) -> None:
        if self.recorder is not None:
            self.recorder.record(change, self.engine.snapshot, snapshot)
        if change is None:
            self.abandon_maintenance()
        self.engine = QueryEngine(snapshot, self.engine)

    def maintain_if_due(self) -> None:
        """Start maintenance if it is due, unless it is under way or has only just failed."""
        with self.lock:
            base = self.engine.snapshot
            if self._maintainer is None and maintenance.is_due(base):
                if monotonic() < self._resume_at or threads.is_exiting():
                    self._answer_exactly_if_due()
                    return
                self._maintainer = threads.background(lambda: self._maintain(base))
                self._maintainer.start()
            self._is_unattended = False

    def wait_for_maintenance(self) -> None:
        """Return once no maintenance is due or under way, or it has failed again."""
        self._resume_at = 0.0
        self.maintain_if_due()
        while self._join_maintainer():
            pass

    def settled(self) -> Snapshot:
        """Return the snapshot, once any maintenance under way covers the changes so far."""
        if self._join_maintainer():
            self._join_maintainer()  # the next round, for the changes during that one
        return self.engine.snapshot

    def abandon_maintenance(self) -> None:
        """Have any maintenance under way stop at its next step."""
        self._maintainer = None

    def _join_maintainer(self) -> bool:
        with self.lock:
            maintainer = self._maintainer
        if maintainer is not None:
            maintainer.join()
        return maintainer is not None

    def _answer_exactly_if_due(self) -> None:
        self._is_unattended = maintenance.is_due(self.engine.snapshot)
        if self._is_unattended:
            snapshot = maintenance.uncalibrated(self.engine.snapshot)
            if snapshot is not self.engine.snapshot:
                log.info("The calibration is stale, so searches are exact until it is renewed.")
                self.engine = QueryEngine(snapshot, self.engine)

    def _maintain(self, base: Snapshot) -> None:
        recorder = self.recorder
        spilling = allocation.spilling_beside(recorder.path) if recorder else nullcontext()
        try:
            with spilling:
                self._merge(base)
        except Exception as error:
            has_failed = not isinstance(error, _AbandonedError)
            with self.lock:
                if self._maintainer is threading.current_thread():
                    self._maintainer, self._resume_at = None, monotonic() + self._pause
                    self._pause = min(2 * self._pause, MAX_PAUSE)
                    self._answer_exactly_if_due()
            if has_failed:
                warnings.warn(f"The index could not take in its changes: {error}", stacklevel=1)

    def _merge(self, base: Snapshot) -> None:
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
            self.engine, self._maintainer, self._pause = engine, None, FIRST_PAUSE
            if self.recorder is not None:
                self.recorder.fold_soon()
            self.maintain_if_due()

    def _nearly_caught_up(self, merged: Snapshot, base: Snapshot) -> tuple[Snapshot, IdLookup]:
        """Do the slow part of catching up while writers go on."""
        lookup = IdLookup()
        for _ in range(MAX_CATCH_UPS):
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
        self._answer_exactly_if_due()


def _merges_at_once(before: Snapshot, after: Snapshot) -> bool:
    """It does where that takes no longer than the size of the change, or of the index, suggests."""
    rows = before.segments.indexed_rows
    is_large = after.unchecked - before.unchecked > MAX_UNCHECKED * rows
    is_prompt = is_large or rows < MIN_TO_TRAIN
    return (maintenance.is_due(after) and is_prompt) or maintenance.scale_shows_removed_rows(after)


def _coded(snapshot: Snapshot) -> Snapshot:
    segments = snapshot.segments.with_added_coded()
    return snapshot if segments is snapshot.segments else replace(snapshot, segments=segments)


def _after_fork() -> None:
    for state in _all_states:
        state.after_fork()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
