"""What surrounds every command: the error handler, the thread limit and progress bars."""

import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext
from operator import length_hint
from typing import Any

import typer

from ann_knn import progress
from ann_knn.cli.output import held_notes, say
from ann_knn.errors import AnnKnnError

REFUSED = 2


@contextmanager
def running(threads: int | None = None) -> Iterator[None]:
    try:
        if threads is not None:
            from ann_knn.threads import limit

            limit(threads)
            # Libraries that load later read these.
            os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = str(threads)
        with progress.watched_by(_Bars()) if sys.stderr.isatty() else nullcontext():
            yield
        sys.stdout.flush()
        for message in held_notes:
            say(message)
    except AnnKnnError as error:
        say(f"Error: {error}")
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

    def __call__(self, items: Iterable[Any], doing: str) -> Iterator[Any]:
        display, count = self.display, length_hint(items)
        if not display.tasks:
            display.start()
        task = display.add_task(doing, total=count if count > 1 else None)
        try:
            for item in items:
                yield item
                display.advance(task)
        finally:
            display.remove_task(task)
            if not display.tasks:
                display.stop()
