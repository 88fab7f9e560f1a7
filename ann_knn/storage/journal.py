"""The changes that an index file does not hold yet, in an SQLite database beside it."""

import json
import os
import secrets
import sqlite3
import stat
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from threading import Lock
from time import sleep
from typing import NamedTuple

import numpy as np

from ann_knn.collection.changes import Add, Change, Remove, Update
from ann_knn.data.columns import Columns
from ann_knn.errors import FileError
from ann_knn.storage import codecs
from ann_knn.support import atomic_files
from ann_knn.support.types import Json, PathLike

WAIT_SECONDS = 60  # for SQLite's lock, which a reader or a writer holds only briefly
# Entries are dropped a few at a time, with a pause in which a waiting change gets the lock.
DROPPED_AT_ONCE, PAUSE_SECONDS = 100, 0.01
NAMES = {Add: "add", Remove: "remove", Update: "update"}
SCHEMA = """
BEGIN;
CREATE TABLE origin (name TEXT, digest TEXT, start INTEGER);
CREATE TABLE entries (number INTEGER PRIMARY KEY, header TEXT, arrays BLOB);
"""


class Entry(NamedTuple):
    """One change. Its number is the index's count of changed rows once it is applied."""

    number: int
    header: str
    arrays: bytes


class Entries(NamedTuple):
    """What a journal holds.

    It belongs to the file that has its `digest`, and to later ones that bear its `name`. It lacks
    the changes up to number `start`, which such a file must hold itself.
    """

    name: str = ""
    digest: str = ""
    start: int = 0
    entries: Sequence[Entry] = ()

    def after(self, manifest: Json) -> list[Entry]:
        """Return the entries that apply to a file: none, if it is not the journal's own."""
        is_own = manifest["digest"] == self.digest or manifest.get("journal") == self.name
        if not is_own or manifest["changes"] < self.start:
            return []
        return [entry for entry in self.entries if entry.number > manifest["changes"]]


def read(path: PathLike) -> Entries:
    """Read the journal of an index file. Do so before reading the file, which can only be newer."""
    file = atomic_files.journal_of(path)
    if not os.path.exists(file):
        return Entries()
    try:
        with closing(
            sqlite3.connect(f"{file.as_uri()}?mode=rw", WAIT_SECONDS, uri=True)
        ) as database:
            database.execute("BEGIN")
            if not database.execute("SELECT name FROM sqlite_master").fetchall():  # just begun
                return Entries()
            name, digest, start = database.execute("SELECT * FROM origin").fetchone()
            rows = database.execute(
                "SELECT * FROM entries WHERE number > ? ORDER BY number", [start]
            )
            return Entries(name, digest, start, [Entry(*row) for row in rows])
    except sqlite3.Error as error:
        if not os.path.exists(file):  # its writer has just closed it
            return Entries()
        raise FileError(
            f"Cannot read {file} ({error}), which holds the latest changes. Check its "
            "permissions. Deleting it gives the index without those changes."
        ) from None


def discard(path: PathLike) -> None:
    """Delete the journal of an index file, and SQLite's own file beside that."""
    file = atomic_files.journal_of(path)
    for name in (f"{file}-journal", file):
        if os.path.exists(name):
            os.unlink(name)
    atomic_files.sync_folder(file.parent)


class Journal:
    """A new journal, for the one who holds the file's lock."""

    def __init__(self, path: PathLike, digest: str, start: int) -> None:
        self.name = secrets.token_hex(16)
        self._path, self._lock = path, Lock()
        file = atomic_files.journal_of(path)
        with self._errors_reported():
            file.touch(mode=0o600)
            atomic_files.copy_access(Path(os.path.realpath(path)), file)
            file.chmod(file.stat().st_mode | stat.S_IWUSR)
            self._database = sqlite3.connect(file, WAIT_SECONDS, check_same_thread=False)
            for setting in ("journal_mode=TRUNCATE", "synchronous=FULL", "secure_delete=ON"):
                self._database.execute(f"PRAGMA {setting}")
            with self._database as database:
                database.executescript(SCHEMA)
                database.execute("INSERT INTO origin VALUES (?, ?, ?)", [self.name, digest, start])
            atomic_files.sync_folder(file.parent)

    def append(self, change: Change, after: int, number: int) -> None:
        """Store a change that follows number `after`. It is on the disk when this returns."""
        entry = encode(change, number)
        with self._lock, self._errors_reported(), self._database as database:
            # An interrupt may have come between storing an entry and applying it.
            database.execute("DELETE FROM entries WHERE number > ?", [after])
            database.execute("INSERT INTO entries VALUES (?, ?, ?)", entry)

    def drop_through(self, number: int) -> None:
        """Overwrite the entries that the file now holds."""
        oldest = "SELECT number FROM entries WHERE number <= ? ORDER BY number LIMIT ?"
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
    header = {
        "change": NAMES[type(change)],
        "replace": isinstance(change, Add) and bool(change.replace),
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
    columns = codecs.decode_columns(header["columns"], arrays)
    if header["change"] == "add":
        return Add(codecs.decode_rows("vectors", arrays), columns, header["replace"])
    if header["change"] == "remove":
        return Remove(columns.stored_ids())
    given = {name: arrays[f"given{place}"] for place, name in enumerate(columns.metadata)}
    return Update(columns, given)
