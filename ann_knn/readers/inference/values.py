"""A column's cells as labels, ids or metadata."""

import pyarrow as pa
import pyarrow.compute as pc

from ann_knn.errors import InputError
from ann_knn.readers import arrow_types, cells, metadata
from ann_knn.readers.inference.column import Column, Kind
from ann_knn.support.types import Array

INT64_TEXT = r"-?(0|[1-9]\d{0,17})"  # any 18 digits fit
SAVETXT_NUMBER = r"-?\d\.\d+e\+\d+"  # np.savetxt writes 1 as 1.000000000000000000e+00
NUMERIC_GAP = r"|\?|(?i:nan)"  # NA and None may be classes, so they are not among these


def as_keys(column: Column) -> tuple[Array, Array]:
    """Labels or ids as they were typed, but for a trailing .0, and a mask of the missing ones.

    They are integers where that changes none of them, as it would 007.
    """
    type_ = column.cells.type
    if column.kind in (Kind.VECTOR, Kind.OTHER) and not arrow_types.is_bytes(type_):
        raise InputError(f"In {column.table.path}, {column} has no single values. Name another.")
    if pa.types.is_boolean(type_) or pa.types.is_integer(type_):
        filled = column.cells.fill_null(pa.scalar(0).cast(type_))
        return filled.to_numpy(), column.cells.is_null().to_numpy()

    text = column.as_text().fill_null("")
    if column.is_verbatim:
        return text.to_numpy(), pc.equal(text, "").to_numpy()
    # Labels repeat, so each different one is worked on once.
    encoded = text.combine_chunks().dictionary_encode()
    keys, gaps = _parse_keys(encoded.dictionary, column.table.decimal)
    codes = encoded.indices.to_numpy()
    return keys[codes], gaps[codes]


def as_metadata(column: Column, is_text: bool = False) -> pa.Array:
    """The column in the type that the file gives it, or that its text shows.

    If the index has it as text, that `is_text` stays as it was spelled.
    """
    table, stored = column.table, column.stored.combine_chunks()
    if not arrow_types.is_text(stored.type) or column.is_verbatim:
        return stored
    if not table.typed:
        text = column.cells.combine_chunks()
        if is_text:
            return pc.if_else(pc.equal(text, ""), None, text)
        return metadata.from_text(text, table.decimal)
    if not (table.has_times or is_text):
        return metadata.as_times(stored)
    return arrow_types.with_order(stored, table.sample.schema.field(column.position))


def _parse_keys(words: pa.Array, decimal: str | None) -> tuple[Array, Array]:
    mark = "[.,]" if decimal == "," else r"\."
    words = pc.replace_substring_regex(words, rf"^([-+]?\d+){mark}0+$", r"\1")
    if cells.all_match(words, f"{NUMERIC_GAP}|{cells.NUMBER}"):
        gaps = cells.matches(words, NUMERIC_GAP)
    else:
        gaps = pc.equal(words, "")
    words = pc.if_else(gaps, "0", words)
    if pc.all(pc.or_(gaps, cells.matches(words, SAVETXT_NUMBER))).as_py():
        words = pa.array([f"{float(word):.17g}" for word in words.to_pylist()])
    if cells.all_match(words, INT64_TEXT):
        words = words.cast(pa.int64())
    return words.to_numpy(zero_copy_only=False), gaps.to_numpy(zero_copy_only=False)
