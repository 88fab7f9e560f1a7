"""A report's conclusions in words, for the terminal and the page alike."""

from ann_knn.evaluation.report import Report, Result
from ann_knn.evaluation.summary import NOTABLY_FASTER

LISTED, SHOWN_COLUMNS = 6, 4
FOUND = "found"  # the share of the true neighbours


def title(report: Report) -> str:
    """Name the data, and say how well it is predicted."""
    best = report.best
    if best.accuracy is None and best.rmse is None:
        figure = f"{best.recall:.1%} of the true neighbours found"
    else:
        figure = f"{best.accuracy:.1%} accuracy" if report.labelled else f"RMSE {amount(best.rmse)}"
    return f"{report.name}: {figure}" if report.name else figure


def amount(value: float | None) -> str:
    """Write a number of any size to four digits."""
    return f"{value or 0:,.0f}" if abs(value or 0) >= 1000 else f"{value or 0:.4g}"


def tuned_for(report: Report, result: Result) -> str:
    """Put a result's target in words. Beside classes, "recall" is theirs and not the search's."""
    return result.tuned_for.replace("recall", FOUND) if report.labelled else result.tuned_for


def subject(report: Report) -> str:
    """Say what was evaluated."""
    return f"{data(report)}, {settings(report)}"


def quality(report: Report) -> list[tuple[str, str]]:
    """Return the figures that say whether the predictions are any good, by name."""
    best, baselines = report.best, report.baselines
    lines = []
    if report.labelled:
        lines += [("accuracy", _figure(best, "accuracy"))]
        if best.accuracy_variance is not None:
            lines += [("its variance", f"{best.accuracy_variance:.6f}")]
        lines += [("commonest class", f"{baselines['majority']:.4f}")]
        lines += [("linear model", f"{baselines['linear']:.4f}")]
    elif best.rmse is not None:
        lines += [("RMSE", amount(best.rmse)), ("of the mean", amount(baselines["mean"]))]
        lines += [("linear model", amount(baselines["linear"]))]
        lines += [("MAE", amount(best.mae)), ("R²", f"{best.r2:.4f}")]
    if report.quality.auc is not None:
        lines += [("AUC", f"{report.quality.auc:.4f}")]
    if report.confidence:
        log_loss, error, *_ = report.confidence
        lines += [("confidence", f"log-loss {log_loss:.3f}, calibration error {error:.3f}")]
    if report.columns:
        shares = report.columns["importances"].items()
        lines += [
            ("columns", _listed([f"{name} {share:.0%}" for name, share in shares], SHOWN_COLUMNS))
        ]
    return lines


def cautions(report: Report) -> list[str]:
    """Return what makes those figures look better or worse than they are."""
    lines, best, baselines = [], report.best, report.baselines
    if best.accuracy_interval and best.accuracy_interval[0] <= baselines["majority"]:
        lines.append("This is not clearly better than always predicting the commonest class.")
    elif best.accuracy_interval and best.accuracy_interval[1] < baselines["linear"]:
        lines.append("A linear model is clearly more accurate on these rows.")
    elif best.rmse is not None and best.rmse >= baselines["mean"]:
        lines.append("This is no better than always predicting the mean.")
    if never := report.quality.never_predicted:
        lines.append(f"It never predicts {_listed(list(map(repr, never)))}.")
    if report.left_out:
        lines.append(f"These columns were left out: {_listed(report.left_out)}.")
    if unknown := report.quality.out_of_scope:
        line = (
            f"{unknown.rows:,} test rows are out of scope, and in no other figure: the training "
            f"rows have no {_listed(list(map(repr, unknown.classes)))}."
        )
        for rate, caught, cost in unknown.abstentions:
            line += (
                f" --abstain {rate:g} catches {caught:.0%}, and rejects {cost:.1%} of the others."
            )
        lines.append(line)
    if report.copies:
        line = f"{report.copies:,} of {report.test_rows:,} test rows are copies of training rows."
        if report.accuracy_without_copies is not None:
            line += f" On the others, exact accuracy is {report.accuracy_without_copies:.4f}."
        if report.rmse_without_copies is not None:
            line += f" On the others, the RMSE is {amount(report.rmse_without_copies)}."
        lines.append(line)
    return lines + [
        f"Try {item.options}: on the training rows it scores {item.accuracy:.3f}, "
        f"against {item.against:.3f}."
        for item in report.advice
    ]


