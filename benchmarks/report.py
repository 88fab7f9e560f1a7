"""Results to the tables of docs/benchmarks.md, and the plot beside it."""

import platform
import re
from importlib.metadata import version
from pathlib import Path

import faiss
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, NullLocator

from ann_knn import kernel

DOCS = Path(__file__).parent.parent / "docs"
SETS = {
    "fashion-mnist": "Fashion-MNIST",
    "wordnet": "WordNet",
    "mnist": "MNIST",
    "banking77": "Banking77",
}
LIBRARIES = ("faiss-cpu", "scikit-learn", "hnswlib", "scann", "lorann", "rabitqlib")
CURVES = {  # colours that stay distinct under colour blindness
    "ann-knn int8": ("#d55e00", "o"),
    "ann-knn ivfpq": ("#e69f00", "o"),
    "SymphonyQG": ("#0072b2", "s"),
    "LoRANN": ("#009e73", "^"),
    "Faiss IVF fast-scan": ("#56b4e9", "D"),
    "ScaNN": ("#cc79a7", "v"),
    "hnswlib": ("#777777", "P"),
}
LINES = {"ann-knn pruned": "#d55e00", "Faiss Flat": "#000000"}


def best(results, name, target, figure="qps"):
    """The best figure among a contender's settings that reach the recall on the test queries."""
    reaching = [
        entry[figure]
        for entry in results["entries"]
        if entry["name"] == name and figure in entry and entry["recall"] >= min(target, 0.999)
    ]
    return max(reaching, default=None)


def build_time(results, name):
    return min(entry["build"] for entry in results["entries"] if entry["name"] == name)


def table(header, rows):
    rule = ["---"] + ["---:"] * (len(header) - 1)
    return "\n".join(f"| {' | '.join(map(str, row))} |" for row in (header, rule, *rows))


def search_table(results):
    rows = []
    for name in dict.fromkeys(entry["name"] for entry in results["entries"]):
        rates = [best(results, name, 0.95), best(results, name, 0.99)]
        rates.append(best(results, name, 0.95, "single_qps"))
        size = best(results, name, 0, "size")
        cells = [
            "not reached" if rate is None else f"{float(f'{rate:.3g}'):,.0f}" for rate in rates
        ]
        rows.append(
            [name, *cells, f"{build_time(results, name):.1f}", f"{size:.2f}" if size else ""]
        )
    header = ["", "batch, 0.95", "batch, 0.99", "alone, 0.95", "build, s", "size"]
    count, width = results["shape"]
    return f"{count:,} × {width}, {results['metric']}.\n\n{table(header, rows)}"  # noqa: RUF001


def ratios_table(results):
    def across(job, against, figure, digits=1):
        return [job, against, *(f"{figure(results[name]):.{digits}f}" for name in SETS)]

    def speed(ours, theirs, target, figure="qps"):
        def ratio(results):
            rates = (
                best(results, f"ann-knn {ours}", target, figure),
                best(results, theirs, target, figure),
            )
            return rates[0] / rates[1] if all(rates) else float("nan")

        return ratio

    def build(results):
        return build_time(results, "ann-knn int8") / build_time(results, "SymphonyQG")

    rows = [
        across("`int8` speed, batch, recall 0.95", "SymphonyQG", speed("int8", "SymphonyQG", 0.95)),
        across("`int8` speed, batch, recall 0.99", "SymphonyQG", speed("int8", "SymphonyQG", 0.99)),
        across(
            "`int8` speed, alone, recall 0.95",
            "SymphonyQG",
            speed("int8", "SymphonyQG", 0.95, "single_qps"),
            2,
        ),
        across(
            "`int8` speed, alone, recall 0.95",
            "hnswlib",
            speed("int8", "hnswlib", 0.95, "single_qps"),
        ),
        across("`int8` build time, calibrated", "SymphonyQG", build, 2),
        across("`int8` size", "float32 rows", lambda r: best(r, "ann-knn int8", 0, "size"), 2),
        across(
            "`ivfpq` speed, batch, recall 0.95", "Faiss Flat", speed("ivfpq", "Faiss Flat", 0.95)
        ),
        across("`pruned` speed, batch, exact", "Faiss Flat", speed("pruned", "Faiss Flat", 1)),
        across("`flat` speed, batch, exact", "Faiss Flat", speed("flat", "Faiss Flat", 1), 2),
    ]
    return table(["ratio of", "to", *SETS.values()], rows)


