"""Replacing a file atomically, and taking turns to change one."""

import errno
import hashlib
import os
import secrets
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import IO, Any

from ann_knn.errors import FileError
from ann_knn.support.types import PathLike

if sys.platform != "win32":
    import fcntl


TEMPORARY_NAME = ".ann-knn-{}.tmp"
LONGEST_LOCK_NAME = 200  # bytes, which leaves room within the usual limit of 255
JOURNAL_SUFFIX = ".ann-knn-journal"
PATIENCE_SECONDS = 1  # between looks at who holds a lock
EVERYONE = 0o666  # a lock file is empty, and another user must be able to wait for it
WITHOUT_LOCKS = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP)

_held_locks: ContextVar[frozenset[Path]] = ContextVar("held_locks", default=frozenset())


@contextmanager
def replacing(path: PathLike) -> Iterator[IO[bytes]]:
    """Open a file that takes the place of `path` once it is whole and on disk, or not at all."""
    target = Path(os.path.realpath(path))
    try:
        if Path(path).exists() and not Path(path).is_file():
            with open(path, "wb") as stream:  # a pipe or a device is not ours to replace
                yield stream
            return
        target.parent.mkdir(parents=True, exist_ok=True)
        remove_abandoned(target.parent)
        with _temporary_file(target.parent) as (temporary, descriptor):
            if target.exists():
                copy_access(target, temporary)
            with open(descriptor, "wb") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            os.replace(temporary, target)
        sync_folder(target.parent)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise FileError(
            f"Cannot write {path}: {error.strerror or error}. Nothing was replaced. "
            "Check the path, its permissions and the free space."
        ) from None


def remove_abandoned(folder: Path) -> None:
    """Remove the temporary files of writers that were killed."""
    for path in folder.glob(TEMPORARY_NAME.format("*")):
        with suppress(OSError):
            if sys.platform == "win32":  # it refuses to delete a file that is open
                path.unlink()
                continue
            descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOFOLLOW)
            try:
                fcntl.flock(descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB)  # fails if it is in use
                path.unlink()
            finally:
                os.close(descriptor)


@contextmanager
def _temporary_file(folder: Path) -> Iterator[tuple[Path, int]]:
    """A new file and a descriptor to close. It is locked meanwhile, to show that it is in use."""
    flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL | getattr(os, "O_BINARY", 0)
    while True:
        path = folder / TEMPORARY_NAME.format(secrets.token_hex(8))
        descriptor = os.open(path, flags, 0o666)
        try:
            with _marked_in_use(descriptor):
                if path.exists():  # or another writer took it for abandoned before it was locked
                    yield path, descriptor
                    return
            os.close(descriptor)
        finally:
            path.unlink(missing_ok=True)


@contextmanager
def _marked_in_use(descriptor: int) -> Iterator[None]:
    if sys.platform == "win32":
        yield
        return
    holder = os.dup(descriptor)  # so that the lock lasts until the file has its final name
    try:
        with suppress(OSError):  # where there are no locks, nothing is removed either
            fcntl.flock(holder, fcntl.LOCK_EX)
        yield
    finally:
        os.close(holder)


def copy_access(source: Path, target: Path) -> None:
    """Carry over the group, the owner where we may, and the permissions with any access list."""
    status = source.stat()
    if sys.platform != "win32":
        with suppress(OSError):
            os.chown(target, -1, status.st_gid)
        with suppress(OSError):
            os.chown(target, status.st_uid, -1)
    shutil.copystat(source, target)


def sync_folder(folder: Path) -> None:
    """Make a rename outlast a power cut, where the system can."""
    with suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def is_locked_by_caller(path: PathLike) -> bool:
    """Say whether the calling code is inside `locked` for this file."""
    return Path(os.path.realpath(path)) in _held_locks.get()


@contextmanager
def locked(path: PathLike, even_if_new: bool = False) -> Iterator[None]:
    """Wait until no other process or thread is changing this file. A process that dies lets go."""
    target = Path(os.path.realpath(path))
    nothing_to_lose = not (even_if_new or target.is_file())
    if nothing_to_lose or is_locked_by_caller(target):
        yield
        return
    lock = acquire(path)
    token = _held_locks.set(_held_locks.get() | {target})
    try:
        yield
    finally:
        _held_locks.reset(token)
        release(lock)


def stamp(path: Path) -> tuple[int, int, int] | None:
    """Return what changes when a file is written or replaced, or None if there is no file."""
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns


def acquire(path: PathLike, keeps_open: bool = False) -> Any:
    """Return the file's lock, held. Wait for its holder, unless that one `keeps_open` the file."""
    from filelock import FileLock, Timeout

    lock = FileLock(_lock_file(Path(os.path.realpath(path))), mode=EVERYONE, thread_local=False)
    while True:
        try:
            if (before := _inode(lock.lock_file)) is None:
                Path(lock.lock_file).parent.mkdir(parents=True, exist_ok=True)
                with suppress(FileExistsError, FileNotFoundError):
                    Path(lock.lock_file).touch(exist_ok=False)
                    os.chmod(lock.lock_file, EVERYONE)
                continue
            _check_can_lock(lock.lock_file)
            lock.acquire(timeout=PATIENCE_SECONDS)
            if before == _inode(lock.lock_file):
                _open_marker(lock).unlink(missing_ok=True)  # a killed writer's
                if keeps_open:
                    _open_marker(lock).touch()
                return lock
            lock.release()  # it may be of a file that its last holder removed
        except Timeout:
            if _open_marker(lock).exists():
                raise FileError(
                    f"{path} is open for writing elsewhere. Make the change there, or close it."
                ) from None
        except OSError as error:
            lock.release()
            remedy = "Check its folder's permissions"
            if error.errno in WITHOUT_LOCKS:
                remedy = "Keep it on a file system that has locks"
            raise FileError(f"Cannot lock {path}: {error.strerror}. {remedy}.") from None


def release(lock: Any) -> None:
    """Let go of a lock, and leave no file of it behind."""
    for file in (_open_marker(lock), lock.lock_file):
        with suppress(OSError):
            os.unlink(file)
    lock.release()


def _open_marker(lock: Any) -> Path:
    """It exists while the lock's holder is one that may never let go."""
    return Path(lock.lock_file).with_suffix(".open")


def _check_can_lock(path: str) -> None:
    """Without `flock`, filelock would wait for ever for the lock file to go."""
    if sys.platform != "win32":
        with suppress(FileNotFoundError), open(path, "rb") as file:
            fcntl.flock(file, fcntl.LOCK_UN)


def _inode(path: str) -> tuple[int, int] | None:
    try:
        status = os.lstat(path)
    except FileNotFoundError:
        return None
    return status.st_dev, status.st_ino


def journal_of(path: PathLike) -> Path:
    """Return where a file's journal is while it is open for writing."""
    return Path(os.path.realpath(path) + JOURNAL_SUFFIX)


def _lock_file(target: Path) -> Path:
    name = target.name
    if len(os.fsencode(name)) > LONGEST_LOCK_NAME:
        name = hashlib.sha256(os.fsencode(name)).hexdigest()
    return target.parent / f".{name}.ann-knn.lock"
