"""The result of an evaluation. Figures that need labels are None without them."""

from dataclasses import asdict, dataclass, field, fields, replace
from statistics import fmean, variance
from typing import Any


@dataclass(frozen=True)
class Result:
    """One kind at one level of effort. Intervals are two-sided, at 95%."""

    kind: str
    target: dict[str, float]  # the recall or the agreement that it was tuned for; empty if exact
    settings: dict[str, Any]
    recall: float
    recall_interval: list[float]
    queries_per_second: float
    latency_ms: float
    build_seconds: float
    bytes: int
    speedup: float = 1.0
    accuracy: float | None = None
    accuracy_interval: list[float] | None = None
    accuracy_variance: float | None = None  # over the splits, if there are several
    accuracy_difference: float | None = None  # from exact search, on the same rows
    accuracy_difference_interval: list[float] | None = None
    agreement: float | None = None
    agreement_interval: list[float] | None = None
    f1_macro: float | None = None
    f1_weighted: float | None = None
    f1_per_class: dict[str, float] = field(default_factory=dict)
    loses_most: str | None = None  # the class whose F1 falls furthest below exact search's
    confusions: list[dict[str, Any]] = field(default_factory=list)  # label, predicted, rows

    @property
    def exact(self) -> bool:
        return not self.target

    @property
    def fell_back(self) -> bool:
        """Whether an approximate kind has to search exactly."""
        return "exact" in self.settings

    @property
    def tuned_for(self) -> str:
        return " ".join(f"{name} {value:g}" for name, value in self.target.items()) or "exact"


@dataclass(frozen=True)
class AtK:
    """Exact search's vote at one k."""

    k: int
    accuracy: float
    f1_macro: float
    training_accuracy: float  # each training row leaving itself out
    asked: bool  # by the user, rather than added to fill a plot


@dataclass(frozen=True)
class Advice:
    """Options that are clearly more accurate on the training rows."""

    options: str
    accuracy: float
    against: float  # the accuracy of the present options on the same rows


@dataclass(frozen=True)
class Miss:
    """A promise that a saved index did not keep on the test rows."""

    figure: str  # recall or agreement
    promised: float
    measured: float
    significant: bool  # whether the whole 95% interval lies below the promise


@dataclass(frozen=True)
class Report:
    metric: str
    k: int
    weights: str | None
    standardize: bool
    train_rows: int
    test_rows: int
    repeats: int
    goal: dict[str, float]  # the agreement or the recall that the recommended result must keep
    recommended: int  # a position in `results`
    command: str | None  # that builds the recommended index; None if it is built already
    results: list[Result] = field(repr=False)  # `flat` comes first
    by_k: list[AtK] = field(default_factory=list, repr=False)
    advice: list[Advice] = field(default_factory=list)
    copies: int = 0  # test rows that equal a training row
    accuracy_without_copies: float | None = None
    missed: list[Miss] = field(default_factory=list)  # a saved index's promises that were not kept

    @property
    def best(self) -> Result:
        return self.results[self.recommended]

    @property
    def labelled(self) -> bool:
        return self.best.accuracy is not None

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)


def mean_of(runs: list[Result]) -> Result:
    """The mean over splits, with the settings and confusions of the first."""
    first = runs[0]
    if len(runs) == 1:
        return first
    means: dict[str, Any] = {}
    for name in (figure.name for figure in fields(Result)):
        values = [getattr(run, name) for run in runs]
        if isinstance(values[0], float):
            means[name] = fmean(values)
        elif name.endswith("_interval") and values[0]:
            means[name] = [fmean(ends) for ends in zip(*values, strict=True)]
    classes = dict.fromkeys(name for run in runs for name in run.f1_per_class)
    per_class = {
        name: fmean(run.f1_per_class[name] for run in runs if name in run.f1_per_class)
        for name in classes
    }
    accuracies = [run.accuracy for run in runs if run.accuracy is not None]
    return replace(
        first,
        **means,
        f1_per_class=per_class,
        bytes=round(fmean(run.bytes for run in runs)),
        accuracy_variance=variance(accuracies) if accuracies else None,
    )


def against_flat(results: list[Result]) -> list[Result]:
    """Results with the figures that compare them with the first."""
    flat = results[0]

    def compared(result: Result) -> Result:
        losses = {c: f1 - result.f1_per_class.get(c, 0) for c, f1 in flat.f1_per_class.items()}
        worst = max(losses, key=losses.__getitem__, default=None)
        return replace(
            result,
            speedup=result.queries_per_second / flat.queries_per_second,
            loses_most=worst if worst is not None and losses[worst] > 1e-12 else None,
        )

    return list(map(compared, results))
