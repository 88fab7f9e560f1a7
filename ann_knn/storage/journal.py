"""The changes that an index file does not hold yet, in an SQLite database beside it.

Each entry is one synced transaction, numbered by the index's count of changes, so a load applies
just those that its file lacks. Entries hold JSON and plain arrays. Dropped ones are overwritten.
"""

import json
import logging
import os
import re
import shutil
import sqlite3
import stat
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from time import sleep
from typing import NamedTuple

import numpy as np

from ann_knn.collection.changes import Add, Change, Remove, Update
from ann_knn.data.columns import Columns
from ann_knn.errors import FileError
from ann_knn.storage import codecs
from ann_knn.storage.upgrade import upgraded_columns
from ann_knn.support import atomic_files, threads
from ann_knn.support.types import Json, PathLike

WAIT_SECONDS = 60  # for SQLite's lock, which a reader or a writer holds only briefly
# Entries are dropped a few at a time, with a pause in which a waiting change gets the lock.
DROPPED_AT_ONCE, PAUSE_SECONDS = 100, 0.01
# To undo the commit that a killed writer began. A reader without it undoes that in a copy.
NEEDS_WRITE_ACCESS = ("SQLITE_READONLY", "SQLITE_CANTOPEN")
ROW_OVERHEAD = 1000  # bytes that SQLite adds to an entry, at most
NAMES = {Add: "add", Remove: "remove", Update: "update"}
SETTINGS = ("auto_vacuum=FULL", "journal_mode=TRUNCATE", "synchronous=FULL", "secure_delete=ON")
SCHEMA = """
BEGIN;
CREATE TABLE origin (name TEXT, digest TEXT, start INTEGER);
CREATE TABLE entries (number INTEGER PRIMARY KEY, header TEXT, arrays BLOB);
"""

log = logging.getLogger("ann_knn")


class Entry(NamedTuple):
    """One change. Its number is the index's count of changed rows once it is applied."""

    number: int
    header: str
    arrays: bytes

    @property
    def size(self) -> int:
        """Its bytes."""
        return len(self.header) + len(self.arrays)


class Entries(NamedTuple):
    """What a journal holds.

    It belongs to the file that bears its `name` and has reached its `serial` number. It lacks the
    changes up to number `start`, which that file must hold itself. A journal of format 3 may know
    its file only by a `digest`.
    """

    name: str = ""
    digest: str = ""
    start: int = 0
    serial: int = 0
    entries: Sequence[Entry] = ()

    def after(self, manifest: Json) -> list[Entry]:
        """Return the entries that apply to a file: none, if it is not the journal's own."""
        is_own = manifest["digest"] == self.digest or manifest.get("journal") == self.name
        if not is_own:
            return []
        if manifest["serial"] < self.serial or manifest["changes"] < self.start:
            log.warning(
                "The index file is older than its journal, as a restored backup is, so the "
                "journal's changes do not apply. To copy an open index, load it and save it."
            )
            return []
        return [entry for entry in self.entries if entry.number > manifest["changes"]]


def read(path: PathLike) -> Entries:
    """Read the journal of an index file. Do so before reading the file, which can only be newer."""
    file = atomic_files.journal_of(path)
    if not os.path.exists(file):
        return Entries()
    try:
        try:
            return _entries_in(file)
        except sqlite3.OperationalError as error:
            if not error.sqlite_errorname.startswith(NEEDS_WRITE_ACCESS):
                raise
        with TemporaryDirectory() as folder:
            for name in (f"{file}-journal", file):
                shutil.copyfile(name, Path(folder, Path(name).name))
            return _entries_in(Path(folder, file.name))
    except (sqlite3.Error, OSError) as error:
        if not os.path.exists(file):  # its writer has just closed it
            return Entries()
        is_damaged = type(error) is sqlite3.DatabaseError
        remedy = (
            "It is damaged. Moving it away gives the index without those changes."
            if is_damaged
            else "Check its permissions, and try again."
        )
        raise FileError(
            f"Cannot read {file} ({error}), which holds the latest changes. {remedy}"
        ) from None


def _entries_in(file: Path) -> Entries:
    # SQLite takes no host in an address, so a Windows share is a path that starts with two slashes.
    address = re.sub("^file://(?!/)", "file:////", file.as_uri())
    with (
        threads.ForkSafeLock(),
        closing(sqlite3.connect(f"{address}?mode=rw", WAIT_SECONDS, uri=True)) as database,
    ):
        database.execute("BEGIN")
        if not database.execute("SELECT name FROM sqlite_master").fetchall():  # just begun
            return Entries()
        name, digest, start = database.execute("SELECT * FROM origin").fetchone()
        (serial,) = database.execute("PRAGMA user_version").fetchone()
        rows = database.execute("SELECT * FROM entries WHERE number > ? ORDER BY number", [start])
        return Entries(name, digest, start, serial, [Entry(*row) for row in rows])


def discard(path: PathLike) -> None:
    """Delete the journal of an index file, and SQLite's own file beside that."""
    file = atomic_files.journal_of(path)
    for name in (f"{file}-journal", file):
        if os.path.exists(name):
            os.unlink(name)
    atomic_files.sync_folder(file.parent)


