"""What an index is to be built from, checked before any work is done."""

from dataclasses import dataclass, replace
from typing import Any, Self, cast

import numpy as np

from ann_knn.calibration.auto import check_memory
from ann_knn.collection.snapshot import Source
from ann_knn.config import (
    CALIBRATED,
    DEFAULT_K,
    DEFAULT_RECALL,
    IndexConfig,
    VoteOptions,
    resolve_k,
)
from ann_knn.data import metrics
from ann_knn.data.columns import Columns
from ann_knn.data.labels import Labels
from ann_knn.data.scaling import Scaler
from ann_knn.data.vectors import VectorStore
from ann_knn.embedding import Embedder
from ann_knn.errors import InputError, Option
from ann_knn.kinds.registry import check_kind, may_scan
from ann_knn.kinds.training import MOST_HELD_OUT
from ann_knn.support import named_columns, texts, validation
from ann_knn.support.batching import ceil_divide
from ann_knn.support.sizes import parse_size
from ann_knn.support.streams import Rows, checked_rows
from ann_knn.support.types import Array, Json, PathLike
from ann_knn.voting.model_selection import ModelSelector, is_auto
from ann_knn.voting.vote import Vote


def checked_config(
    kind: str, k: object, recall: object, seed: object, compact: object, memory: object
) -> IndexConfig:
    """Check a user's settings, but for the kind, which depends on the metric."""
    return IndexConfig(
        kind,
        k=validation.whole_number(k, "k"),
        recall=validation.share(recall, "recall"),
        seed=validation.whole_number(seed, "seed", least=0),
        compact=bool(compact),
        memory=None if memory is None else parse_size(memory),
    )


def choose_vote(
    options: VoteOptions, k: object, metric: str, standardize: bool, training: ModelSelector
) -> Vote:
    """Return the vote that a user's options stand for, choosing what they leave open."""
    if not is_auto(k):
        return Vote.from_options(options, resolve_k(k, len(training.X)), metric)
    like = Vote.from_options(options, 1, metric)
    return training.best_vote(metric, standardize, like, any_weights=options.weights is None)


