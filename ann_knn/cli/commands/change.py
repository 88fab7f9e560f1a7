"""The commands that change a saved index. Each holds the file's lock from reading to saving."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from ann_knn.cli import options as o
from ann_knn.cli.output import counted, note, plain, print_json
from ann_knn.cli.reading import LABELS, METADATA, UPDATES, reads
from ann_knn.cli.running import running
from ann_knn.errors import InputError

if TYPE_CHECKING:
    from ann_knn.index import Index
    from ann_knn.readers import ReadOptions


@reads(LABELS, METADATA)
def add(
    reading: "ReadOptions",
    path: o.IndexFile,
    data: Annotated[str, Argument(metavar="DATA", help="Rows with the index's columns.")],
    replacing: Annotated[
        bool, Option("--replace", help="Replace the rows whose ids are there already.")
    ] = False,
    as_json: o.Json = False,
    threads: o.Threads = None,
) -> None:
    """Add rows to an index, of new classes too.

    \b
    Examples:
      ann-knn add indexes/train.knn more.csv
      ann-knn add indexes/train.knn corrected.csv --replace
    """
    with running(threads):
        from ann_knn.cli import files
        from ann_knn.index import Index

        with Index.editing(path) as index:
            schema, before = index.schema, len(index)
            unlabelled = not (schema.has_labels or reading.label or reading.label_file)
            reading = replace(
                reading,
                no_label=reading.no_label or unlabelled,
                text_metadata=tuple(schema.text_metadata),
            )
            table = files.read(data, reading, files.layout_of(index))
            labels = None if unlabelled else files.labels_of(table, data, "--label-file")
            given_ids = None if table.ids_are_row_numbers and not replacing else table.ids
            rows = files.rows_of(table, index)
            if not (before or schema.features) and table.layout and table.layout.names:
                rows = dict(zip(table.layout.names, rows[:].T, strict=True))  # for it to learn
            metadata = table.other_metadata
            ids = index.add(
                rows,
                schema.convert_ids(given_ids),
                schema.convert_labels(labels),
                schema.convert_metadata(metadata),
                replace=replacing,
            ).tolist()
        added = len(index) - before
        replaced = len(ids) - added
        done = f"Added {counted(added, 'row')}"
        if replaced:
            done += f", replaced {replaced:,}"
        if given_ids is None:
            done += f", with ids {ids[0]} to {ids[-1]}" if len(ids) > 1 else f", with id {ids[0]}"
        _report(index, path, done, {"ids": ids, "replaced": replaced}, as_json)


@reads(always=UPDATES)
def update(
    reading: "ReadOptions",
    path: o.IndexFile,
    table: Annotated[Path, Argument(metavar="FILE", help="A table such as id,label.")],
    as_json: o.Json = False,
    threads: o.Threads = None,
) -> None:
    """Give stored rows new labels or metadata, from a table with their ids.

    \b
    Examples:
      ann-knn update indexes/train.knn corrections.csv
      ann-knn update indexes/train.knn reviewed.csv --metadata reviewer
    """
    with running(threads):
        from ann_knn.cli import files
        from ann_knn.index import Index
        from ann_knn.readers.updates import read_updates

        with Index.editing(path) as index:
            schema = index.schema
            reading = replace(reading, text_metadata=tuple(schema.text_metadata))
            ids, labels, metadata = read_updates(
                table, reading, files.layout_of(index), schema.metadata
            )
            stored_ids = schema.convert_ids(ids)
            assert stored_ids is not None
            index.update(
                stored_ids, schema.convert_labels(labels), schema.convert_metadata(metadata)
            )
        count = len(set(ids.tolist()))
        _report(index, path, f"Updated {counted(count, 'row')}", {"updated": count}, as_json)


def remove(
    path: o.IndexFile,
    ids: Annotated[list[str] | None, Argument(metavar="[ID]...", help="Of the rows.")] = None,
    id_file: Annotated[
        Path | None, Option(metavar="FILE", help="Or a text file with one id a line.")
    ] = None,
    where: o.Where = None,
    missing: Annotated[
        str, Option(metavar="error|ignore", help="What to do about an id that no row has.")
    ] = "error",
    as_json: o.Json = False,
    threads: o.Threads = None,
) -> None:
    """Remove rows from an index. Their vectors and labels are gone from the file.

    \b
    Examples:
      ann-knn remove indexes/train.knn 17 42
      ann-knn remove indexes/train.knn --where label=spam
    """
    with running(threads):
        from ann_knn.cli import files
        from ann_knn.cli.filters import parse_where
        from ann_knn.index import Index

        if bool(ids or id_file) == bool(where):
            raise InputError("Say which rows to remove: by their ids, or else with --where.")
        texts = [*(ids or ()), *(files.lines(id_file) if id_file else ())]
        with Index.editing(path) as index:
            if where:
                count = index.remove(where=parse_where(index, where, removes=True))
            else:
                count = index.remove(index.schema.parse_ids(texts), missing=missing)
        _report(index, path, f"Removed {counted(count, 'row')}", {"removed": count}, as_json)


def rebuild(
    path: o.IndexFile,
    kind: Annotated[str | None, Option(metavar="K", help="Change to this kind.")] = None,
    recall: Annotated[float | None, Option(metavar="R", help="Change to this recall.")] = None,
    memory: o.Memory = None,
    embed: Annotated[
        str | None, Option(metavar="MODEL", help="Its vectors' model, or that model's new place.")
    ] = None,
    as_json: o.Json = False,
    threads: o.Threads = None,
) -> None:
    """Train an index afresh on the rows that it holds now.

    \b
    Examples:
      ann-knn rebuild indexes/train.knn
      ann-knn rebuild indexes/train.knn --kind exact
    """
    with running(threads):
        from ann_knn.cli.describing import describe
        from ann_knn.index import Index

        with Index.editing(path) as index:
            if embed:
                index.set_model(embed)
            index.rebuild(kind, recall, memory)
        if as_json:
            print_json(index.info())
        else:
            print(f"Rebuilt {plain(path)}\n{describe(index.info())}")


def _report(index: "Index", path: Path, done: str, facts: dict[str, Any], as_json: bool) -> None:
    info = index.info()
    if as_json:
        print_json(info | facts)
    else:
        print(plain(f"{done}. {path} now has {counted(len(index), 'row')}."))
    if info["rebuild_pays"]:
        note(
            f"`ann-knn rebuild` would make searches about {info['rebuild_gain']:.1f} times as fast."
        )
