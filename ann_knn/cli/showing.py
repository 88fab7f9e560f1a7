"""--show, which adds stored columns to a command's results."""

from collections.abc import Collection
from typing import Any

import numpy as np

from ann_knn.errors import InputError
from ann_knn.index import Index
from ann_knn.results import Hits, Records
from ann_knn.support.named_columns import METADATA_PREFIX
from ann_knn.support.writing import exactly


def shown_columns(index: Index, options: list[str] | None) -> list[str]:
    """Return the names that were asked for, each of which the index must have."""
    schema = index.schema
    known = [*(_shown_name(name, schema.has_labels) for name in schema.metadata)]
    known += ["label"] if schema.has_labels else []
    names = [
        name.strip()
        for text in options or ()
        for name in ([text] if text in known else text.split(","))
    ]
    for name in names:
        if name not in known and name.removeprefix(METADATA_PREFIX) not in schema.metadata:
            remedy = f"Choose from {', '.join(known)}" if known else "Build it with --metadata"
            raise InputError(f"The index has no column {name!r} to show. {remedy}.")
    return list(dict.fromkeys(names))


def stored_values(rows: Hits | Records, names: list[str]) -> dict[str, list[Any]]:
    """Return each named column's values for these rows, flat and with None for a missing one."""
    metadata = rows.metadata if names else {}

    def column(name: str) -> Any:
        if name == "label" and rows.labels is not None:
            return rows.labels
        return metadata[name if name in metadata else name.removeprefix(METADATA_PREFIX)]

    columns = {name: column(name) for name in names}
    return {
        name: exactly(np.asarray(values).reshape(rows.ids.size, *values.shape[rows.ids.ndim :]))
        for name, values in columns.items()
    }


def title(name: str, taken: Collection[str]) -> str:
    """Return a stored column's name among the results, which may have such a name of their own."""
    return f"stored_{name}" if name in taken else name


def _shown_name(name: str, has_labels: bool) -> str:
    return METADATA_PREFIX + name if name == "label" and has_labels else name
