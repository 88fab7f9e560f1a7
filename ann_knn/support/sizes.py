"""Numbers of bytes, as people write them."""

import re
from math import ceil, floor, log10
from numbers import Real

from ann_knn.errors import InputError, Option

UNITS = ("B", "kB", "MB", "GB", "TB")
POWERS = {None: 0, "k": 1, "m": 2, "g": 3, "t": 4}
SIZE = re.compile(r"(?P<number>\d{1,18}\.?\d*) *(?:(?P<prefix>[kmgt])(?P<binary>i)?)?b?")
LARGEST_SIZE = 1e18


def parse_size(size: object) -> int:
    """Return the bytes that a number stands for, or text such as 2GB or 512 MiB."""
    if isinstance(size, Real) and not isinstance(size, bool) and 1 <= float(size) < LARGEST_SIZE:
        return int(float(size))
    if isinstance(size, str) and (found := SIZE.fullmatch(size.strip().lower())):
        base = 1024 if found["binary"] else 1000
        return int(float(found["number"]) * base ** POWERS[found["prefix"]])
    raise InputError(Option("memory"), f" is {size!r}. Give a size, such as 500MB or 2GB.")


def format_size(size: float, gap: str = " ") -> str:
    """Write a size with two or three digits."""
    for unit in UNITS:
        if size < 999.5 or unit == UNITS[-1]:
            break
        size /= 1000
    decimals = 1 if size < 9.95 and unit != "B" else 0
    return f"{size:.{decimals}f}{gap}{unit}"


def format_size_rounded_up(size: float) -> str:
    """Write a size so that asking for that much is enough."""
    second_digit = 10 ** max(0, floor(log10(size)) - 1)
    return format_size(ceil(size / second_digit) * second_digit, gap="")