@dataclass(frozen=True, eq=False)
class BuildRequest:
    """Checked input, in which nothing is left to be chosen but the kind."""

    X: Rows
    metric: str
    metric_params: Json
    columns: Columns
    config: IndexConfig
    scaler: Scaler | None
    queries: Array | None  # to calibrate on, in the user's units
    vote: Vote | None
    source: Source

    @classmethod
    def from_arguments(
        cls,
        X: Any,
        *,
        metric: str | None = None,
        kind: str = "auto",
        ids: Any = None,
        labels: Any = None,
        metadata: Any = None,
        k: int | str = DEFAULT_K,
        recall: float = DEFAULT_RECALL,
        seed: int = 0,
        standardize: bool = False,
        compact: bool = False,
        memory: int | str | None = None,
        queries: Any = None,
        sample_weight: Any = None,
        vote: VoteOptions | None = None,
        features: list[str] | None = None,
        layout: Json | None = None,
        metric_params: Json | None = None,
        embed: PathLike | None = None,
        shards: int | None = None,
    ) -> Self:
        """Check the arguments of `Index.build`, and then make the choices that need the rows."""
        config = checked_config(kind, 1 if isinstance(k, str) else k, recall, seed, compact, memory)
        embedder = None
        if embed is not None:
            X, embedder = texts.listed(X), Embedder.load(embed)
        if metric is None or (embedder and is_auto(metric)):
            metric = embedder.metric if embedder else "cosine"
        params: Json = {}
        if not is_auto(metric):
            metric, params = metrics.resolve(metric, metric_params)
        check_kind(kind, "cosine" if metric == "auto" else metric, compact)
        may_be_scanned = may_scan(kind) and not (compact or memory or shards)
        if metric not in (*metrics.METRICS, "auto") and not may_be_scanned:
            raise InputError(
                f"Under the {metric} metric, rows are scanned in memory. Leave out ",
                Option("memory"),
                " and shards, or use another metric.",
            )
        if standardize not in (True, False, None):
            raise InputError(f"standardize is {standardize!r}. Give True or False.")
        if vote is not None:
            _check_vote(vote, metric, config)

        if embed is None:
            source = Source(features or named_columns.feature_names(X), layout)
            X = _checked_vectors(X, metric, may_be_scanned, standardize)
        columns = Columns.from_values(len(X), ids, labels, metadata, sample_weight)
        if embed is not None:  # it is slow, so it comes after the checks
            columns = columns.with_texts(X)
            source = Source(None, layout, embedder=embedder)
            X = checked_rows(source.vectors_of(X), "X")
        weighted_rows = columns.weighted_rows()
        if not len(weighted_rows):
            raise InputError("The sample weights are all zero. Give some row a weight.")
        if queries is not None:
            queries = source.vectors_of(queries, as_queries=labels is None)
            queries = _sampled_queries(queries, metric, config.seed)
        check_memory(config, ceil_divide(len(X), shards or 1), X.shape[1])

        if vote is None and is_auto(k) and columns.labels is not None:
            vote = VoteOptions()
        chosen_vote = None
        if columns.labels is not None and (vote is not None or metric == "auto"):
            training = _training_rows(X, columns.labels, weighted_rows, config.seed)
            training = replace(training, metric_params=params, compact=config.compact)
            if metric == "auto":
                metric = training.best_metric(k, standardize)
            if vote is not None:
                chosen_vote = choose_vote(vote, k, metric, standardize, training)
        elif vote is not None:
            columns.require_labels()
        if chosen_vote and not chosen_vote.is_calibrated:
            k = chosen_vote.k
        elif chosen_vote and is_auto(k):  # searches need not go as deep as a calibrated vote
            k = DEFAULT_K

        return cls(
            X,
            metric="cosine" if metric == "auto" else metric,
            metric_params=params,
            columns=columns,
            config=replace(config, k=resolve_k(k, len(weighted_rows))),
            scaler=Scaler.fit(X, columns.weights) if standardize else None,
            queries=queries,
            vote=chosen_vote,
            source=source,
        )

    def config_for(self, vectors: VectorStore) -> IndexConfig:
        """Return the settings, with the calibration queries prepared as those rows were."""
        if self.queries is None:
            return self.config
        return replace(self.config, queries=vectors.prepare_queries(self.queries))

    def of_rows(self, start: int, stop: int) -> Self:
        """Return the request for one shard, which has the scale of the whole and no vote."""
        columns = self.columns.take(np.arange(start, stop))
        source = self.source._replace(embedder=None)
        return replace(self, X=self.X[start:stop], columns=columns, vote=None, source=source)


def _check_vote(vote: VoteOptions, metric: str, config: IndexConfig) -> None:
    vote.check(metric)
    if vote.weights == CALIBRATED and config.compact:
        raise InputError(
            "Calibrated weights need true distances. Use other weights, or leave out ",
            Option("compact"),
            ".",
        )


def _checked_vectors(X: Any, metric: str, may_be_scanned: bool, standardize: bool) -> Any:
    if isinstance(X, str | list | tuple) and texts.is_text(X):
        raise InputError("The rows are texts. Name a model for them with ", Option("embed"), ".")
    may_be_sparse = may_be_scanned and not standardize
    return checked_rows(X, "X", may_be_sparse, metric == metrics.WITH_GAPS)


def _sampled_queries(values: Any, metric: str, seed: int) -> Array:
    queries = checked_rows(values, "queries", allow_nan=metric == metrics.WITH_GAPS)
    picks = np.random.default_rng(seed).permutation(len(queries))[:MOST_HELD_OUT]
    return cast(Array, queries[picks])


def _training_rows(X: Rows, labels: Labels, rows: Array, seed: int) -> ModelSelector:
    if len(rows) == len(X):
        return ModelSelector(X, labels, seed)
    return ModelSelector(X[rows], Labels(labels.classes, labels.codes[rows]), seed)
