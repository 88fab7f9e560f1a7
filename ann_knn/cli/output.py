"""Messages, in which a user's text stays text."""

import json
import re
import sys

CONTROLS = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")

held_notes: list[str] = []


def plain(value: object) -> str:
    """Text with its control characters spelled out."""
    return CONTROLS.sub(lambda found: ascii(found[0])[1:-1], str(value))


def say(message: str) -> None:
    print(plain(message), file=sys.stderr)


def note(message: str) -> None:
    """A person sees a note at once. Scripts get it on success, so that a refusal stands alone."""
    (say if sys.stderr.isatty() else held_notes.append)(message)


def print_json(value: object) -> None:
    print(json.dumps(value, indent=2, default=str))
