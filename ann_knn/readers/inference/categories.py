"""Text columns that the user keeps as features, which are encoded one-hot."""

from collections import Counter

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ann_knn.errors import InputError
from ann_knn.readers import arrow_types, cells
from ann_knn.readers.inference.column import Column, Kind
from ann_knn.readers.inference.roles import Roles
from ann_knn.readers.table import Layout
from ann_knn.support.types import Array

MAX_CATEGORIES, MAX_AMONG_NUMBERS = 1000, 20


def categories_of(roles: Roles, layout: Layout | None) -> list[list[str] | None]:
    """Return for each feature its categories, as in training if there is a layout, or else None."""
    if layout and len(layout.features) == len(roles.features):
        return [layout.categories.get(position) for position in layout.features]
    return [
        _own_categories(column) if column in roles.kept and holds_words(column) else None
        for column in roles.features
    ]


def holds_words(column: Column) -> bool:
    """Among a few numbers, a word that recurs is a category such as 4+, and no typing error."""
    if column.kind is Kind.TEXT:
        return True
    if not arrow_types.is_text(column.cells.type) or column.distinct > MAX_AMONG_NUMBERS:
        return False
    words = column.cells.filter(np.isnan(column.numbers)).to_pylist()
    counts = Counter(word for word in words if word and word not in cells.MISSING)
    return max(counts.values(), default=0) > 1


def _own_categories(column: Column) -> list[str]:
    if column.distinct > MAX_CATEGORIES:
        raise InputError(
            f"In {column.table.path}, {column} has {column.distinct:,} different values, and the "
            f"limit for a one-hot encoding is {MAX_CATEGORIES:,}. Leave it out of --keep."
        )
    return distinct_values(column)


def distinct_values(column: Column) -> list[str]:
    """Return the different values that are not blank, in order."""
    return sorted(filter(None, pc.unique(_as_text(column.cells)).to_pylist()))


def one_hot(values: pa.Array, categories: list[str]) -> Array:
    """Return a column for each category. A new value has none, and a blank gives NaN."""
    text = _as_text(values)
    places = pc.index_in(text, pa.array(categories, text.type)).fill_null(-1).to_numpy()
    encoded = (places[:, None] == np.arange(len(categories))).astype(np.float32)
    encoded[pc.equal(text, "").to_numpy(zero_copy_only=False)] = np.nan
    return np.asarray(encoded)


def _as_text(values: pa.Array) -> pa.Array:
    return cells.trimmed(values.cast(pa.large_string())).fill_null("")
