"""The columns of an index, for front ends that read values from text."""

import re
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from ann_knn.data.columns import Columns
from ann_knn.data.ids import text_as_uuids
from ann_knn.data.values import is_text
from ann_knn.support.types import Array, Json

if TYPE_CHECKING:
    import pyarrow as pa

PLAIN_NUMBER = re.compile(r"-?(0|[1-9]\d{0,14})(\.\d+)?")


@dataclass(frozen=True)
class Schema:
    """What an index's columns are, and how values from a file or a terminal fit them.

    A file does not say whether its 7 is a number or text. The index's own column settles that.

    Attributes
    ----------
    dimensions : int
    features : list of str or None
        The names of the dimensions.
    layout : dict or None
        The roles of the columns of the file that the index was built from.
    notes : dict or None
        What `Index.set_notes` was given.
    text_model : str or None
        The name or the folder of the model that embeds texts.

    Examples
    --------
    >>> from ann_knn import Index
    >>> Index.build([[0, 1], [1, 0]], ids=[7, 8]).schema.parse_ids(["7"])
    [7]
    """

    dimensions: int
    features: list[str] | None
    layout: Json | None
    notes: Json | None
    text_model: str | None
    _columns: Columns

    @property
    def has_labels(self) -> bool:
        """Whether the rows are labelled."""
        return self._columns.labels is not None

    @property
    def has_uuid_ids(self) -> bool:
        """Whether the ids are UUIDs."""
        return self._columns.has_uuid_ids

    @property
    def metadata(self) -> list[str]:
        """The names of the metadata columns."""
        return list(self._columns.metadata)

    def parse_ids(self, texts: list[str]) -> list[Any]:
        """Return the ids that typed words stand for."""
        return list(texts) if self._columns.has_text_ids else list(map(_parse_number, texts))

    def convert_ids(self, ids: Array | None) -> Array | None:
        """Return a file's ids as text or as UUIDs, if the index's are."""
        if ids is None or not self._columns.has_text_ids:
            return ids
        if self._columns.has_uuid_ids:
            with suppress(ValueError):  # or `add` says that they should be UUIDs
                return text_as_uuids(_as_text(ids))
        return _as_text(ids)

    def convert_labels(self, labels: Array | None) -> Array | None:
        """Return a file's labels as text, if the index's are text."""
        known = self._columns.labels
        if labels is None or known is None or not is_text(known.classes):
            return labels
        return _as_text(labels)

    def convert_metadata(self, columns: dict[str, "pa.Array"]) -> dict[str, Any]:
        """Return a file's metadata in the types of the index's columns, where it fits them."""
        from ann_knn.data.metadata.conversion import is_number, is_string, parsed_as

        converted: dict[str, Any] = dict(columns)
        for name, values in columns.items():
            known = self._columns.metadata.get(name)
            if known is None:
                continue
            if is_string(values.type) and any(map(is_number, known.types)):
                # One stray word must not turn its column's numbers into text.
                converted[name] = [_plain_number(text) for text in values.to_pylist()]
            elif len(known.types) == 1:
                converted[name] = parsed_as(values, known.types[0])
        return converted


def _parse_number(text: str) -> object:
    """Return the number that text spells, or else the text."""
    for number in (int, float):
        with suppress(ValueError):
            return number(text)
    return text


def _plain_number(text: str | None) -> object:
    """Return the number that text spells, unless it is a code such as 007."""
    return _parse_number(text) if text and PLAIN_NUMBER.fullmatch(text) else text


def _as_text(values: Array) -> Array:
    if values.dtype.kind in "Ub":
        return values

    def text(value: object) -> object:
        if value is None or isinstance(value, str):
            return value
        return None if value != value else str(value).removesuffix(".0")

    return np.array([text(value) for value in values.tolist()], object)
