"""LangChain's documents to rows of metadata, and back."""

import datetime
import json
from collections.abc import Callable, Mapping
from decimal import Decimal
from typing import Any
from uuid import UUID

import numpy as np
from langchain_core.documents import Document

from ann_knn.errors import InputError
from ann_knn.results import Hits, Records
from ann_knn.support import texts
from ann_knn.support.named_columns import METADATA_PREFIX, PRIVATE_PREFIX
from ann_knn.support.types import Json

# A document's metadata that no column can hold, such as None or a dict, is JSON in this column.
OTHER_METADATA = f"{PRIVATE_PREFIX}other_metadata"
NESTED = f"{PRIVATE_PREFIX}nested_metadata."  # and a key: an empty column that marks it as nested
TYPE_KEY = f"{PRIVATE_PREFIX}type"
# What JSON lacks, with the way back from text. A datetime is a date too, so it comes first.
TYPES: dict[type, Callable[[str], object]] = {
    datetime.datetime: datetime.datetime.fromisoformat,
    datetime.date: datetime.date.fromisoformat,
    datetime.time: datetime.time.fromisoformat,
    Decimal: Decimal,
    UUID: UUID,
    bytes: bytes.fromhex,
}


def to_record(text: str, metadata: Json) -> Json:
    """Return the columns of a document's row."""
    columns = {name: value for name, value in metadata.items() if _fits_column(name, value)}
    others = {name: value for name, value in metadata.items() if name not in columns}
    try:
        encoded = {OTHER_METADATA: json.dumps(others, default=_tagged)} if others else {}
    except (TypeError, ValueError) as error:
        raise InputError(f"The metadata cannot be stored ({error}). Use plain values.") from None
    marks = {f"{NESTED}{name}": None for name, value in others.items() if _is_nested(value)}
    return {texts.COLUMN: text} | columns | encoded | marks


def to_documents(rows: Hits | Records) -> list[Document]:
    """Return a document for each row. The row's label, if it has one, is among the metadata."""
    stored = rows.metadata | rows.private
    if rows.ids.size and texts.COLUMN not in stored:
        raise InputError(
            f"This index has no metadata column {texts.COLUMN!r}, so its documents would be blank. "
            "Give the texts that name, as with Index.update."
        )
    if rows.labels is not None and rows.labels.shape == rows.ids.shape:
        stored = {"label": rows.labels} | stored
    columns = {name: values.ravel().tolist() for name, values in stored.items()}
    documents = []
    for place, id_ in enumerate(rows.ids.ravel().tolist()):
        values = ((name, column[place]) for name, column in columns.items())
        metadata = {name: value for name, value in values if value is not None and value == value}
        text = metadata.pop(texts.COLUMN, "")
        metadata |= json.loads(metadata.pop(OTHER_METADATA, "{}"), object_hook=_untagged)
        documents.append(Document(str(text), id=str(id_), metadata=metadata))
    return documents


def check_not_nested(where: object, private_columns: list[str]) -> None:
    """Refuse a filter on nested values, which it would take for missing ones."""
    nested = [name.removeprefix(NESTED) for name in private_columns if name.startswith(NESTED)]
    for part in where if isinstance(where, list | tuple) else [where]:
        for key, condition in part.items() if isinstance(part, Mapping) else ():
            if str(key).startswith("$"):
                check_not_nested(condition, private_columns)
                continue
            has_keys = isinstance(condition, Mapping) and any(str(k)[:1] != "$" for k in condition)
            prefixes = tuple(
                f"{start}{name}." for name in nested for start in ("", METADATA_PREFIX)
            )
            if has_keys or f"{key}.".startswith(prefixes):
                raise InputError(
                    f"The filter on {key!r} reaches into nested metadata, which cannot be filtered "
                    "on. Store the value under a key of its own."
                )


def _fits_column(name: str, value: object) -> bool:
    is_reserved = name == texts.COLUMN or str(name).startswith(PRIVATE_PREFIX)
    is_missing = value is None or (isinstance(value, float | np.floating) and value != value)
    return not (is_reserved or is_missing or _is_nested(value))


def _is_nested(value: object) -> bool:
    if isinstance(value, list | tuple):
        return any(map(_is_nested, value))
    return isinstance(value, dict)


def _tagged(value: Any) -> object:
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    for type_ in TYPES:
        if isinstance(value, type_):
            text = value.hex() if isinstance(value, bytes) else str(value)
            return {TYPE_KEY: type_.__name__, "value": text}
    raise TypeError(f"it includes a {type(value).__name__}")


def _untagged(record: Json) -> object:
    for type_, parse in TYPES.items():
        if record.get(TYPE_KEY) == type_.__name__:
            return parse(record["value"])
    return record
