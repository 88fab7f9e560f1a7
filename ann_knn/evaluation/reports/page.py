"""A report as one self-contained HTML page, or as its main plot."""

import io
from base64 import b64encode
from collections.abc import Iterable
from html import escape
from operator import itemgetter
from pathlib import Path

from matplotlib import rc_context
from matplotlib.figure import Figure

from ann_knn.errors import InputError
from ann_knn.evaluation.quality import Example
from ann_knn.evaluation.report import Report
from ann_knn.evaluation.reports import plots, verdict
from ann_knn.support import atomic_files
from ann_knn.support.sizes import format_size

SUFFIXES = (".html", ".png", ".svg")
DPI = 110
LONG_CELL = 20  # characters, past which a cell may break at an underscore
FIRST_CLASSES = 15  # the rest are folded away
STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; color: #222; background: #fff; max-width: 62rem;
  margin: 2rem auto; padding: 0 1rem }
h1 { font-size: 1.6rem; line-height: 1.25; margin: 0 0 .3rem }
h2 { font-size: 1.1rem; margin: 2rem 0 .4rem }
p { margin: .5rem 0; overflow-wrap: anywhere }
pre { background: #f3f4f6; padding: .7rem 1rem; border-radius: 6px; white-space: pre-wrap;
  overflow-wrap: anywhere; user-select: all }
svg { width: 100%; height: auto }
table { border-collapse: collapse; font-variant-numeric: tabular-nums; font-size: .92rem }
th, td { padding: .15rem .5rem; text-align: right; border-bottom: 1px solid #e8e8e8;
  white-space: nowrap }
.text { text-align: left; white-space: normal; overflow-wrap: anywhere; unicode-bidi: isolate;
  min-width: 3.5rem }
