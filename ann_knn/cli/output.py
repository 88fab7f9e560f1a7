"""Writing results, such that a user's text stays text in a terminal or a spreadsheet."""

import csv
import io
import json
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TextIO

CONTROLS = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
FORMULA = re.compile(r"[\t\r]|\s*(?![-+]?\d+(\.\d+)?\Z)[-+=@].", re.DOTALL)
GUARDED = "Text that a spreadsheet would run got a leading '. --json leaves it as it is."


def plain(value: object) -> str:
    """Text with its control characters spelled out."""
    return CONTROLS.sub(lambda found: ascii(found[0])[1:-1], str(value))


held_notes: list[str] = []


def say(message: str) -> None:
    print(plain(message), file=sys.stderr)


def note(message: str) -> None:
    """A person sees a note at once. Scripts get it on success, so that a refusal stands alone."""
    (say if sys.stderr.isatty() else held_notes.append)(message)


def print_json(value: object) -> None:
    print(json.dumps(value, indent=2, default=str))


def write_rows(
    names: Sequence[str], rows: Iterable[Sequence[Any]], path: Path | None, as_json: bool
) -> None:
    with _opened(path) as file:
        if as_json:
            file.write("[")
            for count, row in enumerate(rows):
                record = json.dumps(dict(zip(names, row, strict=True)), default=str)
                file.write(f"{',' if count else ''}\n{record}")
            file.write("\n]\n")
            return
        writer, terminal = csv.writer(file, lineterminator="\n"), file.isatty()
        writer.writerow(names)
        writer.writerows([_cell(value, terminal) for value in row] for row in rows)


def _cell(value: Any, terminal: bool) -> Any:
    if isinstance(value, float):
        return float(f"{value:.9g}")
    if isinstance(value, bytes):
        value = value.decode(errors="backslashreplace")
    if not isinstance(value, str):
        return value
    text = plain(value) if terminal else value
    if not FORMULA.match(text):
        return text
    if GUARDED not in held_notes:
        held_notes.append(GUARDED)
    return f"'{text}"


@contextmanager
def _opened(path: Path | None) -> Iterator[TextIO]:
    if path is None:
        yield sys.stdout
        return
    from ann_knn.storage import replacing

    with replacing(path) as file:
        text = io.TextIOWrapper(file, encoding="utf-8", newline="")
        yield text
        text.detach()  # flushes, and leaves the closing to `replacing`
