"""A report's plots. They draw no text of the user's."""

from dataclasses import replace
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import (
    EngFormatter,
    LogLocator,
    NullFormatter,
    PercentFormatter,
    ScalarFormatter,
)

from ann_knn.config import CALIBRATED
from ann_knn.evaluation.report import Confidence, Report, Result
from ann_knn.evaluation.reports import verdict
from ann_knn.kinds.registry import KINDS
from ann_knn.support.sizes import format_size

# Okabe and Ito's colours, which stay distinct under colour blindness.
COLOURS = ("#e69f00", "#56b4e9", "#009e73", "#0072b2", "#cc79a7", "#d55e00")
MARKERS = "os^vPo"
APPROXIMATE = [name for name, kind in KINDS.items() if kind.approximates]
BARS_OF_ROOM = 6  # so that a few bars are no thicker than many
SMALLEST_AREA, LARGEST_AREA = 12, 200  # of a point, in square points
NAMED_SHARES = (0.7, 0.9)  # of the rows labelled, where the plot names the least confidence
MIN_SPAN = 0.02  # of an axis of shares
INK, GREY = "#222222", "#8a8a8a"


def main(report: Report) -> Figure:
    """Plot quality against throughput."""
    figures = ["accuracy", "recall"] if report.labelled else ["recall"]
    figure = Figure(figsize=(10, 4.6), layout="constrained")
    for axes, name in zip(figure.subplots(1, len(figures), squeeze=False)[0], figures, strict=True):
        _against_throughput(axes, report, name)
    handles, labels = figure.axes[0].get_legend_handles_labels()
    figure.legend(
        handles, labels, loc="outside lower center", ncols=9, frameon=False, columnspacing=1.3
    )
    return figure


def titled(report: Report) -> Figure:
    """Return the main plot under the report's conclusion."""
    figure = main(report)
    lines = (
        verdict.title(replace(report, name="")),
        verdict.headline(report),
        verdict.subject(report),
    )
    figure.suptitle("\n".join(lines), x=0.01, ha="left")
    return figure


def shown_results(report: Report) -> list[Result]:
    """Return the results that are points of the main plot."""
    return [r for r in report.results if not r.fell_back or r is report.best]


def _cover_interval(axes: Axes, interval: list[float] | None) -> None:
    """Shade the 95% interval and keep it in view, so that noise looks as small as it is."""
    if interval:
        low, high = interval
        axes.axhspan(low, high, color=GREY, alpha=0.12, lw=0, label="95% interval")
        bottom, top = axes.get_ylim()
        margin = max(high - low, MIN_SPAN) / 2
        axes.set_ylim(min(bottom, low - margin), max(top, min(high + margin, 1 + margin / 4)))


def _against_throughput(axes: Axes, report: Report, name: str) -> None:
    def points(results: list[Result]) -> tuple[list[float], list[float]]:
        return [r.queries_per_second for r in results], [getattr(r, name) for r in results]

    shown = shown_results(report)
    for kind in APPROXIMATE:
        if own := [result for result in shown if result.kind == kind]:
            style = _style(kind)
            axes.plot(*points([r for r in own if "recall" in r.target]), lw=0.8, ms=0, **style)
            axes.plot(*points(own), ls="", ms=5.5, label=kind, **style)
    exact = [result for result in shown if result.exact]
    axes.axhline(getattr(exact[0], name), color=INK, ls=":", lw=0.9)
    axes.plot(*points(exact), "D", color=INK, ms=5, label="exact search")
    for result in exact:
        where = result.queries_per_second, getattr(result, name)
        axes.annotate(result.kind, where, (0, 9), textcoords="offset points", ha="center", size=9)
    chosen = "recommended" if report.command else "this index"
    axes.plot(*points([report.best]), "o", ms=15, mfc="none", mec=INK, mew=1.4, label=chosen)
    axes.margins(0.08, 0.14)
    _cover_interval(axes, getattr(exact[0], f"{name}_interval"))
    is_found = name == "recall" and report.labelled
    axes.set(
        xscale="log",
        xlabel="queries a second",
        ylabel="true neighbours found" if is_found else name,
    )
    _set_ticks(axes)
    _tidy(axes)


def _style(kind: str) -> dict[str, Any]:
    place = APPROXIMATE.index(kind) % len(COLOURS)
    return {"color": COLOURS[place], "marker": MARKERS[place]}


