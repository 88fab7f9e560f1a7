"""The server as a process: its socket, its index, and its signals."""

import os
import signal
import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from time import monotonic

import uvicorn

from ann_knn.errors import InputError
from ann_knn.index import Index
from ann_knn.server.app import Service, create_app
from ann_knn.server.guard import is_loopback, log
from ann_knn.support import atomic_files

TOKEN_VARIABLE = "ANN_KNN_TOKEN"
POLL_SECONDS = 0.25
REST = 4  # times as long as a load took, so that a busy writer cannot keep a reader loading
RETRY_SECONDS = 5  # before a file that could not be loaded is tried again
SHUTDOWN_SECONDS = 60  # that open requests get to finish


def serve(path: Path, host: str, port: int, writable: bool, say: Callable[[str], None]) -> None:
    """Answer requests until SIGTERM or Ctrl-C. `say` gets the lines for the user."""
    token = os.environ.get(TOKEN_VARIABLE, "").strip() or None
    if token is None and not is_loopback(host):
        raise InputError(
            f"Other machines could reach {host or 'every address'}, so it needs a token. "
            f"Set {TOKEN_VARIABLE} to a long secret, or leave out --host."
        )
    opening = _opened(path) if writable else _watched(path, say)
    with _bound(host, port) as listener, opening as service:
        app = create_app(service, token, is_loopback(host))
        config = uvicorn.Config(
            app,
            lifespan="off",
            ws="none",
            access_log=False,  # an address may hold anything
            log_level="warning",
            server_header=False,
            timeout_graceful_shutdown=SHUTDOWN_SECONDS,
        )
        server = uvicorn.Server(config)
        # Uvicorn raises a signal again once it has stopped, which must not cut the last save short.
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, server.handle_exit)
        listener.listen(config.backlog)
        name = f"[{host}]" if ":" in host else host
        address = f"http://{name}:{listener.getsockname()[1]}"
        access = "writable" if writable else "read-only"
        say(f"Serving {path}, {access}, at {address}. {address}/docs describes the routes.")
        server.run([listener])


@contextmanager
def _bound(host: str, port: int) -> Iterator[socket.socket]:
    with ExitStack() as stack:
        try:
            found = socket.getaddrinfo(
                host or None, port, type=socket.SOCK_STREAM, flags=socket.AI_PASSIVE
            )
            family, type_, protocol, _, address = min(found)  # IPv4, where a name has both
            # asyncio turns off Nagle's delay only on a socket that names its protocol.
            listener = stack.enter_context(socket.socket(family, type_, protocol))
            if os.name == "posix":
                listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            listener.bind(address)
        except (OSError, UnicodeError) as error:
            cause = getattr(error, "strerror", None) or error
            raise InputError(
                f"Cannot listen on {host}, port {port} ({cause}). Give another --port or --host."
            ) from None
        yield listener


@contextmanager
def _opened(path: Path) -> Iterator[Service]:
    with Index.open(path) as index:
        yield Service(_warmed_up(index), is_writable=True)


@contextmanager
def _watched(path: Path, say: Callable[[str], None]) -> Iterator[Service]:
    """A copy of the index, which follows the file and its journal."""
    seen = _stamp(path)
    service, stopped = Service(_warmed_up(Index.load(path)), is_writable=False), threading.Event()

    def watch(seen: object) -> None:
        pause, failed, retry_at = POLL_SECONDS, None, 0.0
        while not stopped.wait(pause):
            start, stamp = monotonic(), _stamp(path)
            if stamp != seen and (stamp != failed or start >= retry_at):
                try:
                    service.index = _warmed_up(Index.load(path), service.index)
                    seen = stamp
                    say(f"Loaded {path} again, with {len(service.index):,} rows.")
                except Exception as error:  # a model can fail in ways of its own
                    if stamp != failed:
                        log.warning("Still serving the index as it was: %s", error)
                    failed, retry_at = stamp, monotonic() + RETRY_SECONDS
            pause = max(POLL_SECONDS, REST * (monotonic() - start))

    watcher = threading.Thread(target=watch, args=(seen,))
    watcher.start()
    try:
        yield service
    finally:
        stopped.set()
        watcher.join()


def _stamp(path: Path) -> list[tuple[int, int, int] | None]:
    return [atomic_files.stamp(file) for file in (path, atomic_files.journal_of(path))]


def _warmed_up(index: Index, previous: Index | None = None) -> Index:
    """Load any text model now, so that a missing one stops the start and not a request."""
    if previous is not None:
        index.reuse_model(previous)
    if index.schema.text_model is not None:
        index.embed("ready")
    return index
