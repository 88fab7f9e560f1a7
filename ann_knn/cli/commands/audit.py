"""`ann-knn audit`."""

from dataclasses import replace
from typing import TYPE_CHECKING, Annotated

from typer import Option

from ann_knn.cli import options as o
from ann_knn.cli.output import note, plain, print_json
from ann_knn.cli.reading import LABELS, reads
from ann_knn.cli.running import running

if TYPE_CHECKING:
    from ann_knn.evaluation.auditing import Finding
    from ann_knn.readers import ReadOptions

SHOWN = 10
COLUMNS = ("finding", "id", "label", "score", "suggested", "other_id", "other_label", "distance")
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
    reading: "ReadOptions",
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
        from ann_knn.cli import files, writing
        from ann_knn.evaluation import auditing
        from ann_knn.index import Index
        from ann_knn.support import validation

        files.protect(output, path, against, reading.label_file)
        writing.check(output)
        if top is not None:
            validation.whole_number(top, "--top")
        index = Index.load(path)
        if against:
            table = files.read(against, reading, files.layout_of(index))
            labels = index.schema.convert_labels(table.labels)
            report = auditing.audit(index, table.X, labels, files.ids_of(table))
        else:
            report = auditing.audit(index)

        sorts = {sort: found for sort in TITLES if (found := getattr(report, sort)) is not None}
        cut = {sort: found[:top] for sort, found in sorts.items()}
        if output:
            rows = [finding.to_dict() for found in cut.values() for finding in found]
            writing.write(
                [{name: [row[name] for row in rows] for name in COLUMNS}], output, as_json
            )
            counts = (f"{len(found):,} {TITLES[sort][0]}" for sort, found in sorts.items())
            note(f"{', '.join(counts)}.")
        elif as_json:
            print_json(replace(report, **cut).to_dict())
        else:
            _print(sorts, top or SHOWN)


def _print(sorts: dict[str, list["Finding"]], top: int) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Column, Table

    console = Console(highlight=False, markup=False, emoji=False)
    for sort, found in sorts.items():
        title, names = TITLES[sort]
        more = f"; the first {top}, and -o writes all" if len(found) > top else ""
        console.print(f"{title.capitalize()}: {len(found):,}{more}", style="bold")
        names = tuple(n for n in names if any(getattr(f, n) is not None for f in found[:top]))
        columns = (Column(name.replace("_", " "), overflow="fold") for name in names)
        table = Table(*columns, box=box.SIMPLE_HEAD, show_edge=False, padding=(0, 1, 0, 0))
        for finding in found[:top]:
            values = (getattr(finding, name) for name in names)
            table.add_row(*(f"{v:.3g}" if isinstance(v, float) else plain(v) for v in values))
        if found:
            console.print(table)
        console.print()
