"""ann-knn's speed over the fastest peer's, for every job, set and recall."""

from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator

from benchmarks.search import JOBS, RECALLS
from benchmarks.tables import SETS, closest_race, ratio

MARKS = (("#0072b2", "o"), ("#d55e00", "D"))  # distinct under colour blindness
TICKS = (0.5, 1, 2, 4, 8)


def plot(results, path):
    figure = Figure(figsize=(10, 3.3), layout="constrained")
    for axes, job in zip(figure.subplots(1, len(JOBS), sharey=True), JOBS, strict=True):
        for target, (colour, marker) in zip(RECALLS, MARKS, strict=True):
            ratios = [ratio(closest_race(results[name], job.name, target)) for name in SETS]
            axes.plot(ratios, list(SETS.values()), marker, color=colour, label=f"recall {target}")
        axes.axvline(1, color="#555555", lw=1)
        axes.set(xscale="log", xlim=(0.4, 12), ylim=(len(SETS) - 0.5, -0.5))
        axes.set_xticks(TICKS, [f"{tick:g}" for tick in TICKS])
        axes.xaxis.set_minor_locator(NullLocator())
        axes.set_title(job.name, loc="left", fontsize=10)
        axes.grid(alpha=0.25)
        axes.spines[["top", "right"]].set_visible(False)
    figure.supxlabel("times the speed of the fastest other library", fontsize=10)
    figure.legend(
        *axes.get_legend_handles_labels(), loc="outside upper right", ncols=2, frameon=False
    )
    figure.savefig(path, dpi=110)
