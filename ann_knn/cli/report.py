"""An evaluation on a terminal, in 80 columns."""

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from ann_knn.cli.output import plain
from ann_knn.evaluation.relevance import Relevance
from ann_knn.evaluation.report import Report, Result
from ann_knn.evaluation.reports import verdict
from ann_knn.support.sizes import format_size

SHARES = {"acc.": "accuracy", "F1": "f1_macro", verdict.FOUND: "recall", "agree": "agreement"}
MAX_CLASSES = 10
WIDTH = 80


def print_report(report: Report, everything: bool = False) -> None:
    """Print the conclusion, and then the results: each kind's best, or else `everything`."""
    console = Console(highlight=False, markup=False, emoji=False)
    console.width = max(console.width, WIDTH)  # wrapped lines read better than cut figures

    def figures(lines: list[tuple[str, str]]) -> None:
        for name, text in lines:
            console.print(f"  {name:<17}{plain(text)}")

    console.print(plain(verdict.title(report)), style="bold")
    figures(verdict.quality(report))
    figures([("settings", verdict.settings(report)), ("data", verdict.data(report))])
    for caution in verdict.cautions(report):
        console.print(f"\n{plain(caution)}")
    if report.labelled:
        console.print("", _classes(report))
    if len([at for at in report.by_k if at.asked]) > 1:
        console.print("", _by_k(report))

    console.print(f"\n* {verdict.headline(report)}", style="bold")
    figures(verdict.evidence(report))
    if report.command:
        console.print(f"\n  {plain(report.command)}", style="green", soft_wrap=True)
    for remark in verdict.remarks(report):
        console.print(f"\n{remark}")

    is_saved_index = report.command is None
    results = report.results if everything or is_saved_index else report.best_of_each_kind
    console.print("", _results(report, results))
    notes = ["q/s is queries a second in a batch; speed, that against flat; ms, one alone."]
    if report.labelled:
        notes += ["found is the share of true neighbours; agree, of predictions equal to flat's."]
    if not (everything or is_saved_index):
        notes += ["--all tries more kinds and settings, and shows them all."]
    elif any(result.fell_back for result in results):
        notes += ["Not listed: settings that had to search exactly to keep their target."]
    console.print("\n".join(notes), style="dim")


def print_relevance(found: Relevance) -> None:
    """Print each mode's figures."""
    table = _table()
    table.add_column("mode")
    for name in ("nDCG@10", "recall@100", "MRR@10"):
        table.add_column(f"  {name}", justify="right")
    for mode, scores in found.modes.items():
        table.add_row(mode, *(f"{score:.4f}" for score in scores.values()))
    console = Console(highlight=False, markup=False, emoji=False)
    console.print(table)
    console.print(f"These are means over {found.queries:,} judged queries.", style="dim")
    if found.missing:
        console.print(f"{found.missing:,} relevant ids are not in the index, and count as missed.")


def _table() -> Table:
    return Table(box=box.SIMPLE_HEAD, padding=0, show_edge=False)


def _results(report: Report, results: list[Result]) -> Table:
    table = _table()
    shares = SHARES if report.labelled else {"recall": "recall"}
    if report.best.r2 is not None:
        shares = {"R²": "r2"} | shares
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
            verdict.tuned_for(report, result).replace("agreement", "agree"),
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
    table, exact, classes = _table(), report.results[0], report.quality.classes
    table.add_column("class", no_wrap=True, max_width=44)
    for name in ("rows", " precision", " recall", "F1"):
        table.add_column(name, justify="right", min_width=6)
    weakest = sorted(classes, key=lambda each: exact.f1_per_class[each.name])[:MAX_CLASSES]
    for name, rows, _, precision, recall in filter(weakest.__contains__, classes):
        shares = f"{precision:.3f}", f"{recall:.3f}", f" {exact.f1_per_class[name]:.3f}"
        table.add_row(Text(plain(name)), f"{rows:,}", *shares)
    if len(classes) > MAX_CLASSES:
        table.add_row(f"(the weakest of {len(classes):,}; --json has all)", style="dim")
    table.add_row("macro F1", "", "", "", f"{exact.f1_macro:.4f}")
    table.add_row("weighted F1", "", "", "", f"{exact.f1_weighted:.4f}")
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
