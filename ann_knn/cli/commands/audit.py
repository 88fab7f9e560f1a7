"""`ann-knn audit`."""

from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from ann_knn.cli import options as o
from ann_knn.cli.output import note, plain, print_json
from ann_knn.cli.reading import LABELS, reads
from ann_knn.cli.running import running

if TYPE_CHECKING:
    from ann_knn.evaluation.auditing import Finding
    from ann_knn.index import Index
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
    near: Annotated[
        float | None,
        Option(metavar="DISTANCE", help="Rows within this distance are near-duplicates."),
    ] = None,
    show: o.Show = None,
    top: Annotated[
        int | None,
        Option(metavar="N", help="The most of each type: 10 in a table, and all elsewhere."),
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
        from ann_knn.cli import files, showing
        from ann_knn.evaluation import auditing
        from ann_knn.index import Index
        from ann_knn.support import validation, writing

        files.protect(output, path, against, reading.label_file)
        writing.check(output)
        if top is not None:
            validation.whole_number(top, "--top")
        index = Index.load(path)
        shown = [name for name in showing.shown_columns(index, show) if name != "label"]
        if against:
            table = files.read(against, reading, files.layout_of(index))
            labels = index.schema.convert_labels(table.labels)
            report = auditing.audit(index, table.rows, labels, files.ids_of(table), near=near)
        else:
            report = auditing.audit(index, near=near)

        sorts = {sort: found for sort in TITLES if (found := getattr(report, sort)) is not None}
        listed = top if output or as_json else top or SHOWN
        rows = {sort: _described(found[:listed], index, shown) for sort, found in sorts.items()}
        extra = [
            f"{side}{showing.title(name, COLUMNS)}" for name in shown for side in ("", "other_")
        ]
        if output:
            flat = [row for found in rows.values() for row in found]
            writing.write(
                [{name: [row[name] for row in flat] for name in (*COLUMNS, *extra)}],
                output,
                as_json,
            )
            counts = (f"{len(found):,} {TITLES[sort][0]}" for sort, found in sorts.items())
            note(f"{', '.join(counts)}.")
        elif as_json:
            print_json({"rows": report.rows, "labels": [], "duplicates": [], "leaks": None} | rows)
        else:
            _print(rows, {sort: len(found) for sort, found in sorts.items()}, extra)


def _described(findings: list["Finding"], index: "Index", shown: list[str]) -> list[dict[str, Any]]:
    """The findings as records, with the shown columns of the stored rows that they name."""
    from ann_knn.cli import showing

    rows = [finding.to_dict() for finding in findings]
    for side, key in (("", "id"), ("other_", "other_id")) if shown else ():
        stored = [
            row for row in rows if row[key] is not None and (side or row["finding"] != "leak")
        ]
        values = showing.stored_values(index.get([row[key] for row in stored]), shown)
        for name in shown:
            title = side + showing.title(name, COLUMNS)
            for row in rows:
                row[title] = None
            for row, value in zip(stored, values[name], strict=True):
                row[title] = value
    return rows


def _print(
    sorts: dict[str, list[dict[str, Any]]], counts: dict[str, int], extra: list[str]
) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Column, Table

    console = Console(highlight=False, markup=False, emoji=False)
    for sort, found in sorts.items():
        title, names = TITLES[sort]
        more = f"; the first {len(found)}, and -o writes all" if counts[sort] > len(found) else ""
        console.print(f"{title.capitalize()}: {counts[sort]:,}{more}", style="bold")
        names = tuple(n for n in (*names, *extra) if any(row[n] is not None for row in found))
        columns = (Column(name.replace("_", " "), overflow="fold") for name in names)
        table = Table(*columns, box=box.SIMPLE_HEAD, show_edge=False, padding=(0, 1, 0, 0))
        for row in found:
            values = (row[name] for name in names)
            table.add_row(*(f"{v:.3g}" if type(v) is float else plain(v) for v in values))
        if found:
            console.print(table)
        console.print()
