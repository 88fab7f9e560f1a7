"""Messages, in which a user's text stays text."""

import json
import re
import sys

from ann_knn.errors import Option

CONTROLS = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")

held_notes: list[str] = []


def plain(value: object) -> str:
    """Return text with its control characters spelled out."""
    return CONTROLS.sub(lambda found: ascii(found[0])[1:-1], str(value))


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
