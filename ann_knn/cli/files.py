"""Reading a command's data, and keeping its output off its input."""

import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

import numpy as np

from ann_knn import readers
from ann_knn.cli.output import counted, note
from ann_knn.config import LEARNED, WITH_GAPS
from ann_knn.errors import AnnKnnError, FileError, InputError
from ann_knn.index import Index
from ann_knn.readers import Layout, ReadOptions, Table
from ann_knn.support import streams
from ann_knn.support.batching import spaced
from ann_knn.support.categories import are_coordinates
from ann_knn.support.extras import extra
from ann_knn.support.progress import step
from ann_knn.support.sparse import is_sparse
from ann_knn.support.types import Array

if TYPE_CHECKING:
    from distributed import Client

CONNECT_SECONDS = 10
MEDIAN_SAMPLE, SHAPE_SAMPLE = 10_000, 1000
STANDARD_INPUT = "standard input"


def read(source: str, reading: ReadOptions, layout: Layout | None = None, name: str = "") -> Table:
    """Read a table, and say what each of its columns was taken for."""
    with step("Reading"):
        table = readers.read(source, reading, layout)
    rows, features = table.X.shape
    parts = [f"Read {name or source}: {counted(rows, 'row')}"]
    if not table.needs_embedding:
        parts[0] += f" of {counted(features + len(table.words), 'feature')}"
    parts += table.roles
    if table.labels is None and not (reading.queries or table.target):
        parts.append("no label")
    note("; ".join(parts) + ".")
    for message in table.notes:
        note(message)
    return table


def labels_of(table: Table, source: str, option: str) -> Array:
    """Return a table's labels, or say how to give them."""
    if table.labels is None and table.images is not None:
        raise InputError(
            f"Found no labels in {source}. Give a folder with a folder for each class."
        )
    if table.labels is None:
        inside = "Name their column with --label" if table.layout else "Save them as y in an .npz"
        raise InputError(f"Found no labels in {source}. {inside}, or give them with {option}.")
    return table.labels


def targets_of(table: Table, source: str) -> Array:
    """Return a table's targets, or say that it lacks them."""
    if table.target is None:
        raise InputError(f"{source} lacks the column of the target. Add it.")
    return np.asarray(table.metadata[table.target])


def metric_for(table: Table, open_metric: str | None) -> str | list[str] | None:
    """Return the metric that a file names, or those that the rows may choose among."""
    if table.metric or table.needs_embedding:
        return table.metric
    return open_metric if open_metric and not _holds_vectors(table) else ["cosine", "euclidean"]


def is_plain(table: Table, metric: str | None) -> bool:
    """Say whether the rows are a table's, for which no metric is named. Those may be scaled."""
    is_named = metric or table.metric or table.needs_embedding or is_sparse(table.X)
    if is_named or _holds_vectors(table):
        return False
    return not are_coordinates(np.asarray(table.X[:SHAPE_SAMPLE]))


def _holds_vectors(table: Table) -> bool:
    return table.layout is not None and table.layout.vector


def ids_of(table: Table) -> Array | None:
    """Return a table's ids, or else its rows' numbers in the file if some were left out."""
    return table.positions if table.ids is None else table.ids


def layout_of(index: Index, fills_gaps: bool = False) -> Layout:
    """Return the layout that files for this index are read by."""
    schema, takes_gaps = index.schema, index.metric in (LEARNED, WITH_GAPS)
    if schema.layout:
        layout = Layout.from_dict(schema.layout)
    elif schema.text_model is not None:
        layout = Layout.of_images() if schema.takes_images else Layout.of_texts()
    else:
        layout = _layout_from_python(index)
    if takes_gaps or (fills_gaps and layout.words is not None):
        return replace(layout, words=layout.words or [])
    return replace(layout, words=None)


def _layout_from_python(index: Index) -> Layout:
    """The features, and then any target, as a file would have them."""
    schema = index.schema
    if not (schema.features and (index.metric == LEARNED or index.regression)):
        return Layout.plain(schema.dimensions, schema.features)
    columns = index.info()["columns"] or {"categorical": [], "left_out": []}
    features = [name for name in schema.features if name not in columns["left_out"]]
    header = [*features, *(index.regression.columns[:1] if index.regression else ())]
    words = [header.index(name) for name in columns["categorical"]]
    numbers = [place for place in range(len(features)) if place not in words]
    targets = list(range(len(features), len(header)))
    layout = Layout(len(header), numbers, header=header, metadata=targets, words=words)
    return replace(layout, target=targets[0] if targets else None)


def rows_of(table: Table, index: Index) -> Any:
    """Return a table's rows as an index takes them."""
    return named_rows(table, layout_of(index)) if index.metric == LEARNED else table.rows


