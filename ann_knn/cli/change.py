"""The commands that change a saved index. Each holds the file's lock from reading to saving."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from ann_knn.cli import options as o
from ann_knn.cli.info import describe
from ann_knn.cli.output import note, plain, print_json
from ann_knn.cli.reading import LABELS, METADATA, reads
from ann_knn.cli.running import running
from ann_knn.errors import InputError


@reads(LABELS, METADATA)
def add(
    choices: Any,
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
            columns, before = index.snapshot.columns, len(index)
            unlabelled = columns.classes is None and not (choices.label or choices.label_file)
            choices = replace(choices, no_label=choices.no_label or unlabelled)
            table = files.read(data, choices, files.layout_of(index))
            labels = None if unlabelled else files.labels_of(table, data, "--label-file")
            if table.counted and not replacing:
                table.ids = None
            ids = index.add(
                table.X,
                files.typed_like(columns.ids, table.ids),
                files.typed_like(columns.classes, labels),
                {
                    name: files.metadata_like(columns.metadata.get(name), values)
                    for name, values in table.metadata.items()
                },
                replace=replacing,
            ).tolist()
        replaced = before + len(ids) - len(index)
        done = f"Added {_rows(len(ids) - replaced)}" + f", replaced {replaced:,}" * bool(replaced)
        if table.ids is None:
            done += f", with ids {ids[0]} to {ids[-1]}" if len(ids) > 1 else f", with id {ids[0]}"
        _report(index, path, done, {"ids": ids, "replaced": replaced}, as_json)


def remove(
    path: o.IndexFile,
    ids: Annotated[list[str] | None, Argument(metavar="[ID]...", help="Of the rows.")] = None,
    id_file: Annotated[
        Path | None, Option(metavar="FILE", help="Or a text file with one id a line.")
    ] = None,
    where: o.Where = None,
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
        from ann_knn.index import Index

        if bool(ids or id_file) == bool(where):
            raise InputError("Say which rows to remove: by their ids, or else with --where.")
        texts = [*(ids or ()), *(files.lines(id_file) if id_file else ())]
        with Index.editing(path) as index:
            before = len(index)
            index.remove(index.ids(files.where(index, where)) if where else files.ids(index, texts))
        count = before - len(index)
        _report(index, path, f"Removed {_rows(count)}", {"removed": count}, as_json)


def rebuild(
    path: o.IndexFile,
    kind: Annotated[str | None, Option(metavar="K", help="Change to this kind.")] = None,
    recall: Annotated[float | None, Option(metavar="R", help="Change to this recall.")] = None,
    memory: o.Memory = None,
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
        from ann_knn.index import Index

        with Index.editing(path) as index:
            index.rebuild(kind, recall, memory)
        if as_json:
            print_json(index.info())
        else:
            print(f"Rebuilt {plain(path)}\n{describe(index.info())}")


def _rows(count: int) -> str:
    return f"{count:,} row{'s' * (count != 1)}"


def _report(index: Any, path: Path, done: str, facts: dict[str, Any], as_json: bool) -> None:
    info = index.info()
    if as_json:
        print_json(info | facts)
    else:
        print(plain(f"{done}. {path} now has {_rows(len(index))}."))
    if info["rebuild_pays"]:
        note(
            f"`ann-knn rebuild` would make searches about {info['rebuild_gain']:.1f} times as fast."
        )
