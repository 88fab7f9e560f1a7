from dataclasses import fields, replace
from typing import Annotated, Any

from typer import Option

from ann_knn.cli import options as o
from ann_knn.cli.output import note, plain, print_json
from ann_knn.cli.reading import LABELS, reads
from ann_knn.cli.running import running

SHOWN = 10
TITLES = {
    "labels": ("likely wrong labels", ("id", "label", "suggested", "score")),
    "duplicates": (
        "duplicates and near-duplicates",
        ("id", "label", "other_id", "other_label", "distance"),
    ),
    "leaks": (
        "test rows that repeat a stored row",
        ("id", "label", "other_id", "other_label", "distance"),
    ),
}


@reads(LABELS)
def audit(
    choices: Any,
    path: o.IndexFile,
    against: Annotated[
        str | None, Option(metavar="TEST", help="Also find these rows' copies in the index.")
    ] = None,
    top: Annotated[
        int | None,
        Option(metavar="N", help="The most of each sort: 10 in a table, and all elsewhere."),
    ] = None,
    output: o.Output = None,
    as_json: o.Json = False,
    threads: o.Threads = None,
) -> None:
    """Find likely wrong labels, duplicates, and leaks into a test set.

    \b
    Examples:
      ann-knn audit indexes/train.knn
      ann-knn audit indexes/train.knn --against test.csv -o findings.csv
    """
    with running(threads):
        from ann_knn import auditing, checks
        from ann_knn.cli import files, results
        from ann_knn.index import Index

        files.protect(output, path, against, choices.label_file)
        results.check(output)
        top = top if top is None else checks.whole(top, "--top")
        index, test = Index.load(path), (None, None, None)
        if against:
            table = files.read(against, choices, files.layout_of(index))
            labels = files.typed_like(index.snapshot.columns.classes, table.labels)
            test = table.X, labels, table.positions if table.ids is None else table.ids  # type: ignore[assignment]
        report = auditing.audit(index, *test)
        sorts = {sort: found for sort in TITLES if (found := getattr(report, sort)) is not None}
        cut = {sort: found[:top] for sort, found in sorts.items()}
        if output:
            rows = [finding for found in cut.values() for finding in found]
            names = [field.name for field in fields(auditing.Finding)]
            results.write([{n: [getattr(row, n) for row in rows] for n in names}], output, as_json)
            note(
                ", ".join(f"{len(found):,} {TITLES[sort][0]}" for sort, found in sorts.items())
                + "."
            )
        elif as_json:
            print_json(replace(report, **cut).to_dict())
        else:
            _print(sorts, top or SHOWN)


def _print(sorts: dict[str, list[Any]], top: int) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Column, Table

    console = Console(highlight=False, markup=False, emoji=False)
    for sort, found in sorts.items():
        title, names = TITLES[sort]
        more = f"; the first {top}, and -o writes all" * (len(found) > top)
        console.print(f"{title.capitalize()}: {len(found):,}{more}", style="bold")
        names = tuple(n for n in names if any(getattr(f, n) is not None for f in found[:top]))
        columns = (Column(name.replace("_", " "), overflow="fold") for name in names)
        table = Table(*columns, box=box.SIMPLE_HEAD, show_edge=False, padding=(0, 1, 0, 0))
        for finding in found[:top]:
            values = (getattr(finding, name) for name in names)
            table.add_row(*(f"{v:.3g}" if isinstance(v, float) else plain(v) for v in values))
        console.print(*[table] * bool(found), "")
