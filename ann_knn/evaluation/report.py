"""The result of an evaluation. Figures that need labels are None without them."""

from dataclasses import asdict, dataclass, field
from typing import NamedTuple

from ann_knn.evaluation.quality import Quality
from ann_knn.support.types import Json


@dataclass(frozen=True)
class Result:
    """One kind at one level of effort. Intervals are two-sided, at 95%.

    Attributes
    ----------
    target : dict
        The recall or the agreement that it was tuned for. It is empty for an exact kind.
    fell_back : bool
        Whether an approximate kind has to search exactly to keep its target.
    accuracy_variance : float or None
        Over the splits, if there are several.
    accuracy_difference : float or None
        From exact search, on the same rows.
    loses_most : str or None
        The class whose F1 falls furthest below exact search's.
    confusions : list of dict
        The commonest mistakes, each with `label`, `predicted` and `rows`.
    """

    kind: str
    target: dict[str, float]
    settings: Json
    recall: float
    recall_interval: list[float]
    queries_per_second: float
    latency_ms: float
    build_seconds: float
    bytes: int
    fell_back: bool = False
    speedup: float = 1.0
    accuracy: float | None = None
    accuracy_interval: list[float] | None = None
    accuracy_variance: float | None = None
    accuracy_difference: float | None = None
    accuracy_difference_interval: list[float] | None = None
    agreement: float | None = None
    agreement_interval: list[float] | None = None
    rmse: float | None = None
    mae: float | None = None
    r2: float | None = None
    f1_macro: float | None = None
    f1_weighted: float | None = None
    f1_per_class: dict[str, float] = field(default_factory=dict)
    loses_most: str | None = None
    confusions: list[Json] = field(default_factory=list)

    @property
    def exact(self) -> bool:
        """Whether the kind is an exact one."""
        return not self.target

    @property
    def tuned_for(self) -> str:
        """The target in words."""
        return " ".join(f"{name} {value:g}" for name, value in self.target.items()) or "exact"

    def to_dict(self) -> Json:
        """Return it as `--json` prints it."""
        return {name: value for name, value in asdict(self).items() if name != "fell_back"}


class AtK(NamedTuple):
    """Exact search's vote at one k."""

    k: int
    accuracy: float
    f1_macro: float
    training_accuracy: float  # each training row leaving itself out
    asked: bool  # by the user, rather than added to fill a plot


class ConfidenceBin(NamedTuple):
    """The test rows whose confidence lies in one narrow range."""

    confidence: float  # their mean
    accuracy: float
    rows: int


class AtConfidence(NamedTuple):
    """What `--min-confidence` would leave."""

    min_confidence: float
    labelled: float  # the share of the test rows
    accuracy: float  # of those


class Confidence(NamedTuple):
    """How far the confidence of exact search's vote can be trusted."""

    log_loss: float
    calibration_error: float  # the mean gap between confidence and accuracy, over the bins
    reliability: list[ConfidenceBin]
    by_min_confidence: list[AtConfidence]

    def to_dict(self) -> Json:
        """Return it as `--json` prints it."""
        return self._asdict() | {
            "reliability": [each._asdict() for each in self.reliability],
            "by_min_confidence": [each._asdict() for each in self.by_min_confidence],
        }


class Advice(NamedTuple):
    """Options that are clearly more accurate on the training rows."""

    options: str
    accuracy: float
    against: float  # the accuracy of the present options on the same rows


class Miss(NamedTuple):
    """A promise that a saved index did not keep on the test rows."""

    figure: str  # recall or agreement
    promised: float
    measured: float
    significant: bool  # whether the whole 95% interval lies below the promise


@dataclass(frozen=True)
class Report:
    """What `evaluate` found.

    Attributes
    ----------
    goal : dict
        The agreement or the recall that the recommended result must keep.
    results : list of Result
        `flat` comes first.
    recommended : int
        A position in `results`. See `best`.
    command : str or None
        It builds the recommended index. None if that is built already.
    confidence : Confidence or None
        The log-loss, the calibration error and the data of their plots, on the first split.
    baselines : dict
        The accuracy of the commonest class and of a linear model, as "majority" and "linear". For a
        target, the RMSE of the "mean" and of a "linear" model.
    quality : Quality
        Each class's precision and recall, the AUC, unknown classes and the worst mistakes.
    columns : dict or None
        Under a learned metric, the "importances" of the columns.
    left_out : list of str
        The columns that are no features.
    is_small : bool
        Whether the rows are too few for approximation to pay.
    name : str
        What the data is called.
    copies : int
        Test rows that equal a training row.
    missed : list of Miss
        For a saved index, the promises that it did not keep.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from ann_knn import evaluate
    >>> evaluate(*load_iris(return_X_y=True), kind="flat").best.agreement
    1.0
    """

    metric: str
    k: int
    weights: str | None
    standardize: bool
    train_rows: int
    test_rows: int
    repeats: int
    goal: dict[str, float]
    recommended: int = 0
    command: str | None = None
    results: list[Result] = field(default_factory=list, repr=False)
    by_k: list[AtK] = field(default_factory=list, repr=False)
    advice: list[Advice] = field(default_factory=list)
    confidence: Confidence | None = field(default=None, repr=False)
    copies: int = 0
    accuracy_without_copies: float | None = None
    rmse_without_copies: float | None = None
    missed: list[Miss] = field(default_factory=list)
    baselines: dict[str, float] = field(default_factory=dict)
    quality: Quality = field(default_factory=Quality, repr=False)
    columns: Json | None = field(default=None, repr=False)
    left_out: list[str] = field(default_factory=list)
    is_small: bool = False
    name: str = ""

    @property
    def best(self) -> Result:
        """The recommended result."""
        return self.results[self.recommended]

    @property
    def best_of_each_kind(self) -> list[Result]:
        """For each kind the recommended result, or else the one that is tuned for the goal."""
        best: dict[str, Result] = {}
        for result in self.results:
            if not result.fell_back:  # later results are tuned more strictly
                best[result.kind] = result
        best |= {r.kind: r for r in self.results if r.target == self.goal and not r.fell_back}
        best[self.best.kind] = self.best
        return list(best.values())

    @property
    def labelled(self) -> bool:
        """Whether the rows had labels."""
        return self.best.accuracy is not None

    def to_dict(self) -> Json:
        """Return it as `--json` prints it."""
        return {
            "metric": self.metric,
            "k": self.k,
            "weights": self.weights,
            "standardize": self.standardize,
            "train_rows": self.train_rows,
            "test_rows": self.test_rows,
            "repeats": self.repeats,
            "baselines": self.baselines,
            **self.quality.to_dict(),
            "columns": self.columns,
            "left_out": self.left_out,
            "goal": self.goal,
            "recommended": self.recommended,
            "command": self.command,
            "results": [result.to_dict() for result in self.results],
            "by_k": [at._asdict() for at in self.by_k],
            "advice": [advice._asdict() for advice in self.advice],
            "confidence": None if self.confidence is None else self.confidence.to_dict(),
            "copies": self.copies,
            "accuracy_without_copies": self.accuracy_without_copies,
            "rmse_without_copies": self.rmse_without_copies,
            "missed": [miss._asdict() for miss in self.missed],
        }
