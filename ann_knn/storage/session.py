"""An index file that is open for writing: changes go to a journal, which is folded into it.

A journal belongs to one history of one file. Opening writes the file anew, under the journal's
random name. Before each change, a serial number at the end of the file is raised, and the journal
then records that number. So any copy of the file that is put back has another name or a lower
number than the journal, and the journal does not apply to it.
"""

import atexit
import logging
import os
import secrets
import threading
import warnings
from math import inf
from pathlib import Path
from time import monotonic

from ann_knn.collection import changes, maintenance
from ann_knn.collection.changes import Add, Change
from ann_knn.collection.snapshot import Snapshot
from ann_knn.collection.state import State
from ann_knn.errors import FileError, InputError
from ann_knn.storage import container, files, journal, manifest
from ann_knn.storage.container import Mark
from ann_knn.support import allocation, atomic_files, threads
from ann_knn.support.types import PathLike

ERASE_SECONDS = 60  # after a removal or an update, by when a fold starts
MAX_ENTRIES = 20_000  # so that replaying them takes a few seconds at most
# A fold starts once the entries take this many bytes, or this share of the file if that is more.
FOLDED_BYTES, FOLDED_SHARE = 16 * 2**20, 1 / 4
MAX_EXCESS = 2  # times those bytes, beyond which a change is written straight to the file
POLL_SECONDS = 0.2

log = logging.getLogger("ann_knn")


class Session:
    """Holds the file's lock, and records every change to `state`, until it is closed."""

    def __init__(self, path: PathLike) -> None:
        self.path = Path(os.path.realpath(path))
        container.digest(path)  # which refuses what is no index, before any lock file is made
        self._mark, self._marking = Mark(secrets.token_hex(16), 0), threading.Lock()
        self._lock = atomic_files.acquire(path, keeps_open=True)
        try:
            with allocation.spilling_beside(self.path):
                snapshot = self._recovered()
                self._replace_file(snapshot)
                self.state = State(maintenance.with_room(snapshot))
            if snapshot.columns.ids is not None:
                self.state.engine.id_lookup.prepare(snapshot.columns.ids)
            journal.discard(self.path)
            self._journal = journal.Journal(path, self._mark.journal, snapshot.changes)
        except BaseException:
            atomic_files.release(self._lock)
            raise
        self._process = os.getpid()
        self._is_renewed = False  # by maintenance, since the last fold
        self._deadline = inf  # of the next fold
        self._folding, self._closed = threading.Lock(), threading.Event()
        self.state.recorder = self
        self._folder = threads.background(self._fold_when_due)
        self._folder.start()
        atexit.register(self.close)
        self.state.maintain_if_due()

    def _recovered(self) -> Snapshot:
        """With what a killed writer left in its journal."""
        entries, contents = journal.read(self.path), manifest.read(self.path, mmap=False)
        if "shards" in contents.manifest:
            raise InputError(
                "This index is sharded, so it cannot be changed. Open it only to read."
            )
        snapshot = files.replayed(self.path, contents, entries, mmap=False)
        changes.changeable_rows(snapshot)
        return maintenance.purge_tombstones(snapshot)

    def holds(self, path: PathLike) -> bool:
        """Say whether this is the file that is open here."""
        return self._is_open and Path(os.path.realpath(path)) == self.path

    @property
    def _is_open(self) -> bool:
        return not self._closed.is_set() and self._process == os.getpid()

    def record(self, change: Change | None, before: Snapshot, after: Snapshot) -> None:
        """Put a change in the journal, or else the whole index in the file."""
        if not self._is_open:
            raise InputError(f"{self.path} is closed, or open in another process. Open it again.")
        if self._folded > before.changes:  # an interrupt came between saving a change and using it
            raise self._replaced()
        room = MAX_EXCESS * self._folded_bytes - self._journal.size
        entry = None if change is None else self._journal.entry(change, after.changes, room)
        if entry is None:
            with self._folding:
                self._write(after)
            return
        self._journal.append(entry, before.changes, self._advance_mark())
        only_adds = (
            isinstance(change, Add) and after.changes - before.changes == change.columns.rows
        )
        if not only_adds:
            self._deadline = min(self._deadline, monotonic() + ERASE_SECONDS)

    def _advance_mark(self) -> int:
        """Raise the file's serial number, unless the file is no longer this history's latest."""
        with self._marking:
            following = self._mark._replace(serial=self._mark.serial + 1)
            if not container.advance_mark(self.path, self._mark, following):
                raise self._replaced()
            self._mark = following
            return following.serial

    def _replaced(self) -> FileError:
        return FileError(
            f"{self.path} no longer matches this index, as when it is replaced while it is open, "
            "so it was left as it is. Save the index under another name, or open the file again."
        )

    def fold_soon(self) -> None:
        """Have the next fold start now, though no row may have changed."""
        self._is_renewed, self._deadline = True, 0

    def fold(self) -> None:
        """Write the journal's changes into the file. More changes may be made meanwhile."""
        with self.state.lock:  # so that no change lies between being recorded and being applied
            self._folding.acquire()
            snapshot, is_renewed = self.state.engine.snapshot, self._is_renewed
            deadline, self._deadline, self._is_renewed = self._deadline, inf, False
        try:
            if snapshot.changes > self._folded or is_renewed:
                self._write(snapshot)
        except BaseException:
            self._deadline = min(self._deadline, deadline)
            raise
        finally:
            self._folding.release()

    def _write(self, snapshot: Snapshot) -> None:
        with allocation.spilling_beside(self.path):
            purged = maintenance.purge_tombstones(snapshot, only_to_save=True)
            self._advance_mark()
            self._replace_file(purged)
        self._journal.drop_through(snapshot.changes)
        log.info("Folded the journal into %s.", self.path)

    def _replace_file(self, snapshot: Snapshot) -> None:
        contents = files.contents_of(snapshot)
        contents.manifest["journal"] = self._mark.journal
        container.write(self.path, contents)
        self._folded = snapshot.changes  # the number of the last change that the file holds
        self._folded_bytes = max(FOLDED_BYTES, FOLDED_SHARE * self.path.stat().st_size)
        self._advance_mark()

    def _fold_when_due(self) -> None:
        resume = 0.0  # after a failure
        while not self._closed.wait(POLL_SECONDS):
            is_exiting = threads.is_exiting()  # a worker process ends without calling `close`
            is_full = self._journal.count >= MAX_ENTRIES or self._journal.size >= self._folded_bytes
            is_due = (is_full or monotonic() >= self._deadline) and monotonic() >= resume
            try:
                if is_due or is_exiting:
                    self.fold()
            except Exception as error:
                warnings.warn(f"The changes stay in the journal for now: {error}", stacklevel=1)
                resume = monotonic() + ERASE_SECONDS
            if is_exiting:
                return

    def close(self) -> None:
        """Fold the journal in and delete it. If that fails, it stays and still applies."""
        if not self._is_open:
            return
        with self.state.lock:
            self._closed.set()
        atexit.unregister(self.close)
        try:
            self._folder.join()
            self.state.wait_for_maintenance()
            self.fold()
            self._journal.close()
            journal.discard(self.path)
        finally:
            self._journal.close()
            atomic_files.release(self._lock)
