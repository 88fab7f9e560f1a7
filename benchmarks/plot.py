"""Recall against throughput, for every contender."""

from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, NullLocator

from benchmarks.tables import SETS, best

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
