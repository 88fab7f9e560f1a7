"""A user's `where` as a checked tree of conditions. A filter is data, and is never run as code."""

from collections.abc import Callable, Hashable, Iterator, Mapping, Set
from typing import Any, NamedTuple

import numpy as np

from ann_knn.errors import InputError

MAX_NESTING, MAX_CONDITIONS = 32, 1000
ORDERINGS = ("$gt", "$gte", "$lt", "$lte")
ON_COLUMNS = ("$eq", "$ne", *ORDERINGS, "$in", "$nin", "$contains", "$not")
ON_FILTERS = ("$and", "$or", "$not")


class Condition(NamedTuple):
    """A test of one column: `$in` any of the values, or an ordering or `$contains` with one."""

    column: str
    operator: str
    values: tuple[Any, ...]


class Combination(NamedTuple):
    """`$and` or `$or` of several filters, or `$not` of one."""

    operator: str
    parts: tuple["Condition | Combination", ...]


ParsedFilter = Condition | Combination
NOTHING = Condition("id", "$in", ())
EVERYTHING = Combination("$not", (NOTHING,))


def parse(where: object) -> ParsedFilter | None:
    """Check a user's filter, and return it in a form that can be hashed. An empty one is None."""
    if where is None or (isinstance(where, Mapping) and not where):
        return None
    return where if isinstance(where, ParsedFilter) else _Parser().filter(where, depth=1)


def with_conditions(where: object, convert: Callable[[Condition], ParsedFilter]) -> Any:
    """Return a user's filter with each condition converted. An empty one stays as it is."""
    parsed = parse(where)
    if isinstance(parsed, Combination):
        return parsed._replace(parts=tuple(with_conditions(part, convert) for part in parsed.parts))
    return where if parsed is None else convert(parsed)


def parts_of(where: object) -> Iterator[ParsedFilter]:
    """Yield a user's filter, and every combination and condition within it."""
    if (parsed := parse(where)) is not None:
        yield parsed
    if isinstance(parsed, Combination):
        for part in parsed.parts:
            yield from parts_of(part)


class _Parser:
    """Counts the conditions as it goes, since a few shared parts can make a vast filter."""

    def __init__(self) -> None:
        self.conditions = 0

    def filter(self, where: object, depth: int) -> ParsedFilter:
        """Read a mapping of columns and of `$and`, `$or` and `$not`, which must all hold."""
        if not isinstance(where, Mapping):
            raise InputError(
                'where is not a mapping. Give values by column, as in {"lang": ["en", "de"]}, '
                'or for a mask, {"id": index.ids()[mask]}.'
            )
        _check_part(where, depth)
        return _all_of([self._entry(key, value, depth) for key, value in where.items()])

    def _entry(self, key: Any, value: Any, depth: int) -> ParsedFilter:
        if key == "$not":
            return _negated(self.filter(value, depth + 1))
        if key not in ON_FILTERS:
            return self._tests(key, value, depth)
        if not (isinstance(value, list | tuple) and value):
            raise InputError(f"where gives {key} no list of filters. Give it one or more.")
        return Combination(key, tuple(self.filter(part, depth + 1) for part in value))

    def _tests(self, column: str, value: Any, depth: int) -> ParsedFilter:
        if not isinstance(value, Mapping):
            return self._condition(column, "$in", _listed(column, value))
        _check_part(value, depth)
        return _all_of([self._test(column, *entry, depth) for entry in value.items()])

    def _test(self, column: str, operator: Any, value: Any, depth: int) -> ParsedFilter:
        if operator not in ON_COLUMNS:
            raise InputError(
                f"where has the unknown operator {operator!r} for {column!r}. "
                f"Choose from {', '.join(ON_COLUMNS)}."
            )
        if operator == "$not":
            return _negated(self._tests(column, value, depth + 1))
        if operator in ("$in", "$nin"):
            if not (isinstance(value, tuple) or _is_list(value)):
                raise InputError(f"where gives {operator} the value {value!r}. Give it a list.")
            values = _listed(column, list(value) if isinstance(value, tuple) else value)
        else:
            values = (_scalar(column, value, f"Give {operator} one value."),)
        if operator in ("$eq", "$in"):
            return self._condition(column, "$in", values)
        if operator in ("$ne", "$nin"):
            return _negated(self._condition(column, "$in", values))
        if values[0] is None:
            raise InputError(
                f"where gives {operator} a missing value for {column!r}. Give a value, or find "
                f"the missing ones with {{{column!r}: None}}."
            )
        return self._condition(column, operator, values)

    def _condition(self, column: str, operator: str, values: tuple[Any, ...]) -> Condition:
        self.conditions += 1
        if self.conditions > MAX_CONDITIONS:
            raise InputError(
                f"where has over {MAX_CONDITIONS:,} conditions. Give many values as one list."
            )
        return Condition(column, operator, values)


def _check_part(part: Mapping[Any, Any], depth: int) -> None:
    if depth > MAX_NESTING:
        raise InputError(f"where is nested over {MAX_NESTING} deep. Flatten it.")
    if not part:
        raise InputError("where has an empty mapping inside it. Give a condition there.")


def _all_of(parts: list[ParsedFilter]) -> ParsedFilter:
    return parts[0] if len(parts) == 1 else Combination("$and", tuple(parts))


def _negated(part: ParsedFilter) -> Combination:
    return Combination("$not", (part,))


def _is_list(values: Any) -> bool:
    is_container = isinstance(values, Set | range | list) or hasattr(values, "to_pylist")
    return is_container or np.ndim(values) > 0


def _listed(name: str, values: Any) -> tuple[Any, ...]:
    if isinstance(values, tuple):
        raise InputError(
            f"where gives the tuple {values!r} for {name!r}, which could be taken for a range. "
            'Give a list of the values that may match, or {"$gte": low, "$lte": high}.'
        )
    if hasattr(values, "to_pylist"):
        values = values.to_pylist()
    elif not _is_list(values):
        values = [values]
    listed = tuple(
        _scalar(name, value, "Give one value, or a flat list of them.") for value in values
    )
    are_booleans = bool(listed) and all(isinstance(value, bool) for value in listed)
    if are_booleans and (len(listed) > 2 or name == "id"):
        raise InputError(
            f"where gives a mask of booleans for {name!r}. Give the values that may match, "
            'as in {"id": index.ids()[mask]}.'
        )
    return listed


def _scalar(name: str, value: Any, remedy: str) -> Any:
    """The value as Python's own, and None for any missing value."""
    if isinstance(value, tuple | frozenset | range) or not isinstance(value, Hashable):
        raise InputError(f"where gives a {type(value).__name__} as a value of {name!r}. {remedy}")
    if isinstance(value, np.generic) and value.dtype.kind not in "mM":
        value = value.item()
    return None if type(value).__name__ == "NAType" or value != value else value
