"""A vote among the neighbours."""

from collections.abc import Callable
from copy import copy
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets

from ann_knn.atomic_files import PathLike
from ann_knn.checks import Array
from ann_knn.errors import InputError
from ann_knn.estimators.base import Neighbours, as_refusals, weighted_rows
from ann_knn.goal import RECALL
from ann_knn.index import Index
from ann_knn.selection import Survey
from ann_knn.snapshot import Snapshot
from ann_knn.values import encode, is_text
from ann_knn.votes import AGREEMENT, TEMPERATURE, Vote, Weights, resolve_k


@dataclass(frozen=True)
class Explanation:
    """Why each query got its prediction. Neighbours are (n_queries, k), nearest first."""

    predictions: Array
    ids: Array
    labels: Array
    distances: Array
    classes: Array
    votes: Array  # each class's share, (n_queries, n_classes)


class KNNClassifier(ClassifierMixin, Neighbours):  # type: ignore[misc]
    """A k-nearest-neighbour classifier that is as fast as its promise allows.

    Parameters
    ----------
    n_neighbors : int, "sqrt" or "auto"
        How many neighbours vote. "sqrt" is the square root of the row count, rounded up. "auto"
        takes the most accurate on the training rows, and the best `weights` unless they are set.
    metric : {"euclidean", "cosine", "manhattan", "dot"}
    weights : {"uniform", "distance", "softmax"} or callable
        A callable maps an array of distances to an array of weights.
    kind : str
        The kind of index; "auto" and "exact" choose one.
    agreement : float or None
        The share of predictions that must equal those of exact search. None is a plain vote among
        the neighbours that `recall` finds.
    random_state : int, RandomState or None
    recall : float
        The share of the true neighbours that `kneighbors` must return.
    temperature : float
        Softmax weights are exp(-distance / temperature).
    class_weight : dict, "balanced" or None
        What a class's votes are multiplied by.
    standardize : bool
        Scale each column to mean 0 and deviation 1.
    compact : bool
        Keep only PQ codes. Recall and agreement are then reported, not promised.
    memory : int, str or None
        The most that the index keeps resident, such as "2GB".

    Attributes
    ----------
    index_ : Index
    classes_ : ndarray
    n_neighbors_, weights_ : those of the vote
    n_features_in_, n_samples_fit_, feature_names_in_ : as in scikit-learn
    """

    _declared: Array | None  # classes that `partial_fit` was told of
    _asked: tuple[Any, ...]  # the parameters that the index's vote was calibrated for

    def __init__(
        self,
        n_neighbors: int | str = 5,
        metric: str = "euclidean",
        weights: Weights = "uniform",
        kind: str = "auto",
        agreement: float | None = AGREEMENT,
        random_state: Any = 0,
        *,
        recall: float = RECALL,
        temperature: float = TEMPERATURE,
        class_weight: Any = None,
        standardize: bool = False,
        compact: bool = False,
        memory: int | str | None = None,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.metric = metric
        self.weights = weights
        self.kind = kind
        self.agreement = agreement
        self.random_state = random_state
        self.recall = recall
        self.temperature = temperature
        self.class_weight = class_weight
        self.standardize = standardize
        self.compact = compact
        self.memory = memory

    @property
    def classes_(self) -> Array:
        return self._classes(self._snapshot())

    @property
    def n_neighbors_(self) -> int:
        return self._snapshot().voter.vote.k

    @property
    def weights_(self) -> Weights:
        return self._snapshot().voter.vote.weights

    def fit(self, X: Any, y: Any, sample_weight: Any = None, queries: Any = None) -> Self:
        """Index the rows and calibrate the vote, on held-out rows or else on `queries`."""
        (X, y), seed = self._labelled(X, y), self._seed()
        if isinstance(self.class_weight, dict):
            _check_names(self.class_weight, y)
        rows = weighted_rows(sample_weight, len(X))
        kept = slice(None) if len(rows) == len(X) else rows
        vote = self._vote(len(rows), lambda: Survey.of(X[kept], y[kept], seed))
        more = {"labels": y, "sample_weight": sample_weight, "compact": self.compact}
        self._build(X, vote.k, seed, vote, queries=queries, **more)
        self._asked, self._declared = self._parameters_of_the_vote(), None
        return self

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Add rows, of new classes too. `classes` get a column of probabilities from the start."""
        if hasattr(self, "index_"):
            X, y = self._labelled(X, y, reset=False)
            self.index_.add(X, labels=y, sample_weight=sample_weight)
            if isinstance(self.n_neighbors, str):  # it is worked out again when next needed
                self._asked = ()
        else:
            self.fit(X, y, sample_weight)
        if classes is not None:
            known = self._classes(self.index_.snapshot)
            if is_text(classes := encode(classes, len(classes))[0]) != is_text(known):
                raise InputError("classes and y mix strings and numbers. Use one or the other.")
            self._declared = np.union1d(known, classes)
        return self

    def predict(self, X: Any) -> Array:
        """The class with the most votes; the first in `classes_` if several tie."""
        now = self._snapshot()
        return now.voter.predict(self._queries(now, X))

    def predict_proba(self, X: Any) -> Array:
        """Each class's share of the vote, in the order of `classes_`."""
        now = self._snapshot()
        ballots = now.voter.ballots(self._queries(now, X))
        return self._widened(
            now, np.vstack([tally.dense(len(now.voter.classes)) for tally, _ in ballots])
        )

    def explain(self, X: Any) -> Explanation:
        """The very neighbours and votes that `predict` goes by."""
        now = self._snapshot()
        ballots = now.voter.ballots(self._queries(now, X), ranked=True)
        parts = [(tally.dense(len(now.voter.classes)), *found) for tally, found in ballots]
        votes, rows, distances = map(np.vstack, zip(*parts, strict=True))
        classes, codes = now.voter.classes, now.voter.electorate.codes
        return Explanation(
            classes[votes.argmax(axis=1)],
            now.columns.ids_of(rows),
            classes[codes[rows]],
            distances,
            self._classes(now),
            self._widened(now, votes),
        )

    def save(self, path: PathLike) -> None:
        """Write the file that `ann-knn predict`, `Index.load` and `KNNClassifier.load` open."""
        self._snapshot()
        self.index_.save(path)

    @classmethod
    def load(cls, path: PathLike, mmap: bool = False, client: Any = None) -> Self:
        """Open any saved index that has labels. The options are those of `Index.load`."""
        index = Index.load(path, mmap, client)
        now = index.snapshot
        goal, vote = now.goal, now.voter.vote
        classifier = cls(
            vote.k,
            now.vectors.space.metric,
            vote.weights,
            goal.kind,
            vote.agreement,
            goal.seed,
            recall=goal.recall,
            temperature=vote.temperature,
            class_weight=dict(pairs) if isinstance(pairs := vote.class_weight, list) else pairs,
            standardize=now.vectors.standard is not None,
            compact=goal.compact,
            memory=goal.memory,
        )
        index.update(lambda _: replace(now, vote=vote, plan=now.voter.plan))
        classifier.index_ = index
        classifier.n_features_in_ = now.vectors.dimensions
        if now.features is not None:
            classifier.feature_names_in_ = np.array(now.features, object)
        classifier._asked, classifier._declared = classifier._parameters_of_the_vote(), None
        return classifier

    def _labelled(self, X: Any, y: Any, reset: bool = True) -> tuple[Array, Array]:
        if hasattr(y, "isna") and y.ndim == 1:
            encode(y, len(y))  # names a missing label's row, which scikit-learn does not
        X, y = self._validated(X, y, reset=reset)
        with as_refusals():
            check_classification_targets(y)
        return X, y

    def _classes(self, now: Snapshot) -> Array:
        classes = now.voter.classes
        return classes if self._declared is None else np.union1d(classes, self._declared)

    def _widened(self, now: Snapshot, shares: Array) -> Array:
        if self._declared is None:
            return shares
        wide = np.zeros((len(shares), len(classes := self._classes(now))))
        wide[:, np.searchsorted(classes, now.voter.classes)] = shares
        return wide

    def _parameters_of_the_vote(self) -> tuple[Any, ...]:
        weights = self.weights, self.temperature, copy(self.class_weight)
        return self.n_neighbors, self.agreement, *weights

    def _vote(self, rows: int, survey: Callable[[], Survey]) -> Vote:
        auto = isinstance(self.n_neighbors, str) and self.n_neighbors == "auto"
        k = 1 if auto else resolve_k(self.n_neighbors, rows)
        vote = Vote.checked(
            self._metric(), k, self.weights, self.temperature, self.agreement, self.class_weight
        )
        if auto:
            return survey().vote(self._metric(), self.standardize, vote, vote.needs_distances)
        return vote

    def _snapshot(self) -> Snapshot:
        """As in scikit-learn, the vote's parameters may change after `fit`. That recalibrates."""
        now = super()._snapshot()
        if self._asked != self._parameters_of_the_vote():

            def survey() -> Survey:
                rows = now.columns.weighted_rows()
                X, y = now.vectors.originals(rows), now.columns.labels_of(rows)
                return Survey.of(X, y, now.goal.seed)

            vote = self._vote(len(now.columns.weighted_rows()), survey)
            self.index_.update(lambda latest: latest.voting(vote))
            self._asked = self._parameters_of_the_vote()
        return self.index_.snapshot


def _check_names(class_weight: dict[Any, float], y: Array) -> None:
    """A class may come later, but a stray name beside a class left out is a slip."""
    classes = set(np.unique(y).tolist())
    if (stray := class_weight.keys() - classes) and classes - class_weight.keys():
        raise InputError(f"class_weight names {stray.pop()!r}, which is no class. Check its type.")
