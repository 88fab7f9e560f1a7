"""An evaluation on a terminal, in 80 columns."""

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from ann_knn.cli.output import plain
from ann_knn.evaluation.report import Report, Result
from ann_knn.evaluation.reports import verdict
from ann_knn.support.sizes import format_size

SHARES = {"acc.": "accuracy", "F1": "f1_macro", "recall": "recall", "agree": "agreement"}
MOST_CLASSES = 10
WIDTH = 80


def print_report(report: Report, everything: bool = False) -> None:
    """Print the conclusion, and then the results: each kind's best, or else `everything`."""
    console = Console(highlight=False, markup=False, emoji=False)
    console.width = max(console.width, WIDTH)  # wrapped lines read better than cut figures
    console.print(f"* {verdict.headline(report)}", style="bold")
    subject = [("settings", verdict.settings(report)), ("data", verdict.data(report))]
    for name, text in [*subject, *verdict.evidence(report)]:
        console.print(f"  {name:<15}{plain(text)}")
    if report.command:
        console.print(f"\n  {plain(report.command)}", style="green", soft_wrap=True)
    for remark in verdict.remarks(report):
        console.print(f"\n{remark}")

    is_saved_index = report.command is None
    results = report.results if everything or is_saved_index else report.best_of_each_kind
    console.print("", _results(report, results))
    notes = ["q/s is queries a second in a batch; speed, that against flat; ms, one alone."]
    if report.labelled:
        notes.insert(0, "F1 is the macro mean; agree, the share of predictions equal to flat's.")
    if len(results) < len(report.results):
        notes += ["--all shows every setting that was tried."]
    elif any(result.fell_back for result in results):
        notes += ["Not listed: settings that had to search exactly to keep their target."]
    console.print("\n".join(notes), style="dim")
    if report.labelled:
        console.print("", _classes(report))
    if len([at for at in report.by_k if at.asked]) > 1:
        console.print("", _by_k(report))


def _table() -> Table:
    return Table(box=box.SIMPLE_HEAD, padding=0, show_edge=False)


def _results(report: Report, results: list[Result]) -> Table:
    table = _table()
    shares = SHARES if report.labelled else {"recall": "recall"}
    table.add_column("  kind", no_wrap=True)
    table.add_column("tuned for", no_wrap=True)
    for figure in (*shares, "q/s", "speed", "ms", "build", "size"):
        table.add_column(figure, justify="right", no_wrap=True)
    for result in results:
        best = result is report.best
        if result.fell_back and not best:
            continue
        table.add_row(
            f"{'*' if best else ' '} {result.kind}",
            result.tuned_for.replace("agreement", "agree"),
            *(f"{getattr(result, name):.4f}" for name in shares.values()),
            _rate(result.queries_per_second),
            f"{_short(result.speedup, 1)}x",
            _short(result.latency_ms, 2),
            f"{_short(result.build_seconds, 1)}s" if result.build_seconds else "-",
            format_size(result.bytes, gap=""),
            style="bold green" if best else None,
        )
    return table


def _classes(report: Report) -> Table:
    table = _table()
    results: list[Result] = report.results[:1]
    if not report.best.exact:
        results.append(report.best)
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


def _by_k(report: Report) -> Table:
    table = _table()
    for name in ("k", " accuracy", " macro F1", " on training rows"):
        table.add_column(name, justify="right")
    for at in report.by_k:
        if at.asked:
            figures = (f"{share:.4f}" for share in (at.accuracy, at.f1_macro, at.training_accuracy))
            table.add_row(f"* {at.k}" if at.k == report.k else str(at.k), *figures)
    return table


def _short(value: float, decimals: int) -> str:
    return f"{value:.{decimals if value < 9.95 else 0}f}"


def _rate(value: float) -> str:
    if value >= 999_500:
        return f"{_short(value / 1e6, 1)}M"
    return f"{_short(value / 1e3, 1)}k" if value >= 999.5 else f"{value:.0f}"
