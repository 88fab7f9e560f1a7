"""Rows that every format can hold exactly, and short ways to save and read them."""

from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import feather, parquet

from ann_knn.readers import ReadOptions, read

X = (np.random.default_rng(0).integers(1, 200, (40, 6)) / 2).astype(np.float32)
y = np.arange(40) % 3
WIDE = pd.DataFrame(X).add_prefix("f").assign(label=y)
ROWS = [[1.5, 2.0], [3.25, -4.0], [5.0, 6.5]]
CLEAN = "a,b,kind\n1.5,2,x\n3.25,-4,y\n5,6.5,x\n"
BARE = CLEAN.split("\n", 1)[1]
BIG = 2**60 + 1  # no float holds it


def load(path, layout=None, **choices):
    return read(str(path), ReadOptions(**choices), layout)


def write_lines(path, lines):
    Path(path).write_bytes("".join(f"{line}\n" for line in lines).encode())
    return path


def write_columns(path, **columns):
    """A Parquet or Arrow file."""
    write = parquet.write_table if str(path).endswith(".parquet") else feather.write_feather
    write(pa.table(columns), path)
    return path


def joined(row, delimiter=" "):
    return delimiter.join(map(str, row))


def csv_text(header, row, count=60):
    return "\n".join(
        [*[header] * bool(header), *(",".join(map(str, row(n))) for n in range(count))]
    )
