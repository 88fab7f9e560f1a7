"""What an index knows about its rows besides their vectors: ids, labels and metadata."""

import json
from collections.abc import Mapping, Set
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from ann_knn.checks import Array
from ann_knn.errors import InputError

PLAIN = (str, int, float, bool, type(None))


@dataclass(frozen=True)
class Columns:
    rows: int
    ids: Array | None  # None for row numbers
    classes: Array | None  # the distinct labels, sorted
    codes: Array | None  # each row's position in `classes`
    metadata: dict[str, Array]

    @classmethod
    def of(cls, rows: int, ids: Any, labels: Any, metadata: Any) -> Self:
        classes, codes = (None, None) if labels is None else encode(labels, rows)
        if metadata is not None and not (
            isinstance(metadata, Mapping) or hasattr(metadata, "columns")
        ):
            raise InputError('metadata is not a mapping. Give columns by name: {"lang": [...]}.')
        names = () if metadata is None else getattr(metadata, "columns", metadata)
        named = {name: metadata[name] for name in names}
        if not all(isinstance(name, str) for name in named):
            raise InputError("A metadata column's name is not a string. Name each with a string.")
        metadata = {
            name: column(values, f"{name!r} values", rows) for name, values in named.items()
        }
        return cls(rows, None if ids is None else _ids(ids, rows), classes, codes, metadata)

    def ids_of(self, rows: Array) -> Array:
        return rows if self.ids is None else self.ids[rows]

    def labels_of(self, rows: Array) -> Array | None:
        return (
            None if self.classes is None or self.codes is None else self.classes[self.codes[rows]]
        )

    def metadata_of(self, rows: Array) -> dict[str, Array]:
        return {name: values[rows] for name, values in self.metadata.items()}

    def rows_of(self, ids: Any) -> Array:
        wanted = np.atleast_1d(np.asarray(list(ids) if isinstance(ids, Set) else ids, object))
        try:
            rows = [self._row_by_id[id_] for id_ in wanted.flat]
        except KeyError as error:
            raise InputError(f"No row has the id {error}. Check its value and type.") from None
        return np.array(rows, np.int64).reshape(wanted.shape)

    @cached_property
    def _row_by_id(self) -> dict[Any, int]:
        return {id_: row for row, id_ in enumerate(self.ids_of(np.arange(self.rows)).tolist())}

    def state(self) -> tuple[dict[str, Any], dict[str, Array]]:
        named = {"ids": self.ids, "classes": self.classes, "codes": self.codes}
        named |= {f"metadata{i}": values for i, values in enumerate(self.metadata.values())}
        arrays = {}
        for name, values in named.items():
            if values is not None and values.dtype == object:  # NumPy would pickle these
                arrays[f"{name}.json"] = np.frombuffer(
                    json.dumps(values.tolist()).encode(), np.uint8
                )
            elif values is not None:
                arrays[name] = values
        return {"rows": self.rows, "metadata": list(self.metadata)}, arrays

    @classmethod
    def restore(cls, facts: dict[str, Any], arrays: dict[str, Array]) -> Self:
        def read(name: str) -> Any:
            text = arrays.get(f"{name}.json")
            return (
                arrays.get(name) if text is None else np.array(json.loads(text.tobytes()), object)
            )

        metadata = {name: read(f"metadata{i}") for i, name in enumerate(facts["metadata"])}
        return cls(facts["rows"], read("ids"), read("classes"), read("codes"), metadata)


def column(values: Any, name: str, rows: int) -> Array:
    """A copy with one value a row. Lists of text or of mixed types are kept as objects."""
    array = np.array(values) if hasattr(values, "dtype") else np.array(values, object)
    if array.ndim != 1:
        raise InputError(f"The {name} have shape {array.shape}. Give a list with one for each row.")
    if len(array) != rows:
        raise InputError(f"There are {len(array)} {name} for {rows} rows. Give one for each row.")
    if array.dtype.kind not in "OT":
        return array
    items = [item.item() if isinstance(item, np.generic) else item for item in array.tolist()]
    if hasattr(values, "isna"):  # pandas has missing values of its own
        items = [None if gap else item for item, gap in zip(items, values.isna(), strict=True)]
    types = set(map(type, items))
    if odd := [kind.__name__ for kind in types if not issubclass(kind, PLAIN)]:
        raise InputError(f"The {name} include a {odd[0]}. Use strings, numbers or booleans.")
    if len(types) == 1 and types <= {int, float, bool} and np.array(items).tolist() == items:
        return np.array(items)
    return np.array(items, object)


def encode(labels: Any, rows: int, name: str = "labels") -> tuple[Array, Array]:
    """The sorted distinct labels, and each row's position among them."""
    values = column(labels, name, rows)
    absent = [v is None for v in values] if values.dtype == object else False
    missing = np.flatnonzero((values != values) | absent)
    if len(missing):
        raise InputError(
            f"Row {missing[0]} (counting from 0) has no {name[:-1]}. Give it one or drop it."
        )
    try:
        classes, codes = np.unique(values, return_inverse=True)
    except TypeError:
        raise InputError(f"The {name} mix strings and numbers. Use one or the other.") from None
    return classes, codes.astype(np.min_scalar_type(len(classes)))


def _ids(values: Any, rows: int) -> Array:
    ids = column(values, "ids", rows)
    types = set(map(type, ids)) if ids.dtype == object else set()
    if ids.dtype.kind not in "iuU" and types not in ({str}, {int}):
        raise InputError(
            "The ids are neither all integers nor all strings. Make them one or the other."
        )
    ordered = np.sort(ids)
    if repeated := ordered[1:][ordered[1:] == ordered[:-1]][:1].tolist():
        raise InputError(f"Duplicate id {repeated[0]!r}. Give every row an id of its own.")
    return ids
