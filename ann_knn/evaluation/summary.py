"""From the results of each split to one list, and a recommendation."""

from dataclasses import fields, replace
from statistics import fmean, variance
from typing import Any

from ann_knn.config import DEFAULT_TEMPERATURE, WEIGHTS, IndexConfig
from ann_knn.evaluation.report import Miss, Report, Result

NOTABLY_FASTER = 1.5  # a smaller gain may be the timer's noise
NO_LOSS = 1e-12


def mean_over_splits(splits: list[list[list[Result]]]) -> list[Result]:
    """Average results, given by split, then by kind, then by level of effort.

    A rule may pick different kinds on different splits. The first split's pick is reported.
    """
    means = []
    for same_name in zip(*splits, strict=True):
        same_kind = [levels for levels in same_name if levels[0].kind == same_name[0][0].kind]
        means += [_mean(list(same_level)) for same_level in zip(*same_kind, strict=True)]
    return means


def _mean(runs: list[Result]) -> Result:
    """With the settings and confusions of the first."""
    if len(runs) == 1:
        return runs[0]
    means: dict[str, Any] = {}
    for figure in fields(Result):
        values = [getattr(run, figure.name) for run in runs]
        if isinstance(values[0], float):
            means[figure.name] = fmean(values)
        elif figure.name.endswith("_interval") and values[0]:
            means[figure.name] = [fmean(ends) for ends in zip(*values, strict=True)]
    classes = dict.fromkeys(name for run in runs for name in run.f1_per_class)
    f1_per_class = {
        name: fmean(run.f1_per_class[name] for run in runs if name in run.f1_per_class)
        for name in classes
    }
    accuracies = [run.accuracy for run in runs if run.accuracy is not None]
    return replace(
        runs[0],
        **means,
        f1_per_class=f1_per_class,
        bytes=round(fmean(run.bytes for run in runs)),
        accuracy_variance=variance(accuracies) if accuracies else None,
    )


def against_flat(results: list[Result]) -> list[Result]:
    """Add the figures that compare each result with the first."""
    flat = results[0]

    def compared(result: Result) -> Result:
        losses = {c: f1 - result.f1_per_class.get(c, 0) for c, f1 in flat.f1_per_class.items()}
        worst = max(losses, key=losses.__getitem__, default=None)
        return replace(
            result,
            speedup=result.queries_per_second / flat.queries_per_second,
            loses_most=worst if worst is not None and losses[worst] > NO_LOSS else None,
        )

    return [compared(result) for result in results]


def fastest(results: list[Result], goal: dict[str, float]) -> int:
    """Return the position of the fastest result that keeps the goal.

    A result counts if it was tuned for the goal and kept it, or if its whole interval shows it.
    An approximate one must be notably faster than exact search.
    """
    ((figure, least),) = goal.items()

    def qualifies(result: Result) -> bool:
        kept = result.target == goal and getattr(result, figure) >= least
        shown = getattr(result, f"{figure}_interval")[0] >= least
        return not result.fell_back and (kept or shown)

    def merit(result: Result) -> float:
        return result.queries_per_second * (NOTABLY_FASTER if result.exact else 1)

    qualified = [place for place, result in enumerate(results) if qualifies(result)]
    return max(qualified, key=lambda place: merit(results[place]))


def misses(results: list[Result]) -> list[Miss]:
    """Return the targets that the results did not reach."""
    missed = []
    for result in results:
        for figure, promised in result.target.items():
            measured = getattr(result, figure)
            highest = getattr(result, f"{figure}_interval")[1]
            if measured < promised:
                missed.append(Miss(figure, promised, measured, highest < promised))
    return missed


def build_command(report: Report, config: IndexConfig, temperature: float) -> str:
    """Return the command that builds the recommended index."""
    best = report.best
    words = [f"ann-knn build DATA --kind {best.kind} --metric {report.metric} -k {report.k}"]
    if report.weights in WEIGHTS and report.weights != "uniform":
        words.append(f"--weights {report.weights}")
    if temperature != DEFAULT_TEMPERATURE:
        words.append(f"--temperature {temperature:g}")
    if not best.exact:
        words.append(f"--{best.tuned_for}")
    if report.standardize:
        words.append("--standardize")
    if config.compact and not best.exact:
        words.append("--compact")
    if config.seed:
        words.append(f"--seed {config.seed}")
    return " ".join(words)
