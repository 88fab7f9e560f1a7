"""A person's file to vectors, labels and ids."""

import csv
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np

from ann_knn import storage
from ann_knn.checks import Array
from ann_knn.errors import AnnKnnError, FileError, InputError
from ann_knn.readers import arrays, builtin, delimited, roles
from ann_knn.readers.table import Choices, Layout, Table, open_bytes

__all__ = ["Choices", "Layout", "Table", "read"]

FORMATS = ".npy, .npz, IDX or delimited UTF-8 text"


def read(
    source: str,
    choices: Choices = Choices(),  # noqa: B008 (frozen)
    label_file: Path | None = None,
    like: Layout | None = None,
) -> Table:
    """Read a file or a built-in set. `like` is the training file's layout, for later files."""
    path = Path(source)
    if label_file is not None and (choices.label or choices.unlabelled):
        raise InputError("--label-file and --label or --no-label both decide the labels. Use one.")
    choices = replace(choices, labels_elsewhere=label_file is not None)
    if source in builtin.NAMES and not path.is_file():
        table = builtin.read_builtin(source)
    else:
        with _faults_reported(path):
            table = _read_file(path, choices, like)
    if table.layout is None and (choices.label or choices.id or choices.ignore):
        raise InputError(
            f"{source} has no columns to choose. Leave out --label, --id and --ignore."
        )
    if table.X.ndim > 2:  # images
        table.X = table.X.reshape(len(table.X), -1)

    sibling = path.parent / path.name.replace("images", "labels").replace("idx3", "idx1")
    if choices.wants_labels and "idx3" in path.name and sibling.is_file():
        label_file = sibling
        table.notes.append(f"Took the labels from {sibling.name}.")
    if label_file is not None:
        with _faults_reported(label_file):
            table.labels = _read_labels(label_file, len(table.X))
    if choices.unlabelled:
        table.labels = None
    if table.labels is not None and table.labels.shape[1:] == (1,):
        table.labels = table.labels[:, 0]
    with _faults_reported(path):
        table.labels, table.ids = (
            np.strings.decode(values) if values is not None and values.dtype.kind == "S" else values
            for values in (table.labels, table.ids)
        )
    return table


def _read_array(path: Path) -> Table | None:
    """None if the file is text."""
    if not path.is_file():
        cause = "is not a file" if path.exists() else "does not exist"
        raise FileError(f"{path} {cause}. Give a file, or one of {', '.join(builtin.NAMES)}.")
    if storage.is_index(path):
        raise FileError(f"{path} is an index, not data. Give {FORMATS}.")
    with open_bytes(path) as file:
        start = file.read(1024)
    if start.startswith((b"\x93NUMPY", b"PK")) and b"\0" in start:
        if start.startswith(b"PK") and b".npy" not in start:
            raise FileError(f"{path} is a workbook or another archive. Save it as {FORMATS}.")
        return arrays.read_numpy(path)
    if arrays.is_idx(start):
        return Table(arrays.read_idx(path))
    if b"\0" in start:
        raise FileError(f"{path} is not in a known format. Save it as {FORMATS}.")
    return None


def _read_file(path: Path, choices: Choices, like: Layout | None) -> Table:
    return _read_array(path) or roles.read_table(delimited.read_grid(path), choices, like)


def _read_labels(path: Path, rows: int) -> Array:
    if table := _read_array(path):
        return table.X if table.labels is None else table.labels
    return delimited.read_list(path, rows)


@contextmanager
def _faults_reported(path: Path) -> Iterator[None]:
    try:
        yield
    except AnnKnnError:
        raise
    except UnicodeDecodeError:
        raise FileError(f"{path} is not UTF-8 text. Save it as {FORMATS}.") from None
    except (OSError, EOFError, ValueError, csv.Error, zipfile.BadZipFile, zlib.error) as error:
        raise FileError(
            f"Cannot read {path} ({getattr(error, 'strerror', None) or error}). "
            "Check that it is whole and that you may read it."
        ) from None
