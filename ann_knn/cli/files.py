"""Reading a command's data, and keeping its output off its input."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from ann_knn import readers, saving, storage, streams
from ann_knn.checks import Array
from ann_knn.cli.output import note
from ann_knn.errors import DamagedFileError, FileError, InputError
from ann_knn.index import Index
from ann_knn.metadata import MetadataColumn
from ann_knn.metadata.conversion import parsed_as
from ann_knn.progress import steps
from ann_knn.readers import Choices, Layout, Table
from ann_knn.readers.sources import extra
from ann_knn.sharding import Sharded
from ann_knn.values import is_text


def read(source: str, choices: Choices, like: Layout | None = None) -> Table:
    for _ in steps([source], "Reading"):
        table = readers.read(source, choices, like)
    rows, features = table.X.shape
    size = f"{rows:,} row{'s' * (rows != 1)} of {features:,} feature{'s' * (features != 1)}"
    unlabelled = ["no label"] * (table.labels is None and not choices.queries)
    note("; ".join([f"Read {source}: {size}", *table.roles, *unlabelled]) + ".")
    for message in table.notes:
        note(message)
    return table


def labels_of(table: Table, source: str, option: str) -> Array:
    if table.labels is None:
        inside = "Name their column with --label" if table.layout else "Save them as y in an .npz"
        raise InputError(f"Found no labels in {source}. {inside}, or give them with {option}.")
    return table.labels


def layout_of(index: Index) -> Layout:
    now = index.snapshot
    return Layout(**now.layout) if now.layout else Layout.plain(index.dimensions, now.features)


def queries(source: str, index: Index, choices: Choices) -> Iterator[tuple[Array, Array]]:
    """Batches of queries, each with their ids."""
    table = read(source, replace(choices, queries=True), layout_of(index))
    ids, start = table.positions if table.ids is None else table.ids, 0
    for batch in streams.batches(table.X):
        rows = np.arange(start, start := start + len(batch))
        yield batch, rows if ids is None else ids[rows]


def protect(output: Path | None, *inputs: str | Path | None, writes_index: bool = False) -> None:
    """An output may replace only an earlier output of its own sort."""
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
    if output.is_file() and output.stat().st_size and storage.is_index(output) != writes_index:
        what = "not an index" if writes_index else "an index"
        raise InputError(f"{output} exists and is {what}. Give another name, or remove it.")


def protect_changes(path: Path) -> None:
    """Refuse to replace an index whose later changes may exist nowhere else."""
    if not storage.is_index(path):
        return
    try:
        edited = saving.was_edited(storage.read_manifest(path))
    except DamagedFileError:
        return
    if edited is False:
        return
    cause = "holds" if edited else "is from an earlier release, and may hold"
    raise InputError(
        f"{path} {cause} rows that were added, corrected or removed after its build. Keep them "
        "with `ann-knn rebuild` or another -o, or discard them with --force."
    )


@contextmanager
def connected(scheduler: str | None) -> Iterator[Any]:
    """A Dask client, or None without an address."""
    if scheduler is None:
        yield None
        return
    try:
        client = extra("distributed", "cluster").Client(scheduler, timeout=10, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"No Dask scheduler answers at {scheduler} ({error}). Check the address."
        ) from None
    with client:
        yield client


@contextmanager
def opened(path: Path | str, scheduler: str | None) -> Iterator[Index]:
    with connected(scheduler) as client:
        index = Index.load(path, client=client)
        if client and not isinstance(index.snapshot.searcher.kind, Sharded):
            raise InputError(f"{path} has no shards for workers to hold. Leave out --scheduler.")
        yield index


def typed_like(known: Array | None, values: Array | None) -> Array | None:
    """A file's 7 is the index's "7", if the index holds text."""
    if known is None or values is None or not is_text(known) or values.dtype.kind in "Ub":
        return values
    texts = (
        None if v is None or v != v else v if isinstance(v, str) else str(v).removesuffix(".0")
        for v in values.tolist()
    )
    return np.array(list(texts), object)


def metadata_like(known: MetadataColumn | None, values: pa.Array) -> pa.Array:
    """A file's 7 is "7" in a column of text, and its text is a date in a column of dates."""
    if known is None or len(known.types) != 1:
        return values
    return parsed_as(values, known.types[0])


def _number(text: str) -> Any:
    for number in (int, float):
        with suppress(ValueError):
            return number(text)
    return text


def _readings(text: str) -> list[Any]:
    """The values that typed text may stand for, the most literal first."""
    boolean = {"true": True, "false": False}.get(text.lower())
    return [text, _number(text) if boolean is None else boolean]


def _matches(index: Index, name: str, text: str) -> list[Any]:
    """The readings of `text` that occur in a column. It is refused if none suits the column."""
    found, refusals = [], []
    for value in _readings(text):
        try:
            if len(index.ids({name: value})):
                found.append(value)
        except InputError as refusal:
            refusals.append(refusal)
    if len(refusals) == len(_readings(text)):
        raise refusals[0]
    return found[:1]


def ids(index: Index, texts: list[str]) -> list[Any]:
    known = index.snapshot.columns.ids
    return texts if known is not None and is_text(known) else [_number(text) for text in texts]


def where(
    index: Index, conditions: list[str] | None, must_match: bool = False
) -> dict[str, list[Any]] | None:
    """COL=A,B lets either value through, and so does naming a column twice."""
    now, wanted = index.snapshot, dict[str, list[Any]]()
    titles = now.layout and now.layout["header"]
    label = (
        titles[now.layout["label"]]
        if titles and now.layout and now.layout["label"] is not None
        else None
    )
    absent = []
    for condition in conditions or ():
        name, equals, text = (part.strip() for part in condition.partition("="))
        if not equals:
            raise InputError(f"--where is {condition!r}. Give a column and a value, as in lang=en.")
        name = "label" if name == label else name
        values = wanted.setdefault(name, [])
        if "," in text:  # the comma may be part of one value
            with suppress(InputError):
                if whole := _matches(index, name, text):
                    values += whole
                    continue
        for each in map(str.strip, text.split(",")):
            if not (found := _matches(index, name, each)):
                absent.append(f"No row has the value {each!r} in column {name!r}.")
            values += found
    if must_match and absent and not all(wanted.values()):
        raise InputError(f"{absent[0]} So none can vote. Check its spelling.")
    for message in absent:
        note(message)
    return wanted or None


def lines(path: Path) -> list[str]:
    try:
        return [line.strip() for line in path.read_text("utf-8-sig").splitlines() if line.strip()]
    except (OSError, UnicodeError) as error:
        raise FileError(f"Cannot read {path} ({error}). Give UTF-8 text, one id a line.") from None
