"""Users' text, made safe to print."""

import re

CONTROLS = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def plain(value: object) -> str:
    """Return text with its control characters spelled out."""
    return CONTROLS.sub(lambda found: ascii(found[0])[1:-1], str(value))