def named_rows(table: Table, layout: Layout | None) -> Any:
    """Return a table's rows, as columns by name if a metric may be learned for them."""
    if table.words or layout is None or layout.words is None or not layout.names:
        return table.rows
    return dict(zip(layout.names, np.asarray(table.X).T, strict=True))


def queries(
    source: str | list[str],
    index: Index,
    reading: ReadOptions,
    to_search: bool,
    as_words: bool = False,
) -> Iterator[tuple[Array, Array]]:
    """Yield batches of vectors, each with their ids, from a file or from texts that were typed.

    With `as_words`, texts are not embedded.
    """
    if isinstance(source, list):
        rows = np.array(source, object) if as_words else index.embed(source, to_search)
        yield rows, np.arange(len(source))
        return
    reading, layout = replace(reading, queries=True), layout_of(index, fills_gaps=not to_search)
    if as_words and index.schema.text_model is None:
        layout = Layout.of_texts()
    batches = partial(_in_batches, index=index, to_search=to_search, as_words=as_words)
    if source != "-":
        yield from batches(read(source, reading, layout))
        return
    with TemporaryDirectory() as folder:  # the readers look at a file more than once
        with open(copy := Path(folder, STANDARD_INPUT), "wb") as file:
            shutil.copyfileobj(sys.stdin.buffer, file)
        try:
            yield from batches(read(str(copy), reading, layout, STANDARD_INPUT))
        except AnnKnnError as error:  # the copy's path means nothing to the user
            error.args = tuple(
                part.replace(str(copy), STANDARD_INPUT) if isinstance(part, str) else part
                for part in error.args
            )
            raise


def _in_batches(
    table: Table, index: Index, to_search: bool, as_words: bool
) -> Iterator[tuple[Array, Array]]:
    ids = ids_of(table)
    if as_words and table.holds_text:
        yield np.array(table.rows, object), np.arange(len(table.X)) if ids is None else ids
        return
    X: streams.Rows
    if table.needs_embedding:
        X = index.embed(table.rows, to_search)
    elif index.metric == LEARNED:
        X = index.schema.in_order(rows_of(table, index))
    else:
        X = table.X
    start = 0
    for batch in streams.batches(X):
        rows = np.arange(start, start + len(batch))
        start += len(batch)
        if table.allows_gaps and index.metric not in (LEARNED, WITH_GAPS):
            batch = _filled(batch, index)
        yield batch, rows if ids is None else ids[rows]


def _filled(rows: Array, index: Index) -> Array:
    """A table without gaps may have been given a metric that takes none."""
    if not (is_gap := np.isnan(rows)).any():
        return rows
    ids = index.ids()
    medians = np.median(index.get(ids[spaced(len(ids), MEDIAN_SAMPLE)]).vectors, axis=0)
    note(f"Filled {counted(int(is_gap.sum()), 'gap')} with the medians of the training rows.")
    return np.where(is_gap, medians, rows)


def protect(output: Path | None, *inputs: str | Path | None, writes_index: bool = False) -> None:
    """Refuse an output that would replace anything but an earlier output of its own sort."""
    if output is None:
        return
    paths = [Path(source) for source in inputs if source and Path(source).exists()]
    if not writes_index and any(path.resolve() == output.resolve().parent for path in paths):
        raise InputError(f"{output} would be among the input's shards. Write it elsewhere.")
    if not output.exists():
        return
    if output.is_dir():
        raise InputError(f"{output} is a folder. Give the name of a file.")
    if any(map(output.samefile, paths)):
        raise InputError(f"Writing to {output} would destroy an input. Give another name.")
    has_content = output.is_file() and output.stat().st_size > 0
    if has_content and Index.is_index_file(output) != writes_index:
        what = "not an index" if writes_index else "an index"
        raise InputError(f"{output} exists and is {what}. Give another name, or remove it.")


@contextmanager
def connected(scheduler: str | None) -> Iterator["Client | None"]:
    """Open a Dask client, or None without an address."""
    if scheduler is None:
        yield None
        return
    try:
        distributed = extra("distributed", "cluster")
        client = distributed.Client(scheduler, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"No Dask scheduler answers at {scheduler} ({error}). Check the address."
        ) from None
    with client:
        yield client


@contextmanager
def opened(path: Path | str, scheduler: str | None) -> Iterator[Index]:
    """Load an index, on a scheduler's workers if there is an address."""
    with connected(scheduler) as client:
        index = Index.load(path, client=client)
        if client and not index.is_sharded:
            raise InputError(f"{path} has no shards for workers to hold. Leave out --scheduler.")
        yield index


def lines(path: Path) -> list[str]:
    """Return the ids in a text file."""
    try:
        return [line.strip() for line in path.read_text("utf-8-sig").splitlines() if line.strip()]
    except (OSError, UnicodeError) as error:
        raise FileError(f"Cannot read {path} ({error}). Give UTF-8 text, one id a line.") from None
