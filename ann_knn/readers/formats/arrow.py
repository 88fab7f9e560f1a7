"""Arrow's file format, which is also Feather, and its stream format."""

from pathlib import Path

import pyarrow as pa
from pyarrow import feather, ipc

from ann_knn.readers.raw_table import RawTable
from ann_knn.readers.sources import open_bytes
from ann_knn.readers.table import Layout, ReadOptions

STREAM_SIGNATURE = b"\xff\xff\xff\xff"


def read_arrow(path: Path, options: ReadOptions, layout: Layout | None) -> RawTable:
    """The columns, in their own types."""
    with open_bytes(path) as file:
        is_stream = file.read(len(STREAM_SIGNATURE)) == STREAM_SIGNATURE
    if is_stream:
        table = ipc.open_stream(pa.memory_map(str(path))).read_all()
    else:
        table = feather.read_table(path)
    return RawTable.in_memory(path, table)
