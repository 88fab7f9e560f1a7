"""Which reader a file needs. Its first bytes say more than its name."""

import re
import zipfile
from collections.abc import Callable
from pathlib import Path

from ann_knn import storage
from ann_knn.errors import FileError, InputError
from ann_knn.readers import (
    arff,
    arrays,
    delimited,
    frames,
    hdf5,
    libsvm,
    parquet,
    roles,
    word_vectors,
)
from ann_knn.readers.sheet import Sheet
from ann_knn.readers.sources import open_bytes, unpacked_name
from ann_knn.readers.table import Choices, Layout, Table
from ann_knn.readers.text import TextFile

Reader = Callable[[Path, Choices, Layout | None], Table | Sheet]

STARTS: dict[bytes, Reader] = {
    rb"\x93NUMPY": arrays.read_npy,
    rb"\x89HDF": hdf5.read_hdf5,
    rb"(?s)....\0\0\0\0\{": arrays.read_safetensors,
    rb"\0\0[\x08\x09\x0b-\x0e][\x01-\x08]": arrays.read_idx,
    libsvm.START: libsvm.read_libsvm,
    rb"(?i)(\xef\xbb\xbf)?(\s|%.*\n)*@relation\s": arff.read_arff,
    rb"PAR1": parquet.read_parquet,
    rb"ARROW1|FEA1|\xff{4}": frames.read_arrow,
    rb"\xd0\xcf\x11\xe0": frames.read_workbook,
    rb'(\xef\xbb\xbf)?\s*(\[\s*)?\{\s*"': frames.read_json,
}
NO_COLUMNS = (
    arrays.read_npy,
    arrays.read_idx,
    arrays.read_vecs,
    arrays.read_bin,
    libsvm.read_libsvm,
)
PICKLES = (".pkl", ".pickle", ".joblib", ".pt", ".pth")


def read_file(path: Path, choices: Choices, like: Layout | None) -> Table:
    reader = recognise(path, choices)
    names_libsvm_label = reader is libsvm.read_libsvm and choices.columns == [choices.label] == [
        libsvm.LABEL_COLUMN
    ]
    if choices.columns and reader in NO_COLUMNS and not names_libsvm_label:
        raise InputError(
            f"{path} has no columns to choose, such as {choices.columns[0]!r}. "
            "Leave that out. Labels can come from a --label-file."
        )
    content = reader(path, choices, like)
    return content if isinstance(content, Table) else roles.read_sheet(content, choices, like)


def recognise(path: Path, choices: Choices) -> Reader:
    if path.is_dir():
        return parquet.read_partitioned
    suffix = unpacked_name(path).suffix.lower()
    if storage.is_index(path):
        raise FileError(f"{path} is an index, not data. Give the file that holds the rows.")
    if suffix in arrays.VECS_TYPES:  # they have no mark of their own
        return arrays.read_vecs
    if suffix in arrays.BIN_TYPES:
        return arrays.read_bin
    with open_bytes(path) as file:
        start = file.read(4096)
    if reader := next((STARTS[mark] for mark in STARTS if re.match(mark, start)), None):
        return reader
    members = []
    if start.startswith(b"PK\3\4"):
        with zipfile.ZipFile(path) as archive:
            members = archive.namelist()
    if start[:1] == b"\x80" or suffix in PICKLES or any(name.endswith(".pkl") for name in members):
        raise FileError(
            f"{path} is a pickle, and loading one can run any code. If you trust it, load it in "
            "Python, and save it with np.save(path, array) or frame.to_parquet(path)."
        )
    if members:
        return arrays.read_npz if members[0].endswith(".npy") else frames.read_workbook
    if suffix == ".bin" and re.match(rb"\d+ \d+\n", start):
        raise FileError(f"{path} is word2vec's binary format. Save it as text, with binary=False.")
    if b"\0" in start[:40] and not choices.encoding:
        raise FileError(
            f"{path} is neither UTF-8 text nor in a known format. If it is text, give its "
            "--encoding, such as utf-16. Otherwise save it as .npy, Parquet or CSV."
        )
    if suffix in (".jsonl", ".ndjson", ".json") and start.strip():
        return frames.read_json
    if suffix == ".arff":
        return arff.read_arff
    if suffix in libsvm.SUFFIXES and start.strip():
        return libsvm.read_libsvm
    if not choices.header and word_vectors.holds_word_vectors(
        TextFile.from_path(path, choices.encoding)
    ):
        return word_vectors.read_word_vectors
    return delimited.read_delimited
