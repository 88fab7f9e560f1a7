"""Which parser a file needs. Its first bytes say more than its name."""

import re
import zipfile
from collections.abc import Callable
from pathlib import Path

from ann_knn.errors import FileError
from ann_knn.readers.formats import (
    arff,
    arrow,
    binary,
    delimited,
    hdf5,
    json_records,
    libsvm,
    npy,
    parquet,
    safetensors,
    text_tables,
    word_vectors,
    workbook,
)
from ann_knn.readers.formats.text import TextFile
from ann_knn.readers.raw_table import RawTable
from ann_knn.readers.sources import open_bytes, unpacked_name
from ann_knn.readers.table import Layout, ReadOptions, Table
from ann_knn.storage import container

Parser = Callable[[Path, ReadOptions, Layout | None], Table | RawTable]

START_BYTES = 4096  # room for some lines of comments before the first sign of a format
TEXT_CHECK_BYTES = 40  # UTF-16 and binary headers show a zero byte well within these

SIGNATURES: dict[bytes, Parser] = {
    rb"\x93NUMPY": npy.read_npy,
    rb"\x89HDF": hdf5.read_hdf5,
    rb"(?s)....\0\0\0\0\{": safetensors.read_safetensors,  # a 64-bit length, and then JSON
    rb"\0\0[\x08\x09\x0b-\x0e][\x01-\x08]": binary.read_idx,  # a type and a rank
    libsvm.START: libsvm.read_libsvm,
    rb"(?i)(\xef\xbb\xbf)?(\s|%.*\n)*@relation\s": arff.read_arff,
    rb"PAR1": parquet.read_parquet,
    rb"ARROW1|FEA1|\xff{4}": arrow.read_arrow,
    rb"\xd0\xcf\x11\xe0": workbook.read_workbook,  # .xls
    rb'(\xef\xbb\xbf)?\s*(\[\s*)?\{\s*"': json_records.read_json,
}
ZIP_SIGNATURE = b"PK\3\4"
PICKLE_SIGNATURE = b"\x80"
PICKLE_SUFFIXES = (".pkl", ".pickle", ".joblib", ".pt", ".pth")
JSON_SUFFIXES = (".jsonl", ".ndjson", ".json")
WITHOUT_COLUMNS = (npy.read_npy, binary.read_idx, binary.read_vecs, binary.read_bin)


def parser_for(path: Path, options: ReadOptions) -> Parser:
    """The parser for a file, or for a partitioned folder."""
    if path.is_dir():
        return parquet.read_partitioned
    if container.is_index(path):
        raise FileError(f"{path} is an index, not data. Give the file that holds the rows.")

    # These formats have no signature.
    suffix = unpacked_name(path).suffix.lower()
    if suffix in binary.VECS_TYPES:
        return binary.read_vecs
    if suffix in binary.BIN_TYPES:
        return binary.read_bin

    with open_bytes(path) as file:
        start = file.read(START_BYTES)
    for signature, parser in SIGNATURES.items():
        if re.match(signature, start):
            return parser

    members = _zip_members(path) if start.startswith(ZIP_SIGNATURE) else []
    holds_pickle = any(name.endswith(".pkl") for name in members)  # as PyTorch saves
    if start.startswith(PICKLE_SIGNATURE) or suffix in PICKLE_SUFFIXES or holds_pickle:
        raise FileError(
            f"{path} is a pickle, and loading one can run any code. If you trust it, load it in "
            "Python, and save it with np.save(path, array) or frame.to_parquet(path)."
        )
    if members:
        return npy.read_npz if members[0].endswith(".npy") else workbook.read_workbook
    return _text_parser(path, suffix, start, options)


def can_choose_columns(parser: Parser, options: ReadOptions) -> bool:
    """Whether this format has columns, if the user has named some."""
    if not options.columns:
        return True
    if parser is libsvm.read_libsvm:
        return options.label == libsvm.LABEL_COLUMN and len(options.columns) == 1
    return parser not in WITHOUT_COLUMNS


def _zip_members(path: Path) -> list[str]:
    with zipfile.ZipFile(path) as archive:
        return archive.namelist()


def _text_parser(path: Path, suffix: str, start: bytes, options: ReadOptions) -> Parser:
    if suffix == ".bin" and re.match(rb"\d+ \d+\n", start):
        raise FileError(f"{path} is word2vec's binary format. Save it as text, with binary=False.")
    if b"\0" in start[:TEXT_CHECK_BYTES] and not options.encoding:
        raise FileError(
            f"{path} is neither UTF-8 text nor in a known format. If it is text, give its "
            "--encoding, such as utf-16. Otherwise save it as .npy, Parquet or CSV."
        )
    if suffix in JSON_SUFFIXES and start.strip():
        return json_records.read_json
    if suffix == ".arff":
        return arff.read_arff
    if suffix in libsvm.SUFFIXES and start.strip():
        return libsvm.read_libsvm
    if options.holds_text:
        return text_tables.read_text_table
    text = TextFile.from_path(path, options.encoding)
    if not options.header and word_vectors.holds_word_vectors(text):
        return word_vectors.read_word_vectors
    return delimited.read_delimited
