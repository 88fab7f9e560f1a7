"""An evaluation on a terminal, in 80 columns."""

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from ann_knn.cli.output import plain, size
from ann_knn.evaluation import Report, Result

FIGURES = ("acc.", "F1", "recall", "agree", "q/s", "speed", "ms", "build", "size")
MOST_CLASSES = 10


def print_report(report: Report, saved: bool) -> None:
    console = Console(highlight=False, markup=False, emoji=False)
    console.width = max(console.width, 80)  # wrapped lines read better than cut figures
    flat, best = report.results[0], report.results[report.recommended]
    splits = f", mean of {report.repeats} splits" if report.repeats > 1 else ""
    console.print(
        f"{report.train_rows:,} training rows, {report.test_rows:,} test rows, "
        f"{report.metric}, k = {report.k}{splits}\n"
    )
    console.print(_results(report))
    console.print(
        "F1 is the macro mean; agree, the share of predictions equal to flat's;\n"
        "q/s, queries a second in a batch; speed, that against flat; ms, one query alone.",
        style="dim",
    )
    fallbacks: dict[str, list[str]] = {}
    for result in filter(_fell_back, report.results):
        fallbacks.setdefault(_target(result), []).append(result.kind)
    for target, kinds in fallbacks.items():
        console.print(f"At {target}, these search exactly: {', '.join(kinds)}.", style="dim")
    if fallbacks:
        console.print("The rows are too few, or too hard, to show that less would do.", style="dim")
    console.print()
    console.print(_classes([flat] if best is flat else [flat, best]))
    verdict = "is how this index predicts" if saved else "is the fastest that keeps the promise"
    detail = (
        f": {best.speedup:.1f} times flat's speed,\n"
        f"  with accuracy {best.accuracy:.4f} against {flat.accuracy:.4f}"
    )
    console.print(f"\n* {best.kind} {verdict}{'' if best is flat else detail}.", style="bold")


def _fell_back(result: Result) -> bool:
    return "exact" in result.settings


def _target(result: Result) -> str:
    for name, value in result.target.items():
        return f"{name.removesuffix('ment')} {value:g}"
    return "exact"


def _table() -> Table:
    return Table(box=box.SIMPLE_HEAD, padding=0, show_edge=False)


def _results(report: Report) -> Table:
    table = _table()
    table.add_column("  kind", no_wrap=True)
    table.add_column("tuned for", no_wrap=True)
    for figure in FIGURES:
        table.add_column(figure, justify="right", no_wrap=True)
    for place, result in enumerate(report.results):
        best = place == report.recommended
        if _fell_back(result) and not best:
            continue
        table.add_row(
            f"{'*' if best else ' '} {result.kind}",
            _target(result),
            *(
                f"{share:.4f}"
                for share in (result.accuracy, result.f1_macro, result.recall, result.agreement)
            ),
            _rate(result.queries_per_second),
            f"{_short(result.speedup, 1)}x",
            _short(result.latency_ms, 2),
            f"{_short(result.build_seconds, 1)}s" if result.build_seconds else "-",
            size(result.bytes, gap=""),
            style="bold green" if best else None,
        )
    return table


def _classes(results: list[Result]) -> Table:
    table = _table()
    table.add_column("", no_wrap=True, max_width=56)
    for result in results:
        table.add_column(result.kind, justify="right", min_width=9)
    table.add_row("accuracy", *(f"{result.accuracy:.6f}" for result in results))
    if results[0].accuracy_variance is not None:
        table.add_row("  its variance", *(f"{result.accuracy_variance:.6f}" for result in results))
    table.add_row("macro F1", *(f"{result.f1_macro:.6f}" for result in results))
    table.add_row("weighted F1", *(f"{result.f1_weighted:.6f}" for result in results))
    scores = results[0].f1_per_class
    weakest = set(sorted(scores, key=scores.__getitem__)[:MOST_CLASSES])
    for name in filter(weakest.__contains__, scores):
        figures = (f"{result.f1_per_class.get(name, 0):.6f}" for result in results)
        table.add_row(Text(f"F1 of {plain(name)}"), *figures)
    if len(scores) > MOST_CLASSES:
        table.add_row(f"(the weakest of {len(scores):,} classes; --json has all)", style="dim")
    return table


def _short(value: float, decimals: int) -> str:
    return f"{value:.{decimals if value < 9.95 else 0}f}"


def _rate(value: float) -> str:
    if value >= 999_500:
        return f"{_short(value / 1e6, 1)}M"
    return f"{_short(value / 1e3, 1)}k" if value >= 999.5 else f"{value:.0f}"
