"""A user's metadata, which is columns by name or a record for each row."""

from collections import defaultdict
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from ann_knn.errors import InputError
from ann_knn.support import named_columns

if TYPE_CHECKING:
    from ann_knn.data.metadata import MetadataColumn


def are_records(metadata: Any) -> bool:
    """Say whether metadata is a list with a mapping, or None, for each row."""
    if not isinstance(metadata, list | tuple):
        return False
    return all(record is None or isinstance(record, Mapping) for record in metadata)


def is_one_record(metadata: Any) -> bool:
    """Say whether metadata is a mapping of single values, and not of columns."""
    if not isinstance(metadata, Mapping):
        return False
    return all(isinstance(v, str | bytes) or not hasattr(v, "__len__") for v in metadata.values())


def metadata_columns(metadata: Any, rows: int) -> dict[str, "MetadataColumn"]:
    """Check and copy a user's metadata, which is columns by name or a record for each row."""
    if are_records(metadata):
        if len(metadata) != rows:
            raise InputError(
                f"There are {len(metadata)} records for {rows} rows. Give one for each row."
            )
        return _from_records(metadata)
    names = None if isinstance(metadata, list | tuple) else named_columns.names_of(metadata)
    if names is None:
        raise InputError(
            'metadata is not a mapping. Give columns by name, as in {"lang": [...]}, '
            'or a record for each row, as in [{"lang": "en"}, ...].'
        )
    _check_names(names)
    if not names:
        return {}
    from ann_knn.data.metadata import MetadataColumn

    return {name: MetadataColumn.from_values(metadata[name], name, rows) for name in names}


def _from_records(records: Any) -> dict[str, "MetadataColumn"]:
    """Records may differ in their keys, so a column is made of only the rows that have it."""
    by_name: dict[str, dict[int, Any]] = defaultdict(dict)
    for row, record in enumerate(records):
        for name, value in (record or {}).items():
            by_name[name][row] = value
    _check_names(list(by_name))
    columns = {}
    for name, values in by_name.items():
        from ann_knn.data.metadata import MetadataColumn

        column = MetadataColumn.from_values(list(values.values()), name, len(values))
        if len(values) < len(records):
            column = column.renumbered(len(records), np.array(list(values)).__getitem__)
        columns[name] = column
    return columns


def _check_names(names: list[Any]) -> None:
    if not all(isinstance(name, str) for name in names) or len(set(names)) < len(names):
        raise InputError("The metadata columns' names are not distinct strings. Make them so.")
