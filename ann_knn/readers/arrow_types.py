"""Arrow's many types, reduced to the few that the readers work with."""

import json
import uuid

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ann_knn.support.types import Array

ORDER = b"ann-knn order"  # the key of a field's categories
FLOAT32_EXACT_BITS = 16  # the widest Arrow integers of which float32 holds every value


def is_text(type_: pa.DataType) -> bool:
    """Whether this is a string type."""
    return bool(pa.types.is_string(type_) or pa.types.is_large_string(type_))


def is_bytes(type_: pa.DataType) -> bool:
    """Whether this is a binary type."""
    return bool(
        pa.types.is_binary(type_)
        or pa.types.is_large_binary(type_)
        or pa.types.is_fixed_size_binary(type_)
    )


def is_number(type_: pa.DataType) -> bool:
    """Whether this is an integer or floating-point type."""
    return bool(pa.types.is_integer(type_) or pa.types.is_floating(type_))


def is_uuid(type_: pa.DataType) -> bool:
    """Whether this is Arrow's UUID extension type."""
    return isinstance(type_, pa.UuidType)


def is_list(type_: pa.DataType) -> bool:
    """Whether this is a list type. A map, which Arrow stores as a list, is not."""
    listed = isinstance(type_, pa.ListType | pa.LargeListType | pa.FixedSizeListType)
    return listed and not pa.types.is_map(type_)


def fits_float32(type_: pa.DataType) -> bool:
    """Whether float32 holds every value of this type."""
    if pa.types.is_float32(type_):
        return True
    return bool(pa.types.is_primitive(type_) and type_.bit_width <= FLOAT32_EXACT_BITS)


def simplified(table: pa.Table) -> pa.Table:
    """The same values, with structs spread into columns and special encodings undone."""
    while any(map(pa.types.is_struct, table.schema.types)):
        table = table.flatten()
    for position, field in enumerate(table.schema):
        if pa.types.is_float16(field.type):
            column = table[position].cast(pa.float32())
        elif _is_encoded(field.type):
            chunks = table[position].chunks or [pa.nulls(0, field.type)]
            column = pa.chunked_array([_decoded(chunk) for chunk in chunks])
        else:
            continue
        notes = _order_note(table[position])
        table = table.set_column(
            position, pa.field(field.name, column.type, metadata=notes), column
        )
    return table


def with_order(text: pa.Array, field: pa.Field) -> pa.Array:
    """Text as the ordered categories that it was before it was `simplified`, if it was such."""
    if ORDER not in (field.metadata or {}):
        return text
    order = pa.array(json.loads(field.metadata[ORDER]), text.type)
    places = pc.index_in(text, order)
    if places.null_count > text.null_count:  # other parts of the file have other categories
        return text
    return pa.DictionaryArray.from_arrays(places, order, ordered=True)


def _order_note(column: pa.ChunkedArray) -> dict[bytes, str] | None:
    if not (pa.types.is_dictionary(column.type) and column.type.ordered and column.num_chunks):
        return None
    return {ORDER: json.dumps(column.chunk(0).dictionary.to_pylist(), default=str)}


def flat_lists(lists: pa.Array | pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
    """Lists of lists, such as the rows of an image, joined into one list for each row."""
    while is_list(lists.type.value_type):
        if isinstance(lists, pa.ChunkedArray):
            lists = lists.combine_chunks()
        inner = pc.list_flatten(lists)
        offsets = _offsets(inner)[_offsets(lists)]
        lists = pa.LargeListArray.from_arrays(offsets, pc.list_flatten(inner), mask=lists.is_null())
    return lists


def uuids_as_text(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """UUIDs in their canonical form, with hyphens."""
    values = column.cast(pa.binary(16)).to_pylist()
    texts = [None if value is None else str(uuid.UUID(bytes=value)) for value in values]
    return pa.chunked_array([texts], pa.large_string())


def _is_list_view(type_: pa.DataType) -> bool:
    return bool(pa.types.is_list_view(type_) or pa.types.is_large_list_view(type_))


def _is_encoded(type_: pa.DataType) -> bool:
    if is_list(type_):
        return _is_encoded(type_.value_type)
    if isinstance(type_, pa.BaseExtensionType):
        return not is_uuid(type_)
    return bool(
        pa.types.is_dictionary(type_)
        or pa.types.is_run_end_encoded(type_)
        or pa.types.is_string_view(type_)
        or pa.types.is_binary_view(type_)
        or _is_list_view(type_)
    )


def _decoded(array: pa.Array) -> pa.Array:
    # One cast will not do. Arrow cannot cast a dictionary of views, and miscasts list views.
    type_ = array.type
    if not _is_encoded(type_):
        return array
    if isinstance(type_, pa.BaseExtensionType):
        return _decoded(array.storage)
    if pa.types.is_dictionary(type_):
        return _decoded(array.dictionary).take(array.indices)
    if pa.types.is_run_end_encoded(type_):
        return _decoded(pc.run_end_decode(array))
    if pa.types.is_string_view(type_):
        return array.cast(pa.large_string())
    if pa.types.is_binary_view(type_):
        return array.cast(pa.large_binary())
    values = _decoded(pc.list_flatten(array))
    return pa.LargeListArray.from_arrays(_offsets(array), values, mask=array.is_null())


def _offsets(lists: pa.Array) -> Array:
    """Where each list starts among the flattened values, and where the last one ends."""
    lengths = pc.list_value_length(lists).fill_null(0).to_numpy()
    return np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)])
