"""What surrounds every command: the error handler, the thread limit and progress bars."""

import io
import os
import signal
import sys
import threading
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from operator import length_hint
from typing import Any

import typer

from ann_knn.cli.output import as_flag, held_notes, note, say
from ann_knn.errors import AnnKnnError, ChangedTextWarning
from ann_knn.support import progress

REFUSED = 2
KILLED_BY_SIGNAL = 128  # shells add the signal's number to this


@contextmanager
def running(threads: int | None = None, interactive: bool = True) -> Iterator[None]:
    """Run a command's body. An error becomes one message and exit status 2.

    Unless `interactive`, it draws no bars and holds no notes back.
    """
    _prepare_output()
    try:
        if threads is not None:
            from ann_knn.support.threads import limit

            limit(threads)
            # Libraries that load later read these.
            os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = str(threads)
        bars = _Bars() if interactive and sys.stderr.isatty() else None
        with (
            _exiting_on_signals(),
            progress.watched_by(bars),
            _warnings_as(note if interactive else say),
        ):
            yield
        sys.stdout.flush()
        for message in held_notes:
            say(message)
    except AnnKnnError as error:
        say(f"Error: {error.message(as_flag)}")
        raise typer.Exit(REFUSED) from None
    except MemoryError:
        say("Error: Out of memory. Use fewer rows or queries at once, or a smaller k.")
        raise typer.Exit(REFUSED) from None
    except OSError as error:  # mostly from standard output, as files report their own
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or Python retries at exit
        if isinstance(error, BrokenPipeError):  # its reader, such as `head`, has seen enough
            raise typer.Exit from None
        say(f"Error: {error}. Check the output's free space and your permissions.")
        raise typer.Exit(REFUSED) from None
    finally:
        held_notes.clear()


@contextmanager
def _warnings_as(tell: Callable[[str], None]) -> Iterator[None]:
    """Give the library's own warnings as plain messages, every time."""
    with warnings.catch_warnings():
        show_other = warnings.showwarning

        def show(message: Warning | str, category: type[Warning], *place: Any, **more: Any) -> None:
            if issubclass(category, ChangedTextWarning):
                tell(str(message))
            else:
                show_other(message, category, *place, **more)

        warnings.simplefilter("always", ChangedTextWarning)
        warnings.showwarning = show
        yield


def _prepare_output() -> None:
    """A pipe gets UTF-8, as a file does, and a terminal gets what it can show."""
    if not isinstance(sys.stdout, io.TextIOWrapper):
        return
    if sys.stdout.isatty():
        sys.stdout.reconfigure(errors="backslashreplace")
    else:
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace", newline="\n")


@contextmanager
def _exiting_on_signals() -> Iterator[None]:
    """Unwind when told to stop, as for Ctrl-C, so that a half-written file is removed."""
    numbers = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]
    numbers = [number for number in numbers if signal.getsignal(number) == signal.SIG_DFL]
    if threading.current_thread() is not threading.main_thread():
        numbers = []
    for number in numbers:
        signal.signal(number, lambda number, _: sys.exit(KILLED_BY_SIGNAL + number))
    try:
        yield
    finally:
        for number in numbers:
            signal.signal(number, signal.SIG_DFL)


class _Bars:
    """A bar for each job under way. They are cleared when the outermost job ends."""

    def __init__(self) -> None:
        from rich.console import Console
        from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

        self.display = Progress(
            TextColumn("{task.description:<22}", markup=False),
            BarColumn(),
            TimeElapsedColumn(),
            console=Console(stderr=True),
            transient=True,
            redirect_stdout=False,
            refresh_per_second=4,
        )

    def __call__(self, items: Iterable[Any], title: str) -> Iterator[Any]:
        display = self.display
        count = length_hint(items)
        if not display.tasks:
            display.start()
        task = display.add_task(title, total=count if count > 1 else None)
        try:
            for item in items:
                yield item
                display.advance(task)
        finally:
            display.remove_task(task)
            if not display.tasks:
                display.stop()