class Journal:
    """A new journal, for the one who holds the file's lock."""

    def __init__(self, path: PathLike, name: str, start: int) -> None:
        self.size = 0  # the bytes of its entries
        self._sizes: deque[tuple[int, int]] = deque()  # each entry's number and bytes
        self._path, self._lock = path, threads.ForkSafeLock()
        file = atomic_files.journal_of(path)
        with self._lock, self._errors_reported():
            file.touch(mode=0o600)
            atomic_files.copy_access(Path(os.path.realpath(path)), file)
            file.chmod(file.stat().st_mode | stat.S_IWUSR)
            self._database = sqlite3.connect(file, WAIT_SECONDS, check_same_thread=False)
            for setting in SETTINGS:
                self._database.execute(f"PRAGMA {setting}")
            with self._database as database:
                database.executescript(SCHEMA)
                database.execute("INSERT INTO origin VALUES (?, ?, ?)", [name, "", start])
            atomic_files.sync_folder(file.parent)

    @property
    def count(self) -> int:
        """How many entries it has."""
        return len(self._sizes)

    def entry(self, change: Change, number: int, room: float) -> Entry | None:
        """Return a change as an entry, unless that would exceed `room` bytes or SQLite's limit."""
        room = min(room, self._database.getlimit(sqlite3.SQLITE_LIMIT_LENGTH) - ROW_OVERHEAD)
        if isinstance(change, Add) and change.vectors.nbytes > room:
            return None
        entry = encode(change, number)
        return entry if entry.size <= room else None

    def append(self, entry: Entry, after: int, serial: int) -> None:
        """Store an entry that follows number `after`. It is on the disk when this returns."""
        with self._lock, self._errors_reported():
            with self._database as database:
                # An interrupt may have come between storing an entry and applying it.
                database.execute("DELETE FROM entries WHERE number > ?", [after])
                database.execute("INSERT INTO entries VALUES (?, ?, ?)", entry)
                database.execute(f"PRAGMA user_version={serial}")
            self._sizes.append((entry.number, entry.size))
            self.size += entry.size

    def drop_through(self, number: int) -> None:
        """Overwrite the entries that the file now holds."""
        oldest = "SELECT number FROM entries WHERE number <= ? ORDER BY number LIMIT ?"
        with self._lock:
            while self._sizes and self._sizes[0][0] <= number:
                self.size -= self._sizes.popleft()[1]
        while True:
            with self._lock, self._errors_reported(), self._database as database:
                database.execute("UPDATE origin SET start = ?", [number])
                deletion = f"DELETE FROM entries WHERE number IN ({oldest})"
                if database.execute(deletion, [number, DROPPED_AT_ONCE]).rowcount < DROPPED_AT_ONCE:
                    return
            sleep(PAUSE_SECONDS)

    def close(self) -> None:
        """Close the database, which stays on the disk."""
        with self._lock:
            self._database.close()

    @contextmanager
    def _errors_reported(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError) as error:
            raise FileError(
                f"Cannot write the journal of {self._path} ({error}). Earlier changes are safe. "
                "Check the folder's permissions and the free space."
            ) from None


def encode(change: Change, number: int) -> Entry:
    """Return a change as JSON and the bytes of plain arrays."""
    if isinstance(change, Remove):
        columns, own = Columns(len(change.ids), change.ids), {}
    elif isinstance(change, Add):
        columns, own = change.columns, codecs.encode_rows("vectors", change.vectors)
    else:
        columns = change.columns
        own = {f"given{place}": change.given[name] for place, name in enumerate(columns.metadata)}
    facts, arrays = codecs.encode_columns(columns)
    arrays |= own
    removed = change.removed if isinstance(change, Add) else None
    header = {
        "change": NAMES[type(change)],
        "replace": isinstance(change, Add) and bool(change.replace),
        "features": change.features if isinstance(change, Add) else None,
        "removed": removed.tolist() if removed is not None else None,
        "columns": facts,
        "arrays": [(name, array.dtype.str, array.shape) for name, array in arrays.items()],
    }
    return Entry(number, json.dumps(header), b"".join(array.tobytes() for array in arrays.values()))


def decode(entry: Entry) -> Change:
    """Read what `encode` returned."""
    header, arrays, offset = json.loads(entry.header), {}, 0
    for name, dtype, shape in header["arrays"]:
        values = np.frombuffer(entry.arrays, dtype, int(np.prod(shape)), offset)
        arrays[name] = values.reshape(shape).copy()
        offset += values.nbytes
    columns = codecs.decode_columns(upgraded_columns(header["columns"]), arrays)
    if header["change"] == "add":
        vectors = codecs.decode_rows("vectors", arrays)
        removed = np.array(header.get("removed") or [], object)
        return Add(vectors, columns, header["replace"], header.get("features"), removed)
    if header["change"] == "remove":
        return Remove(columns.stored_ids())
    given = {name: arrays[f"given{place}"] for place, name in enumerate(columns.metadata)}
    return Update(columns, given)
