"""`ann-knn sync` and `ann-knn export`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from ann_knn.cli import options as o
from ann_knn.cli.output import counted, note, plain, print_json
from ann_knn.cli.running import running


def sync(
    path: o.IndexFile,
    folder: Annotated[Path, Argument(metavar="FOLDER", help="The documents as they are now.")],
    encoding: Annotated[
        str | None, Option(metavar="NAME", help="Of text; UTF-8 by default.")
    ] = None,
    as_json: o.Json = False,
    threads: o.Threads = None,
) -> None:
    """Bring an index in step with its folder of documents, embedding only what changed.

    \b
    Examples:
      ann-knn sync indexes/manual.knn manual/
    """
    with running(threads):
        from ann_knn.index import Index
        from ann_knn.readers import ReadOptions

        with Index.editing(path) as index:
            done = index.sync(folder, ReadOptions(encoding=encoding).checked().encoding)
        for message in done.notes:
            note(message)
        if as_json:
            print_json(index.info() | done._asdict())
        else:
            changes = f"embedded {done.embedded:,}, and removed {done.removed:,}"
            summary = f"Changed {counted(done.changed, 'passage')}, {changes}."
            print(plain(f"{summary} {path} now has {counted(len(index), 'row')}."))


def export(
    path: o.IndexFile,
    output: Annotated[
        Path, Option("--output", "-o", metavar="FILE", help="Write .parquet, .jsonl or .csv here.")
    ],
    where: o.Where = None,
    threads: o.Threads = None,
) -> None:
    """Write the ids, labels, vectors and metadata to a file that `build` reads back.

    Only Parquet also keeps every type, and the metric and other settings.

    \b
    Examples:
      ann-knn export indexes/train.knn -o rows.parquet
      ann-knn export indexes/train.knn -o sevens.jsonl --where label=7
    """
    with running(threads):
        from ann_knn.cli import files
        from ann_knn.cli.filters import parse_where
        from ann_knn.index import Index

        files.protect(output, path)
        index = Index.load(path)
        count = index.export(output, parse_where(index, where))
        print(plain(f"Wrote {counted(count, 'row')} to {output}."))
