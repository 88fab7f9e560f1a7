"""The gate for metadata: new values take their column's type, or are refused by row and column."""

import base64
import datetime
import re
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from decimal import Decimal
from typing import Any
from uuid import UUID

import numpy as np
import pyarrow as pa

from ann_knn.data.metadata import comparison
from ann_knn.data.metadata.chunk import Chunk
from ann_knn.data.metadata.column import MetadataColumn
from ann_knn.data.metadata.conversion import (
    CONVERSION_ERRORS,
    JSON,
    cast_if_lossless,
    is_number,
    to_objects,
)
from ann_knn.data.values import Origin
from ann_knn.errors import InputError
from ann_knn.support.texts import MISSING

TEXT = pa.large_string()
NUMBER = re.compile(r"-?(0|[1-9]\d*)(?P<fraction>(\.\d+)?([eE][-+]?\d+)?)")  # 007 is a code
BOOLEANS = {"true": True, "false": False, "1": True, "0": False}
EXAMPLES = {"dates": "2024-04-15", "times": "2024-04-15T09:30:00", "numbers": "1234.5"}
MAX_QUOTED = 60  # characters of a value in a message


def coerced(
    new: MetadataColumn, known: MetadataColumn, name: str, origin: Origin
) -> MetadataColumn:
    """Return new values as the column that they are to join must have them."""
    _check_order(new, known, name, origin)
    if not known.types:
        return new
    chunks = [part for chunk in new.chunks for part in _converted(chunk, known, name, origin)]
    return replace(new, chunks=tuple(chunks))


def filtered_value(text: str, column: MetadataColumn) -> Any:
    """Return the bytes or the large integer that text from JSON stands for, or else the text."""
    types = [t.value_type if pa.types.is_large_list(t) else t for t in column.types]
    if TEXT in types:
        return text
    targets = [t for t in types if t == pa.large_binary() or pa.types.is_integer(t)]
    scalar = _in_any(text, targets, Origin.JSON)
    return text if scalar is None else scalar.as_py()


def _check_order(new: MetadataColumn, known: MetadataColumn, name: str, origin: Origin) -> None:
    if not known.order:
        return
    listed = ", ".join(map(str, known.order))
    if new.order and tuple(each for each in new.order if each in known.order) != known.order:
        raise InputError(f"Column {name!r} has the ordered categories {listed}. Keep that order.")
    if new.order or origin is Origin.PYTHON:
        return
    for row, value in enumerate(new.values_at(np.arange(new.rows)).tolist()):
        if value is not None and str(value) not in map(str, known.order):
            raise _refusal(row, name, value, "ordered categories", f"Choose from {listed}")


def _converted(chunk: Chunk, known: MetadataColumn, name: str, origin: Origin) -> list[Chunk]:
    type_ = chunk.values.type
    is_known = type_ in known.types or (is_number(type_) and any(map(is_number, known.types)))
    may_stay = is_known or origin is Origin.PYTHON
    targets = sorted(known.types, key=TEXT.equals)  # anything can be text, so that comes last
    if may_stay:
        # Python and JSON say whether 7 is text. They have no way of saying so for a time.
        targets = [each for each in targets if origin is Origin.FILE or pa.types.is_temporal(each)]
        if type_ != TEXT or all(each == TEXT for each in targets):
            return [chunk]
    rows, values = chunk.entries()
    by_type: dict[str, list[tuple[int, pa.Scalar]]] = defaultdict(list)
    gaps: Sequence[str] = MISSING if origin is Origin.FILE else ("",)
    if origin is Origin.JSON and pa.large_binary() in targets:
        gaps = ()  # no bytes are spelled so
    for row, value in zip(rows.tolist(), to_objects(values), strict=True):
        if not may_stay and isinstance(value, str) and value.strip() in gaps:
            continue
        scalar = _in_any(value, targets, origin)
        if scalar is None and not may_stay:
            sorts = " and ".join(dict.fromkeys(map(comparison.in_words, known.types)))
            example = EXAMPLES.get(sorts.split()[0])
            remedy = f"Write it as in {example}, or leave it empty" if example else f"Give {sorts}"
            raise _refusal(row, name, value, sorts, remedy)
        scalar = pa.scalar(value, TEXT) if scalar is None else scalar
        by_type[str(scalar.type)].append((row, scalar))
    return [_chunk_of(pairs) for pairs in by_type.values()]


