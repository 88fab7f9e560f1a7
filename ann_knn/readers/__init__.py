"""A person's file to vectors, labels and ids."""

import codecs
import lzma
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa

from ann_knn.checks import Array
from ann_knn.errors import AnnKnnError, FileError, InputError
from ann_knn.readers import builtin, finishing, folders, formats, labels, targets
from ann_knn.readers.table import Choices, Layout, Table
from ann_knn.streams import Rows, Stream, batches

__all__ = ["Choices", "Layout", "Table", "read"]

SMALL = 100_000_000  # bytes of rows that are read at once; more stay a stream


def read(source: str, choices: Choices = Choices(), like: Layout | None = None) -> Table:  # noqa: B008
    """Read a file, a folder or a built-in set. `like` is the training file's layout."""
    path, choices = Path(source), _checked(choices)
    is_training_file = like is None
    if source in builtin.NAMES and not path.is_file():
        if choices.columns:
            raise InputError(
                f"{source} has no columns to choose. Leave out {choices.columns[0]!r}."
            )
        paths, tables = [path], [builtin.read_builtin(source)]
    else:
        paths, tables = _files(path), []
        for shard in paths:
            with _faults_reported(shard):
                tables.append(
                    finishing.shaped(
                        formats.read_file(shard, choices, like), shard, choices.encoding
                    )
                )
            like = like or tables[0].layout

    sibling = path.parent / path.name.replace("images", "labels").replace("idx3", "idx1")
    beside = choices.wants_labels and "idx3" in path.name and sibling.is_file()
    if label_file := sibling if beside else choices.label_file:
        _label(tables, label_file, choices)
    tables = [
        finishing.complete(
            replace(table, X=_guarded(table.X, shard)), shard, choices.drop_incomplete
        )
        for shard, table in zip(paths, tables, strict=True)
    ]
    if len(tables) > 1 and choices.wants_labels:
        folders.check_not_by_class(path, tables)
    table = folders.joined(paths, tables) if path.is_dir() and paths != [path] else tables[0]
    if choices.no_label or choices.queries:
        table.labels = None
    if (
        is_training_file
        and choices.wants_labels
        and not choices.label
        and table.numeric_label
        and table.labels is not None
    ):
        targets.refuse_regression_target(table.labels, table.numeric_label, path)
    if table.X.nbytes <= SMALL:
        table.X = np.asarray(table.X)
    return table


def _checked(choices: Choices) -> Choices:
    if bool(choices.label) + bool(choices.label_file) + choices.no_label > 1:
        raise InputError("--label, --label-file and --no-label each decide the labels. Give one.")
    if choices.decimal not in (None, ".", ","):
        raise InputError(f"--decimal is {choices.decimal!r}. Give . or ,")
    try:
        "".encode(choices.encoding or "utf-8"), b" ".decode(choices.encoding or "utf-8", "ignore")
    except LookupError:
        raise InputError(
            f"Unknown --encoding {choices.encoding!r}. Try cp1252 or utf-16."
        ) from None
    return replace(choices, encoding=choices.encoding and codecs.lookup(choices.encoding).name)


def _files(path: Path) -> list[Path]:
    if path.is_dir():
        with _faults_reported(path):
            return folders.shards(path)
    if not path.is_file():
        cause = "is not a file" if path.exists() else "does not exist"
        raise FileError(f"{path} {cause}. Give a file, or one of {', '.join(builtin.NAMES)}.")
    return [path]


def _label(tables: list[Table], source: Path, choices: Choices) -> None:
    """Labels go by id where both files have ids, and otherwise by position."""
    sizes, paths = [len(table.X) for table in tables], _files(source)
    with _faults_reported(source):
        expected = sizes if len(paths) == len(sizes) else [sum(sizes)] * len(paths)
        parts = [labels.read_labels(p, n, choices) for p, n in zip(paths, expected, strict=True)]
        values = folders.concatenated([part for part, _ in parts])
        known = [ids for _, ids in parts if ids is not None]
        wanted = [table.ids for table in tables if table.ids is not None and not table.counted]
        if known and wanted:
            values = values[
                labels.places(folders.concatenated(wanted), folders.concatenated(known), source)
            ]
        values = np.asarray(
            finishing.column(values, sum(sizes), "labels", source, choices.encoding)
        )
    for table, part in zip(tables, np.split(values, np.cumsum(sizes)[:-1]), strict=True):
        table.labels = part
        table.roles.insert(0, f"label from {source.name}" + ", by id" * bool(known and wanted))


def _guarded(X: Rows, path: Path) -> Rows:
    """A stream is read later, and its faults must be reported then."""

    def read(start: int, stop: int) -> Iterator[Array]:
        with _faults_reported(path):
            yield from batches(X[start:stop])

    return replace(X, read=read) if isinstance(X, Stream) else X


@contextmanager
def _faults_reported(path: Path) -> Iterator[None]:
    try:
        yield
    except (AnnKnnError, MemoryError):
        raise
    except UnicodeError:
        raise FileError(
            f"{path} is not text in the expected encoding, which is UTF-8 unless --encoding "
            "names another, such as cp1252 or utf-16."
        ) from None
    except (
        OSError,
        EOFError,
        ValueError,
        pa.ArrowException,
        zipfile.BadZipFile,
        zlib.error,
        lzma.LZMAError,
    ) as error:
        raise FileError(
            f"Cannot read {path} ({getattr(error, 'strerror', None) or error}). "
            "Check that it is whole and that you may read it."
        ) from None