def promises(results):
    own = [
        (title, entry)
        for name, title in SETS.items()
        for entry in results[name]["entries"]
        if entry["name"].startswith("ann-knn") and entry["target"] < 1
    ]
    missed = [
        f"- {entry['name']} on {title}: {entry['recall']:.4f} for {entry['target']}"
        for title, entry in own
        if entry["recall"] < entry["target"]
    ]
    kept = f"{len(own) - len(missed)} of {len(own)} reached their recall on the test rows."
    return "\n".join([f"{kept} These did not:", "", *missed] if missed else [kept])


def votes_table(votes):
    header = [
        "",
        "fit, s",
        "predict, s",
        "speed-up",
        "macro F1",
        "agreement",
        "mean shift",
        "worst shift",
    ]
    rows = [
        [
            row["name"],
            f"{row['fit']:.1f}",
            f"{row['seconds']:.2f}",
            f"{votes[0]['seconds'] / row['seconds']:.1f}",
            f"{row['f1']:.6f}",
            f"{row['agreement']:.5f}",
            f"{row['moved_mean']:.4f}",
            f"{row['moved_most']:.3f}",
        ]
        for row in votes
    ]
    return table(header, rows)


def compact_table(compact):
    rows = [
        [
            f"`{r['name']}`",
            f"{r['bytes'] / 1e6:.1f}",
            f"{r['smaller']:.1f}",
            f"{r['accuracy']:.4f}",
            f"{r['recall']:.3f}",
        ]
        for r in compact
    ]
    return table(["", "file, MB", "times smaller than float32", "accuracy", "recall"], rows)


def machine():
    info = Path("/proc/cpuinfo")
    named = info.exists() and re.search(r"model name\s*: (.*)", info.read_text())
    return (
        f"{named[1] if named else platform.machine()}, {faiss.omp_get_max_threads()} threads, the "
        f"kernel on {kernel.native.instruction_sets()[0]}, Python {platform.python_version()};\n"
        + ", ".join(f"{name} {version(name)}" for name in LIBRARIES)
        + "."
    )


def plot(results, path):
    figure = Figure(figsize=(10, 7.4), layout="constrained")
    for axes, (name, title) in zip(figure.subplots(2, 2).flat, SETS.items(), strict=True):
        for label, (colour, marker) in CURVES.items():
            entries = [entry for entry in results[name]["entries"] if entry["name"] == label]
            front = sorted(
                (entry["recall"], entry["qps"])
                for entry in entries
                if entry["qps"] == max(e["qps"] for e in entries if e["target"] == entry["target"])
            )
            width = 2.6 if label == "ann-knn int8" else 1.3
            axes.plot(
                *zip(*front, strict=True),
                color=colour,
                marker=marker,
                markersize=4.5,
                lw=width,
                label=label,
            )
        for label, colour in LINES.items():
            rate = best(results[name], label, 1)
            axes.axhline(rate, color=colour, ls="--", lw=1.1, label=f"{label} (exact)")
        count, width = results[name]["shape"]
        axes.set(
            yscale="log",
            xlim=(0.895, 1),
            xlabel="recall of the 10 nearest",
            ylabel="queries a second",
        )
        axes.set_title(f"{title}: {count:,} rows of {width}", loc="left")
        low, high = axes.get_ylim()
        axes.set_yticks([t for e in range(2, 7) for t in (10**e, 3 * 10**e) if low <= t <= high])
        axes.yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,.0f}"))
        axes.yaxis.set_minor_locator(NullLocator())
        axes.grid(alpha=0.25)
        axes.spines[["top", "right"]].set_visible(False)
    figure.legend(
        *axes.get_legend_handles_labels(), loc="outside lower center", ncols=5, frameon=False
    )
    figure.savefig(path, dpi=110)


def write(results):
    noise = [
        [r["dimensions"], f"{r['speed']:.2f}", f"`{r['exact']}`"] for r in results["worst-case"]
    ]
    sections = {name: search_table(results[name]) for name in SETS} | {
        "machine": machine(),
        "ratios": ratios_table(results),
        "promises": promises(results),
        "votes": votes_table(results["votes"]),
        "compact": compact_table(results["compact"]),
        "worst-case": table(["dimensions", "`pruned` speed over `flat`'s", "`exact` picks"], noise),
    }
    page = DOCS / "benchmarks.md"
    page.write_text(
        re.sub(
            r"<!-- ([\w-]+) -->\n.*?<!-- /\1 -->",
            lambda found: f"<!-- {found[1]} -->\n{sections[found[1]]}\n<!-- /{found[1]} -->",
            page.read_text(),
            flags=re.DOTALL,
        )
    )
    plot(results, DOCS / "recall-throughput.png")
