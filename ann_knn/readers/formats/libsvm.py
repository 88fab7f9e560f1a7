"""The sparse text format of libsvm and SVMlight, which scikit-learn parses."""

import codecs
import re
from dataclasses import replace
from pathlib import Path

from ann_knn.errors import InputError
from ann_knn.readers.formats.arrays import sparse_or_dense
from ann_knn.readers.sources import open_bytes
from ann_knn.readers.table import Layout, ReadOptions, Table

SUFFIXES = (".svm", ".libsvm", ".svmlight")
LABEL_COLUMN = "1"  # how --label names the number that starts each line

LABELS = rb"[-+]?[\d.][-+.,\deE]*"
PAIR = rb"(qid:\d+|\d+:[-+.\deE]+)"
# A comment, a blank line, a row of zeros, or the three sizes that head multi-label collections.
LINE_WITHOUT_PAIRS = rb"[ \t]*(" + LABELS + rb"[ \t]*|\d+ \d+ \d+)?(#.*|\r)?\n"
# The start that is looked at may end in the middle of a pair.
LINE_WITH_PAIRS = rb"([ \t]*" + LABELS + rb")?([ \t]+" + PAIR + rb")+[ \t]*(#|\r|\n|$| \d+:?$)"
START = rb"(\xef\xbb\xbf)?(" + LINE_WITHOUT_PAIRS + rb")*" + LINE_WITH_PAIRS


def read_libsvm(path: Path, options: ReadOptions, layout: Layout | None) -> Table:
    """A file says neither its width nor whether it counts from 0, so the layout settles both."""
    from sklearn.datasets import load_svmlight_file  # slow to import

    with open_bytes(path) as file:
        has_byte_order_mark = file.read(len(codecs.BOM_UTF8)) == codecs.BOM_UTF8
    try:
        with open_bytes(path) as file:
            if has_byte_order_mark:
                file.read(len(codecs.BOM_UTF8))
            X, labels = load_svmlight_file(file, zero_based=True)
    except OverflowError:
        raise InputError(
            f"{path} has a column number in the billions, and the limit is 2,147,483,647. "
            "Renumber the columns, or reduce them first."
        ) from None
    except ValueError:
        _refuse_multi_label(path)
        raise

    first_column = 0 if X[:, 0].nnz else 1
    own = replace(Layout.plain(X.shape[1] - first_column), counts_from=first_column)
    notes = []
    if layout and not layout.vector:
        if layout.counts_from is not None:
            first_column = layout.counts_from
        count = X.nnz
        X.resize(X.shape[0], first_column + layout.dimensions)
        if X[:, first_column:].nnz < count:
            notes.append(f"{path} has values in columns that the index lacks. They are left out.")
    rows = sparse_or_dense(X[:, first_column:], path)
    return Table(
        rows,
        labels,
        layout=replace(Layout.plain(rows.shape[1]), counts_from=first_column),
        roles=["label from the start of each line"],
        notes=notes,
        own_layout=own,
        numeric_label=LABEL_COLUMN,
    )


def _refuse_multi_label(path: Path) -> None:
    with open_bytes(path) as file:
        for number, line in enumerate(file, 1):
            if re.match(rb"\s*[-+.\d]+,[-+.\d]", line):
                fault = "several labels"
            elif re.match(rb"\s*\d+:", line):
                fault = "no label"
            else:
                continue
            raise InputError(
                f"{path} is multi-label libsvm: line {number} has {fault}. Give each row one label."
            ) from None
