"""Messages, in which a user's text stays text."""

import json
import sys

from ann_knn.errors import Option
from ann_knn.support.terminal import plain as plain

held_notes: list[str] = []


def counted(count: int, noun: str) -> str:
    """Write a count with its noun, as in 1 row or 2,000 rows."""
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def as_flag(option: Option) -> str:
    """Spell an option that an error names as the command line does."""
    flag = f"--{option.name.replace('_', '-')}"
    return flag if option.value in (None, True) else f"{flag} {option.value}"


def say(message: str) -> None:
    """Print a message on standard error."""
    print(plain(message), file=sys.stderr)


def note(message: str) -> None:
    """A person sees a note at once. Scripts get it on success, so that a refusal stands alone."""
    if sys.stderr.isatty():
        say(message)
    else:
        held_notes.append(message)


def print_json(value: object) -> None:
    """Print a result as JSON."""
    print(json.dumps(value, indent=2, default=str))
