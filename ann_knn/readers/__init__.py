"""Reading a user's file as vectors, labels, ids and metadata.

`formats` parses a file, `inference` finds the roles of its columns, and `validation` checks the
rows. `folders` joins the shards of a folder, and `label_files` adds labels from another file.
"""

from dataclasses import replace
from pathlib import Path

import numpy as np

from ann_knn.config import LEARNED, WITH_GAPS
from ann_knn.errors import InputError
from ann_knn.readers import folders, label_files, media, validation
from ann_knn.readers.formats import builtin, detection
from ann_knn.readers.inference import assembly, targets
from ann_knn.readers.raw_table import RawTable
from ann_knn.readers.sources import reporting_errors, with_errors_reported
from ann_knn.readers.table import Layout, ReadOptions, Table
from ann_knn.support import texts
from ann_knn.support.sparse import is_sparse

__all__ = ["Layout", "ReadOptions", "Table", "read"]

SMALL = 100_000_000  # bytes of rows that any machine can spare; more stay a stream


def read(source: str, options: ReadOptions | None = None, layout: Layout | None = None) -> Table:
    """Read a file, a folder or a built-in data set.

    Parameters
    ----------
    source
        A path, or a name such as ``iris``.
    options
        What the user has said about the file. The rest is inferred.
    layout
        The layout of the training file, if this file holds test rows, queries or additions.

    Returns
    -------
    Table
        Its ``X`` has the shape (rows, dimensions). It is an array if it is small, and otherwise
        a stream whose values are checked as they are read. A sparse matrix stays sparse.

    Examples
    --------
    >>> read("iris").X.shape
    (150, 4)
    """
    path = Path(source)
    options = replace(
        options or ReadOptions(), for_text_index=bool(layout and layout.text)
    ).checked()
    is_builtin = source in builtin.NAMES and not path.is_file()
    if not is_builtin and (table := media.read_media(path, options, layout)):
        return table
    if is_builtin:
        paths = [path]
        tables = [builtin.read_builtin(source, options)]
    else:
        paths = folders.files_of(path)
        tables = _read_files(paths, options, layout)
        if layout is None and (common := folders.common_layout(tables)) != tables[0].layout:
            tables = _read_files(paths, options, common)

    label_file = label_files.beside_images(path) if options.wants_labels else options.label_file
    if label_file:
        label_files.attach(tables, label_file, options)
    tables = [_complete(table, shard, options) for shard, table in zip(paths, tables, strict=True)]
    if len(tables) > 1 and options.wants_labels:
        folders.check_not_split_by_class(path, tables)
    table = tables[0] if paths == [path] else folders.joined(paths, tables)

    if options.embed and not (table.holds_text or texts.COLUMN in table.metadata):
        raise InputError(f"{path} holds numbers, and no text to embed. Leave out --embed.")
    if options.no_label or options.queries:
        table.labels = None
    if layout is None and options.wants_labels and not options.label:
        targets.refuse_regression_target(table, path)
    if table.X.nbytes <= SMALL and not is_sparse(table.X):
        table.X = np.asarray(table.X)
    return table


def _read_files(paths: list[Path], options: ReadOptions, layout: Layout | None) -> list[Table]:
    tables: list[Table] = []
    for path in paths:
        with reporting_errors(path):
            tables.append(_read_file(path, options, layout))
        # Later shards follow the first.
        layout = layout or tables[0].layout
    return tables


def _read_file(path: Path, options: ReadOptions, layout: Layout | None) -> Table:
    parser = detection.parser_for(path, options)
    if not detection.can_choose_columns(parser, options):
        raise InputError(
            f"{path} has no columns to choose, such as {options.columns[0]!r}. "
            "Leave that out. Labels can come from a --label-file."
        )
    content = parser(path, options, layout)
    if isinstance(content, RawTable):
        content = assembly.to_table(content, options, layout)
    elif options.metric in (LEARNED, WITH_GAPS) or (layout and layout.words is not None):
        content.allows_gaps = True
    return validation.with_checked_shapes(content, path, options.encoding)


def _complete(table: Table, path: Path, options: ReadOptions) -> Table:
    table = replace(table, X=with_errors_reported(table.X, path))
    if options.drop_incomplete:
        return validation.without_incomplete_rows(table, path)
    return validation.refusing_missing_values(table, path)
