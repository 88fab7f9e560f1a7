"""A report's conclusions in words, for the terminal and the page alike."""

from ann_knn.evaluation.report import Report

NOTABLY_FASTER = 1.5  # times the recommended result's speed


def subject(report: Report) -> str:
    """Say what was evaluated."""
    return f"{data(report)}, {settings(report)}"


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
    """Give the conclusion in one sentence."""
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
        return f"This index is {best.kind} ({best.tuned_for}){speed}."
    if best.exact:
        return f"Use exact search, with {best.kind}{speed}."
    return f"Use {best.kind}, tuned for {best.tuned_for}{speed}."


def evidence(report: Report) -> list[tuple[str, str]]:
    """Return the recommended result's figures, by name."""
    best, flat = report.best, report.results[0]

    def figure(name: str, sign: str = "") -> str:
        low, high = getattr(best, f"{name}_interval")
        return (
            f"{getattr(best, name):{sign}z.4f} (95% interval {low:{sign}z.4f} to {high:{sign}z.4f})"
        )

    lines = [("accuracy", figure("accuracy"))] if report.labelled else []
    if report.confidence:
        log_loss, error, *_ = report.confidence
        lines += [("confidence", f"log-loss {log_loss:.3f}, calibration error {error:.3f}")]
    if best.exact:
        return lines
    if report.labelled:
        lines += [("against exact", figure("accuracy_difference", "+"))]
        lines += [("agreement", figure("agreement"))]
    if "recall" in report.goal:
        lines += [("recall", figure("recall"))]
    if (name := best.loses_most) is not None:
        before, after = flat.f1_per_class[name], best.f1_per_class.get(name, 0)
        lines += [("loses most", f"class {name}: F1 {after:.4f}, against {before:.4f}")]
    return lines


def remarks(report: Report) -> list[str]:
    """Return what else a reader should know before acting."""
    lines = [
        f"Try {item.options}: on the training rows it scores {item.accuracy:.3f}, "
        f"against {item.against:.3f}."
        for item in report.advice
    ]
    if any(miss.significant for miss in report.missed):
        lines.append("To calibrate on such rows, build again and give some as --queries.")
    elif report.missed:
        lines.append(f"With {report.test_rows:,} test rows, a miss this small may be chance.")
    if report.copies:
        line = f"{report.copies:,} of {report.test_rows:,} test rows are copies of training rows."
        if report.accuracy_without_copies is not None:
            line += f" On the others, exact accuracy is {report.accuracy_without_copies:.4f}."
        lines.append(line)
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