def _set_ticks(axes: Axes) -> None:
    """Rates get more ticks the narrower their range is, and shares get none above 1."""
    slowest, fastest = axes.get_xlim()
    multiples: tuple[int, ...] = (1, 2, 3, 5, 7)
    if fastest > 20 * slowest:
        multiples = (1,) if fastest > 300 * slowest else (1, 3)
    axes.xaxis.set_major_locator(LogLocator(subs=multiples))
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    axes.xaxis.set_minor_formatter(NullFormatter())
    axes.yaxis.set_major_formatter(ScalarFormatter(useOffset=False))
    low, high = axes.get_ylim()
    axes.set_yticks([tick for tick in axes.get_yticks() if low <= tick <= min(high, 1 + 1e-9)])


def sizes(report: Report) -> Figure:
    """Plot the size of each kind's index."""
    figure = Figure(figsize=(5, 3.3), layout="constrained")
    axes = figure.subplots()
    size = {r.kind: r.bytes for r in sorted(report.results, key=lambda result: -result.bytes)}
    colours = [_style(kind)["color"] if kind in APPROXIMATE else INK for kind in size]
    bars = axes.barh(list(size), list(size.values()), 0.6, color=colours)
    axes.bar_label(bars, [format_size(value) for value in size.values()], padding=4)
    axes.set(
        xticks=[],
        xlim=(0, 1.2 * max(size.values())),
        ylim=(min(-0.6, len(size) - BARS_OF_ROOM), len(size) - 0.4),
    )
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
    return figure


def against_k(report: Report) -> Figure:
    """Plot exact search's accuracy against k."""
    figure = Figure(figsize=(5, 3.3), layout="constrained")
    axes = figure.subplots()
    ks = [at.k for at in report.by_k]
    axes.plot(
        ks, [at.accuracy for at in report.by_k], "o-", color=COLOURS[3], ms=4, label="test rows"
    )
    training = [at.training_accuracy for at in report.by_k]
    axes.plot(ks, training, "--", color=GREY, label="training rows, each left out")
    if report.weights == CALIBRATED:
        accuracy = report.results[0].accuracy or 0
        axes.axhline(accuracy, color=COLOURS[2], lw=1.2, label="calibrated weights, test rows")
    else:
        axes.axvline(report.k, color=INK, ls=":", lw=0.9, label=f"k = {report.k}")
    _cover_interval(axes, report.results[0].accuracy_interval)
    axes.set(xscale="log", xlabel="k", ylabel="accuracy")
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    axes.xaxis.set_major_formatter("{x:g}")
    axes.xaxis.set_minor_formatter(NullFormatter())
    axes.yaxis.set_major_formatter(ScalarFormatter(useOffset=False))
    axes.legend(frameon=False)
    _tidy(axes)
    return figure


def reliability(confidence: Confidence) -> Figure:
    """Plot accuracy against confidence. The area of a point follows its number of rows."""
    figure = Figure(figsize=(5, 3.3), layout="constrained")
    axes = figure.subplots()
    stated, accuracy, rows = zip(*confidence.reliability, strict=True)
    areas = [SMALLEST_AREA + LARGEST_AREA * count / max(rows) for count in rows]
    axes.plot([0, 1], [0, 1], ":", color=INK, lw=0.9, label="perfectly calibrated")
    axes.scatter(stated, accuracy, areas, color=COLOURS[3], alpha=0.8, label="test rows, in bins")
    axes.set(xlabel="confidence", ylabel="accuracy")
    axes.legend(frameon=False, markerscale=0.5)
    _tidy(axes)
    return figure


def against_coverage(confidence: Confidence) -> Figure:
    """Plot the accuracy of the labels that are left, as doubtful rows go unlabelled."""
    figure = Figure(figsize=(5, 3.3), layout="constrained")
    axes = figure.subplots()
    points = confidence.by_min_confidence
    _, labelled, accuracy = zip(*points, strict=True)
    axes.plot(labelled, accuracy, ".-", color=COLOURS[3], ms=3)
    for share in NAMED_SHARES:
        point = min(points, key=lambda point: abs(point.labelled - share))
        where = point.labelled, point.accuracy
        text = f"confidence {point.min_confidence:.3g}"
        axes.plot(*where, "o", color=INK, ms=4)
        axes.annotate(text, where, (-6, -12), textcoords="offset points", ha="right", size=9)
    axes.set(
        xlabel="rows labelled, the most confident first", ylabel="their accuracy", xlim=(0, 1.03)
    )
    axes.set_ylim(bottom=min(axes.get_ylim()[0], max(accuracy) - MIN_SPAN))
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    axes.yaxis.set_major_formatter(ScalarFormatter(useOffset=False))
    _tidy(axes)
    return figure


def _tidy(axes: Axes) -> None:
    axes.grid(alpha=0.2)
    axes.spines[["top", "right"]].set_visible(False)
