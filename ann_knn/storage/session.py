"""An index file that is open for writing: changes go to a journal, which is folded into it."""

import os
import threading
import warnings
from contextlib import suppress
from math import inf
from pathlib import Path
from time import monotonic

from ann_knn.collection import changes, maintenance
from ann_knn.collection.changes import Add, Change
from ann_knn.collection.snapshot import Snapshot
from ann_knn.collection.state import State
from ann_knn.errors import FileError, InputError
from ann_knn.storage import container, files, journal, manifest
from ann_knn.support import allocation, atomic_files, threads
from ann_knn.support.types import PathLike

ERASE_SECONDS = 60  # after a removal or an update, by when a fold starts
MOST_ENTRIES = 20_000  # so that replaying them takes a few seconds at most
LARGEST_ENTRY = 100_000_000  # bytes of rows; more are written straight to the file
POLL_SECONDS = 0.2


class Session:
    """Holds the file's lock, and records every change to `state`, until it is closed."""

    def __init__(self, path: PathLike) -> None:
        self.path = Path(os.path.realpath(path))
        container.digest(path)  # which refuses what is no index, before any lock file is made
        self._lock = atomic_files.acquire(path)
        try:
            snapshot, digest = self._recovered()
            with allocation.spilling_beside(self.path):
                self.state = State(maintenance.with_room(snapshot))
            if snapshot.columns.ids is not None:
                self.state.engine.id_lookup.prepare(snapshot.columns.ids)
            self._journal = journal.Journal(path, digest, snapshot.changes)
        except BaseException:
            self._lock.release()
            raise
        self._process, self._file = os.getpid(), atomic_files.stamp(self.path)
        self._digest = digest
        self._folded = snapshot.changes  # the number of the last change that the file holds
        self._entries, self._deadline = 0, inf  # until the next fold
        self._folding, self._closed = threading.Lock(), threading.Event()
        self.state.recorder = self
        self._folder = threads.background(self._fold_when_due)
        self._folder.start()
        self.state.maintain_if_due()

    def _recovered(self) -> tuple[Snapshot, str]:
        """The snapshot and its file's digest, once what a killed writer left is folded in."""
        entries, contents = journal.read(self.path), manifest.read(self.path, mmap=False)
        if "shards" in contents.manifest:
            raise InputError(
                "This index is sharded, so it cannot be changed. Open it only to read."
            )
        snapshot = files.replayed(self.path, contents, entries, mmap=False)
        changes.changeable_rows(snapshot)
        if snapshot.changes > contents.manifest["changes"]:
            snapshot = maintenance.purge_tombstones(snapshot)
            container.write(self.path, manifest.encode(snapshot))
        journal.discard(self.path)
        return snapshot, container.digest(self.path)

    def holds(self, path: PathLike) -> bool:
        """Say whether this is the file that is open here."""
        return self._is_open and Path(os.path.realpath(path)) == self.path

    @property
    def _is_open(self) -> bool:
        return not self._closed.is_set() and self._process == os.getpid()

    def record(self, change: Change | None, before: Snapshot, after: Snapshot) -> None:
        """Put a change in the journal, or else the whole index in the file."""
        self._check_usable(before)
        if change is None or (isinstance(change, Add) and change.vectors.nbytes > LARGEST_ENTRY):
            with self._folding:
                self._write(after)
            return
        self._journal.append(change, before.changes, after.changes)
        self._entries += 1
        only_adds = (
            isinstance(change, Add) and after.changes - before.changes == change.columns.rows
        )
        if not only_adds:
            self._deadline = min(self._deadline, monotonic() + ERASE_SECONDS)

    def _check_usable(self, snapshot: Snapshot) -> None:
        if not self._is_open:
            raise InputError(f"{self.path} is closed, or open in another process. Open it again.")
        if self._folded > snapshot.changes or self._looks_replaced():
            raise FileError(
                f"{self.path} no longer matches this index, as when it is replaced while it is "
                "open. Save the index under another name, or close it and open the file again."
            )

    def _looks_replaced(self) -> bool:
        if not self._folding.acquire(blocking=False):  # a fold looks for itself
            return False
        try:
            return self._is_replaced()
        finally:
            self._folding.release()

    def _is_replaced(self) -> bool:
        """A file that was only touched, or copied over by itself, is still the same."""
        if (identity := atomic_files.stamp(self.path)) == self._file:
            return False
        with suppress(FileError):
            if container.digest(self.path) == self._digest:
                self._file = identity
        return identity != self._file

    def fold(self) -> None:
        """Write the journal's changes into the file. More changes may be made meanwhile."""
        with self.state.lock:  # so that no change lies between being recorded and being applied
            self._folding.acquire()
            snapshot, entries, deadline = self.state.engine.snapshot, self._entries, self._deadline
            self._entries, self._deadline = 0, inf
        try:
            if snapshot.changes > self._folded:
                self._write(snapshot)
        except BaseException:
            self._entries += entries
            self._deadline = min(self._deadline, deadline)
            raise
        finally:
            self._folding.release()

    def _write(self, snapshot: Snapshot) -> None:
        with allocation.spilling_beside(self.path):
            contents = files.contents_of(maintenance.purge_tombstones(snapshot, only_to_save=True))
        contents.manifest["journal"] = self._journal.name
        if self._is_replaced():
            raise FileError(f"{self.path} was replaced while it was open, so it was left as it is.")
        container.write(self.path, contents)
        self._file, self._folded = atomic_files.stamp(self.path), snapshot.changes
        self._digest = container.digest(self.path)
        self._journal.drop_through(snapshot.changes)

    def _fold_when_due(self) -> None:
        resume = 0.0  # after a failure
        while not self._closed.wait(POLL_SECONDS) and not threads.is_exiting():
            is_due = self._entries >= MOST_ENTRIES or monotonic() >= self._deadline
            if not is_due or monotonic() < resume:
                continue
            try:
                self.fold()
            except Exception as error:
                warnings.warn(f"The changes stay in the journal for now: {error}", stacklevel=1)
                resume = monotonic() + ERASE_SECONDS

    def close(self) -> None:
        """Fold the journal in and delete it. If that fails, it stays and still applies."""
        if not self._is_open:
            return
        with self.state.lock:
            self._closed.set()
        try:
            self._folder.join()
            self.state.wait_for_maintenance()
            self.fold()
            self._journal.close()
            journal.discard(self.path)
        finally:
            self._journal.close()
            atomic_files.release_and_remove(self._lock)
