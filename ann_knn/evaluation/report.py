"""The result of an evaluation."""

from dataclasses import asdict, dataclass, field, fields, replace
from statistics import fmean, variance
from typing import Any


@dataclass(frozen=True)
class Result:
    """One kind at one level of effort."""

    kind: str
    target: dict[str, float]  # the recall or the agreement that it was tuned for; empty if exact
    settings: dict[str, Any]
    accuracy: float
    f1_macro: float
    f1_weighted: float
    f1_per_class: dict[str, float]
    recall: float
    agreement: float
    queries_per_second: float
    latency_ms: float
    build_seconds: float
    bytes: int
    speedup: float = 1.0
    accuracy_variance: float | None = None  # over the splits, if there are several


def mean_of(runs: list[Result]) -> Result:
    """The mean over splits, with the settings of the first."""
    if len(runs) == 1:
        return runs[0]
    figures = [figure.name for figure in fields(Result) if figure.type is float]
    means: dict[str, Any] = {name: fmean(getattr(run, name) for run in runs) for name in figures}
    classes = dict.fromkeys(name for run in runs for name in run.f1_per_class)
    per_class = {
        name: fmean(run.f1_per_class[name] for run in runs if name in run.f1_per_class)
        for name in classes
    }
    return replace(
        runs[0],
        **means,
        f1_per_class=per_class,
        bytes=round(fmean(run.bytes for run in runs)),
        accuracy_variance=variance(run.accuracy for run in runs),
    )


@dataclass(frozen=True)
class Report:
    metric: str
    k: int
    train_rows: int
    test_rows: int
    repeats: int
    recommended: int  # a position in `results`
    results: list[Result] = field(repr=False)  # `flat` comes first

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)