def _chunk_of(pairs: list[tuple[int, pa.Scalar]]) -> Chunk:
    rows, scalars = zip(*pairs, strict=True)
    return Chunk.of(np.array(rows), pa.concat_arrays([pa.repeat(each, 1) for each in scalars]))


def _refusal(row: int, name: str, value: object, sorts: str, remedy: str) -> InputError:
    return InputError(
        f"Row {row} (counting from 0) has {repr(value)[:MAX_QUOTED]} in column {name!r}, which "
        f"holds {sorts}. {remedy}."
    )


def _in_any(value: Any, targets: list[pa.DataType], origin: Origin) -> pa.Scalar | None:
    for target in targets:
        with suppress(*CONVERSION_ERRORS, ArithmeticError, KeyError, comparison.IncomparableError):
            return _as_scalar(value, target, origin)
    return None


def _as_scalar(value: Any, target: pa.DataType, origin: Origin) -> pa.Scalar:
    """In the target type, or in a finer one of the same sort. It raises where there is none."""
    if pa.types.is_large_list(target) != isinstance(value, list) or target == JSON:
        raise TypeError
    if isinstance(value, list):
        return _as_list(value, target, origin)
    if target == pa.large_binary() and isinstance(value, str) and origin is Origin.JSON:
        return pa.scalar(_from_base64(value), target)
    if target == pa.large_binary():
        return pa.scalar(value.encode() if isinstance(value, str) else value, target)
    text = _spelled(value)
    if target == TEXT:
        return pa.scalar(text, target)
    text = text.strip()
    if pa.types.is_temporal(target):
        return _as_time(text, target)
    if target == pa.uuid():
        return pa.scalar(UUID(text).bytes, target)
    if target == pa.bool_():
        return pa.scalar(BOOLEANS[text.lower()])
    return _as_number(text, target)


def _as_number(text: str, target: pa.DataType) -> pa.Scalar:
    spelling = NUMBER.fullmatch(text)
    if spelling is None or not (is_number(target) or pa.types.is_decimal(target)):
        raise ValueError
    if pa.types.is_decimal(target):
        number: object = Decimal(text)
    else:
        number = float(text) if spelling["fraction"] else int(text)
    own = pa.array([number], pa.uint64() if isinstance(number, int) and number >= 2**63 else None)
    cast = cast_if_lossless(own, target)
    return (own if cast is None else cast)[0]


def _as_list(items: list[Any], target: pa.DataType, origin: Origin) -> pa.Scalar:
    if target.value_type == pa.null():  # all its lists are empty
        return pa.scalar(items, pa.large_list(pa.array(items).type))
    values = [
        None if item is None else _as_scalar(item, target.value_type, origin).as_py()
        for item in items
    ]
    scalar = pa.scalar(values, target)
    if scalar.as_py() != values:  # Arrow would cut 1.5 down to 1
        raise ValueError
    return scalar


def _spelled(value: Any) -> str:
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat()
    if isinstance(value, bytes | dict | datetime.timedelta):
        raise TypeError
    return str(value).lower() if isinstance(value, bool) else str(value)


def _as_time(text: str, target: pa.DataType) -> pa.Scalar:
    for type_ in (target, comparison.in_nanoseconds(target)):
        ticks = comparison.ticks(text, type_)
        if ticks.denominator == 1:
            return pa.scalar(int(ticks), type_)
    raise ValueError


def _from_base64(text: str) -> bytes:
    """Return the bytes that the server spells so."""
    decoded = base64.urlsafe_b64decode(text)
    if base64.urlsafe_b64encode(decoded).decode() != text:
        raise ValueError(f"{text!r} is not Base64")
    return decoded
