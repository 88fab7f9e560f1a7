"""A filter's values against an Arrow array. Values are converted to its type, never the reverse."""

import datetime
import json
import re
from decimal import Decimal
from fractions import Fraction
from numbers import Real
from typing import Any
from uuid import UUID

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ann_knn.data.metadata.conversion import JSON
from ann_knn.data.values import ORDERINGS
from ann_knn.errors import InputError

NANOSECONDS = {"s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}
NANOSECONDS_A_DAY = 86_400 * NANOSECONDS["s"]
MICROSECOND = datetime.timedelta(microseconds=1)
# As Pydantic writes one, with years of 365 days.
ISO_DURATION = re.compile(
    r"(-?)P(?=.)(?:(\d+)Y)?(?:(\d+)D)?(?:T(?:(\d+)H)?(?:(\d+)M)?(?:(\d+\.?\d*)S)?)?"
)
NUMBER = r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?"
ISO_TIME = r"\d{4}-\d\d(-\d\d([T ]\d\d.*)?)?"
DURATION_SECONDS = (365 * 86_400, 86_400, 3600, 60, 1)


class IncomparableError(Exception):
    """A value is of a sort that an array's type cannot hold."""


def keys(wanted: list[Any], type_: pa.DataType) -> list[Any]:
    """Return comparable values as `stored` has them, without those that the type cannot hold."""
    found = [key for value in wanted if (key := _key(value, type_)) is not None]
    if pa.types.is_floating(type_) and 0 in found:
        found += [0.0, -0.0]  # Arrow's sets tell them apart
    return found


def comparable_types(operator: str, wanted: list[Any], types: list[pa.DataType]) -> list[Any]:
    """Return the types to test. Among times or numbers, none is compared by its spelling."""
    if operator not in ORDERINGS or not isinstance(wanted[0], str):
        return types
    others = [type_ for type_ in types if type_ != pa.large_string()]
    is_number = _spells_number(wanted[0]) and any(in_words(t) == "numbers" for t in others)
    is_time = any(pa.types.is_temporal(t) and can_match(operator, wanted[0], t) for t in others)
    return others if is_number or is_time else types


def _spells_number(text: str) -> bool:
    return bool(re.fullmatch(NUMBER, text.strip()))


def misordered_by_spelling(texts: pa.Array, bound: str) -> str | None:
    """Return a text that cannot be compared letter by letter with a time or a number, if any."""
    if re.fullmatch(ISO_TIME, bound):
        is_odd = pc.invert(pc.match_substring_regex(texts, f"^({ISO_TIME})?$"))
    elif _spells_number(bound):  # codes of one length, such as 007, are in order
        alike = re.sub(r"\d", r"\\d", re.escape(bound.removeprefix("-")))
        is_number = pc.match_substring_regex(texts, f"^{NUMBER}$")
        is_odd = pc.and_not(is_number, pc.match_substring_regex(texts, f"^{alike}$"))
    else:
        return None
    odd = texts.filter(is_odd)
    return odd[0].as_py() if len(odd) else None


def ranked(order: tuple[Any, ...], operator: str, bound: Any, name: str) -> list[Any]:
    """Return the ordered categories that lie on one side of one of them."""
    if bound not in order:
        raise InputError(
            f"Column {name!r} holds ordered categories, and {bound!r} is none of them. "
            f"Choose from {', '.join(map(str, order))}."
        )
    place = order.index(bound)
    return [each for rank, each in enumerate(order) if ORDERINGS[operator](rank, place)]


def check_can_match(operator: str, wanted: list[Any], types: list[pa.DataType], name: str) -> None:
    """Refuse a value that could satisfy a condition with none of a column's types."""
    for value in wanted:
        if not types or any(can_match(operator, value, type_) for type_ in types):
            continue
        lists = [type_.value_type for type_ in types if pa.types.is_large_list(type_)]
        sorts = " and ".join(dict.fromkeys(map(in_words, types)))
        remedy = f"Give {sorts}"
        if operator == "$contains":
            elements = " and ".join(dict.fromkeys(map(in_words, lists)))
            sorts, remedy = (
                (f"lists of {elements}", f"Give {elements}")
                if lists
                else (sorts, "Use $eq, as $contains is for lists")
            )
        elif lists:
            remedy = "Look inside them with $contains"
        elif operator != "$in" and not any(map(_has_order, types)):
            remedy = "Use $eq or $ne, as they have no order"
        raise InputError(f"Column {name!r} holds {sorts}, so {value!r} cannot match. {remedy}.")


def can_match(operator: str, value: Any, type_: pa.DataType) -> bool:
    """Say whether a value is of the sort that a condition on this type needs."""
    if operator == "$contains":
        if not pa.types.is_large_list(type_):
            return bool(type_ == JSON)
        return bool(type_.value_type == pa.null() or can_match("$in", value, type_.value_type))
    if operator != "$in":
        if type_ == JSON:
            return isinstance(value, Real | Decimal) and not isinstance(value, bool)
        if isinstance(value, bool) or not _has_order(type_):
            return False
    try:
        _key(value, type_)
    except IncomparableError:
        return False
    return True


def _has_order(type_: pa.DataType) -> bool:
    is_opaque = isinstance(type_, pa.BaseExtensionType) or pa.types.is_nested(type_)
    return not (is_opaque or type_ == pa.bool_())


def in_words(type_: pa.DataType) -> str:
    """Return what a message calls the values of a type."""
    if pa.types.is_timestamp(type_):
        return "times with a time zone" if type_.tz else "times without a time zone"
    names = {
        pa.large_string(): "strings",
        pa.large_binary(): "bytes",
        pa.bool_(): "booleans",
        pa.date32(): "dates",
    }
    if isinstance(type_, pa.BaseExtensionType):
        return "UUIDs" if type_ == pa.uuid() else "other values"
    if pa.types.is_nested(type_):
        return "lists"
    return names.get(type_, "times" if pa.types.is_temporal(type_) else "numbers")


def stored(array: pa.Array) -> pa.Array:
    """Return the array as the bytes or the whole numbers that stand for its values."""
    if isinstance(array, pa.ExtensionArray):
        return array.storage
    if pa.types.is_temporal(array.type):
        return array.view(pa.int32() if array.type.bit_width == 32 else pa.int64())
    return array


def _key(value: Any, type_: pa.DataType) -> Any:
    """The value as `stored` has it, or None if it is of the right sort but does not fit."""
    try:
        if type_ == pa.large_string() and isinstance(value, str):
            return value.encode()
        if type_ == pa.large_binary() and isinstance(value, str | bytes):
            return value.encode() if isinstance(value, str) else value
        if type_ == pa.uuid() and isinstance(value, str | UUID):
            return UUID(str(value)).bytes
        if type_ == JSON:
            return json.dumps(value)
        if pa.types.is_temporal(type_):
            return _time_key(value, type_)
        if pa.types.is_decimal(type_) and isinstance(value, str) and _spells_number(value):
            value = Decimal(value)  # as JSON must spell it
        if isinstance(value, Real | Decimal):
            return _number_key(value, type_)
    except (UnicodeError, OverflowError):
        return None
    except (TypeError, ValueError):
        pass
    raise IncomparableError


def _number_key(value: Any, type_: pa.DataType) -> Any:
    if pa.types.is_floating(type_):
        with np.errstate(over="ignore"):
            rounded = float(np.float32(value) if type_ == pa.float32() else value)
        # The float32 nearest to 9.99 stands for 9.99, but 2.0**60 does not stand for 2**60 + 1.
        is_exact = rounded == value
        return (
            rounded if is_exact or (not isinstance(value, int) and np.isfinite(rounded)) else None
        )
    if type_ == pa.bool_():
        return bool(value) if value in (0, 1) else None
    if pa.types.is_integer(type_):
        limits = np.iinfo(str(type_))
        return int(value) if limits.min <= value <= limits.max and value == int(value) else None
    if pa.types.is_decimal(type_):
        try:
            return pa.scalar(Decimal(str(value)), type_).as_py()
        except (pa.ArrowException, ArithmeticError):
            return None
    raise IncomparableError


def _time_key(value: Any, type_: pa.DataType) -> int | None:
    count = ticks(value, type_)
    fits = count.denominator == 1 and abs(count) < 2 ** (type_.bit_width - 1)
    return int(count) if fits else None


def ticks(value: Any, type_: pa.DataType) -> Fraction:
    """Return a time in the units that a temporal type counts."""
    if pa.types.is_timestamp(type_):
        return Fraction(_since_epoch(value, type_.tz), NANOSECONDS[type_.unit])
    if pa.types.is_date(type_):
        return Fraction(_since_epoch(value, None), NANOSECONDS_A_DAY)
    if pa.types.is_time(type_):
        time = datetime.time.fromisoformat(value) if isinstance(value, str) else value
        moment = datetime.datetime.combine(datetime.date(1970, 1, 1), time)
        return Fraction(_since_epoch(moment, None), NANOSECONDS[type_.unit])
    if pa.types.is_duration(type_):
        return Fraction(_nanoseconds(value), NANOSECONDS[type_.unit])
    raise IncomparableError


def in_nanoseconds(type_: pa.DataType) -> pa.DataType:
    """Return the finest type of the same sort of time. A date stays a date."""
    if pa.types.is_timestamp(type_):
        return pa.timestamp("ns", type_.tz)
    if pa.types.is_time(type_):
        return pa.time64("ns")
    return pa.duration("ns") if pa.types.is_duration(type_) else type_


def _since_epoch(value: Any, zone: str | None) -> int:
    """Nanoseconds. As in pandas, text without an offset is a time in the column's own zone."""
    if isinstance(value, np.datetime64):
        if zone:
            raise IncomparableError
        value = np.datetime_as_string(value)
    nanoseconds = getattr(value, "nanosecond", 0)
    if isinstance(value, str):
        if digits := re.search(r"\.\d{6}(\d{1,3})", value):  # `datetime` drops these
            nanoseconds = int(digits[1].ljust(3, "0"))
        value = datetime.datetime.fromisoformat(value)
        if zone and value.tzinfo is None:
            value = value.replace(tzinfo=pa.scalar(0, pa.timestamp("s", zone)).as_py().tzinfo)
    elif type(value) is datetime.date and not zone:
        value = datetime.datetime.combine(value, datetime.time())
    elif hasattr(value, "to_pydatetime"):
        value = value.to_pydatetime(warn=False)
    epoch = datetime.datetime(1970, 1, 1, tzinfo=datetime.UTC if zone else None)
    return _nanoseconds(value - epoch) + int(nanoseconds)  # refuses to mix naive and aware times


def _nanoseconds(duration: Any) -> int:
    if isinstance(duration, np.timedelta64):
        return int(duration.astype("m8[ns]").astype(np.int64))
    if isinstance(duration, str) and (parts := ISO_DURATION.fullmatch(duration)):
        sign, *counts = parts.groups("0")
        seconds = sum(Fraction(n) * each for n, each in zip(counts, DURATION_SECONDS, strict=True))
        return int(seconds * NANOSECONDS["s"]) * (-1 if sign == "-" else 1)
    if not isinstance(duration, datetime.timedelta):
        raise IncomparableError
    return duration // MICROSECOND * NANOSECONDS["us"] + getattr(duration, "nanoseconds", 0)