def _listed(names: list[str], most: int = LISTED) -> str:
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more


def _figure(result: Result, name: str, sign: str = "") -> str:
    value, (low, high) = getattr(result, name), getattr(result, f"{name}_interval")
    return f"{value:{sign}z.4f} (95% interval {low:{sign}z.4f} to {high:{sign}z.4f})"


def data(report: Report) -> str:
    """Say which rows were used."""
    rows = f"{report.train_rows:,} training rows, {report.test_rows:,} test rows"
    return f"{rows}, mean of {report.repeats} splits" if report.repeats > 1 else rows


def settings(report: Report) -> str:
    """Name the distance and the vote."""
    parts = [report.metric]
    if report.standardize:
        parts.append("standardised")
    parts.append(f"k = {report.k}")
    if report.weights not in (None, "uniform"):
        parts.append(f"{report.weights} weights")
    return ", ".join(parts)


def headline(report: Report) -> str:
    """Say in one sentence which search to use."""
    best = report.best
    speed = ""
    if report.recommended != 0:
        decimals = 1 if best.speedup < 10 else 0
        speed = f": {best.speedup:.{decimals}f} times flat's speed"
    if report.missed:
        misses = "; ".join(
            f"{miss.figure} {miss.measured:.4f}, where {miss.promised:g} was promised"
            for miss in report.missed
        )
        return f"This index missed its promise on these test rows: {misses}."
    if report.command is None:
        return f"This index is {best.kind} ({tuned_for(report, best)}){speed}."
    if best.exact:
        return f"Use exact search, with {best.kind}{speed}."
    if report.labelled and "recall" in best.target:
        return f"Use {best.kind}, tuned to find {best.target['recall']:g} of the neighbours{speed}."
    return f"Use {best.kind}, tuned for {best.tuned_for}{speed}."


def evidence(report: Report) -> list[tuple[str, str]]:
    """Return what the recommended search costs against exact search, by name."""
    best, flat, lines = report.best, report.results[0], []
    if best.exact:
        return []
    if report.labelled:
        lines += [("against exact", _figure(best, "accuracy_difference", "+"))]
        lines += [("agreement", _figure(best, "agreement"))]
    if "recall" in report.goal:
        lines += [(FOUND if report.labelled else "recall", _figure(best, "recall"))]
    if (name := best.loses_most) is not None:
        before, after = flat.f1_per_class[name], best.f1_per_class.get(name, 0)
        lines += [("loses most", f"class {name}: F1 {after:.4f}, against {before:.4f}")]
    return lines


def remarks(report: Report) -> list[str]:
    """Return what else a reader should know before choosing a search."""
    lines = []
    if report.is_small and report.command and report.best.exact:
        lines.append("This data is too small for approximation to pay.")
    if any(miss.significant for miss in report.missed):
        lines.append("To calibrate on such rows, build again and give some as --queries.")
    elif report.missed:
        lines.append(f"With {report.test_rows:,} test rows, a miss this small may be chance.")
    ((figure, least),) = report.goal.items()
    lucky = any(
        result.speedup > NOTABLY_FASTER * report.best.speedup and getattr(result, figure) >= least
        for result in report.results
        if not result.fell_back
    )
    if lucky and report.command:
        lines.append(
            f"Faster settings reached {figure} {least:g} too, but were not tuned for it, and "
            f"{report.test_rows:,} test rows are too few to rule out luck."
        )
    return lines