.full table { width: 100% }
.full { overflow-x: auto }
.best { font-weight: 600; background: #eaf5ee }
.quiet { color: #666 }
.remark { border-left: 3px solid #e69f00; padding-left: .8rem }
.pair { display: grid; grid-template-columns: repeat(auto-fill, minmax(min(26rem, 100%), 1fr));
  gap: 0 2.5rem }
.pair table { width: 100% }
.pair .text { min-width: 10rem }
.mistake { display: grid; grid-template-columns: repeat(auto-fit, minmax(12rem, 1fr));
  border-bottom: 1px solid #e8e8e8; font-size: .85rem }
figure { margin: 0; padding: .5rem .6rem; overflow-wrap: anywhere; unicode-bidi: isolate }
figure:first-child { background: #fdf3e3 }
figcaption { color: #555; margin-bottom: .2rem }
img { height: 5rem; image-rendering: pixelated }
meter { width: 4.5rem; vertical-align: middle }
summary { cursor: pointer; color: #0072b2; margin: .4rem .5rem }
"""


def check(path: Path) -> None:
    """Refuse a file name whose format cannot be written."""
    if path.suffix.lower() not in SUFFIXES:
        raise InputError(f"A report cannot be written as {path}. End it in {', '.join(SUFFIXES)}.")


def write(report: Report, path: Path) -> None:
    """Write the page or its main plot, by the file's extension."""
    check(path)
    with atomic_files.replacing(path) as file:
        if path.suffix.lower() == ".html":
            file.write(html(report).encode(errors="xmlcharrefreplace"))
        else:
            plots.titled(report).savefig(file, format=path.suffix[1:].lower(), dpi=DPI)


def html(report: Report) -> str:
    """Return the page."""
    title = escape(verdict.title(report))
    parts = [
        f"<h1>{title}</h1>",
        f'<p class="quiet">{escape(verdict.subject(report))}</p>',
        _table([], verdict.quality(report), text=2),
        _remarks(verdict.cautions(report)),
        f'<div class="pair">{_classes(report)}</div>' if report.labelled else "",
        _mistakes(report),
        f'<div class="pair">{_plots(report)}</div>',
        f"<h2>{escape(verdict.headline(report))}</h2>",
        f"<pre>{escape(report.command)}</pre>" if report.command else "",
        _table([], verdict.evidence(report), text=2),
        _remarks(verdict.remarks(report)),
        _svg(plots.main(report)) if len(plots.shown_results(report)) > 1 else "",
        _section("All results", _results(report)),
        f'<div class="pair">{_sizes(report)}</div>',
    ]
    return (
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f"<title>{title}</title><style>{STYLE}</style></head>\n<body>{''.join(parts)}</body></html>\n"
    )


def _remarks(lines: list[str]) -> str:
    return "".join(f'<p class="remark">{escape(line)}</p>' for line in lines)


def _plots(report: Report) -> str:
    """Those that have more than one point."""
    confidence, figures = report.confidence, {}
    if confidence and len(confidence.reliability) > 1:
        figures["Reliability diagram"] = plots.reliability(confidence)
    if confidence and len(confidence.by_min_confidence) > 1:
        figures["Accuracy against coverage"] = plots.against_coverage(confidence)
    if len(report.by_k) > 1:
        figures["Accuracy against k"] = plots.against_k(report)
    return "".join(_section(title, _svg(figure)) for title, figure in figures.items())


def _sizes(report: Report) -> str:
    has_several = len({result.kind for result in report.results}) > 1
    return _section("Size of the saved index", _svg(plots.sizes(report))) if has_several else ""


def _mistakes(report: Report) -> str:
    lines = []
    for example, predicted, confidence, neighbors in report.quality.mistakes:
        sure = "" if confidence is None else f", at {confidence:.0%}"
        caption = f"<b>{_cell(example.label)}</b>, taken for <b>{_cell(predicted)}</b>{sure}"
        cells = [_example(example, caption), *(_example(n, _cell(n.label)) for n in neighbors)]
        lines.append(f'<div class="mistake">{"".join(cells)}</div>\n')
    title = "The most confident mistakes" if report.labelled else "The largest errors"
    about = '<p class="quiet">Each test row comes first, and then its nearest training rows.</p>'
    return _section(title, about + "".join(lines)) if lines else ""


def _example(example: Example, caption: str) -> str:
    content = escape(example.text or f"row {example.row:,}")
    if example.thumbnail:
        source = f"data:image/png;base64,{b64encode(example.thumbnail).decode()}"
        content = f'<img src="{source}" alt="row {example.row:,}">'
    return f"<figure><figcaption>{caption}</figcaption>{content}</figure>"


def _classes(report: Report) -> str:
    best, f1 = report.best, report.results[0].f1_per_class
    header = ["class", "rows", "precision", "recall", "F1", ""]
    rows = [
        [name, f"{count:,}", f"{precision:.3f}", f"{recall:.3f}", f"{f1[name]:.3f}", f1[name]]
        for name, count, _, precision, recall in report.quality.classes
    ]
    rows.sort(key=itemgetter(-1))
    scores = _table(header, rows[:FIRST_CLASSES])
    if rest := rows[FIRST_CLASSES:]:
        scores += f"<details><summary>{len(rest):,} more</summary>{_table(header, rest)}</details>"
    mistakes = [[c["label"], c["predicted"], f"{c['rows']:,}"] for c in best.confusions]
    confusions = _table(["class", "taken for", "rows"], mistakes, text=2) or "<p>None.</p>"
    return _section("Each class, weakest first", scores) + _section(
        "Commonest confusions", confusions
    )


def _results(report: Report) -> str:
    figures = {"accuracy": "accuracy", "macro F1": "f1_macro", "agreement": "agreement"}
    figures = figures | {"neighbours found": "recall"} if report.labelled else {"recall": "recall"}
    if report.best.r2 is not None:
        figures = {"R²": "r2"} | figures
    shown = [each for each in report.results if not each.fell_back or each is report.best]
    header = ["kind", "tuned for", *figures, "queries/s", "speed", "ms alone", "build", "size"]
    rows = [
        [
            result.kind,
            verdict.tuned_for(report, result) + (", so exact" if result.fell_back else ""),
            *(f"{getattr(result, name):.4f}" for name in figures.values()),
            f"{float(f'{result.queries_per_second:.3g}'):,.0f}",
            f"{result.speedup:.1f}x",
            f"{result.latency_ms:.2f}",
            f"{result.build_seconds:.1f} s" if result.build_seconds else "",
            format_size(result.bytes),
        ]
        for result in shown
    ]
    return _table(header, rows, text=2, marked=shown.index(report.best))


def _section(title: str, content: str) -> str:
    return f'<section class="full"><h2>{title}</h2>{content}</section>\n'


def _table(
    header: list[str], rows: Iterable[Iterable[object]], text: int = 1, marked: int | None = None
) -> str:
    """The first `text` columns hold words. The row at `marked` stands out."""

    def line(cells: Iterable[object], tag: str, style: str = "") -> str:
        parts = []
        for place, cell in enumerate(cells):
            alignment = "text" if place < text else ""
            parts.append(f'<{tag} class="{alignment}">{_cell(cell)}</{tag}>')
        return f'<tr class="{style}">{"".join(parts)}</tr>\n'

    body = [line(row, "td", "best" if place == marked else "") for place, row in enumerate(rows)]
    if not body:
        return ""
    head = line(header, "th") if header else ""
    return f"<table>{head}{''.join(body)}</table>"


def _cell(value: object) -> str:
    """A float becomes a bar, and anything else is escaped."""
    if isinstance(value, float):
        return f'<meter value="{value:.3f}"></meter>'
    text = escape(str(value))
    return text.replace("_", "_<wbr>") if len(text) > LONG_CELL else text


def _svg(figure: Figure) -> str:
    text = io.StringIO()
    with rc_context({"svg.fonttype": "none"}):  # text stays text, in the reader's fonts
        metadata = dict.fromkeys(("Creator", "Date", "Format", "Type"))
        figure.savefig(text, format="svg", metadata=metadata)
    return text.getvalue()[text.getvalue().index("<svg") :]
