"""What an index is to be built from, checked before any work is done."""

import logging
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, Self, cast

import numpy as np

from ann_knn.calibration.auto import check_memory
from ann_knn.collection import models
from ann_knn.collection.choices import (
    MAPPED,
    NO_ROWS,
    Data,
    candidate_metrics,
    choose_space,
    choose_vote,
)
from ann_knn.collection.snapshot import Source
from ann_knn.config import (
    CALIBRATED,
    DEFAULT_K,
    DEFAULT_RECALL,
    LEARNED,
    MODES,
    WITH_GAPS,
    IndexConfig,
    Regression,
    VoteOptions,
    resolve_k,
)
from ann_knn.data import metrics
from ann_knn.data.columns import Columns
from ann_knn.data.scaling import Scaler
from ann_knn.data.table.cells import columns_of
from ann_knn.data.table.mapping import with_cells, with_copies
from ann_knn.data.vectors import VectorStore
from ann_knn.documents import read_passages
from ann_knn.embedding import Embedder
from ann_knn.errors import InputError, Option
from ann_knn.kinds.registry import check_kind, may_scan
from ann_knn.kinds.training import MAX_HELD_OUT
from ann_knn.support import images, named_columns, texts, validation
from ann_knn.support.batching import ceil_divide
from ann_knn.support.sizes import parse_size
from ann_knn.support.streams import Rows, checked_rows
from ann_knn.support.types import Array, Json, PathLike
from ann_knn.voting.distances import Distance
from ann_knn.voting.model_selection import ModelSelector, is_auto
from ann_knn.voting.vote import Vote

log = logging.getLogger("ann_knn")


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
        metric: str | Sequence[str] | None = None,
        kind: str = "auto",
        ids: Any = None,
        labels: Any = None,
        metadata: Any = None,
        k: int | str = DEFAULT_K,
        recall: float = DEFAULT_RECALL,
        seed: int = 0,
        standardize: bool | None = False,
        compact: bool = False,
        memory: int | str | None = None,
        queries: Any = None,
        sample_weight: Any = None,
        vote: VoteOptions | None = None,
        features: list[str] | None = None,
        layout: Json | None = None,
        metric_params: Json | None = None,
        embed: PathLike | None = None,
        target: str | Sequence[str] | None = None,
        mode: str | None = None,
        shards: int | None = None,
    ) -> Self:
        """Check the arguments of `Index.build`, and then make the choices that need the rows."""
        config = checked_config(kind, 1 if isinstance(k, str) else k, recall, seed, compact, memory)
        embedder = None if embed is None else Embedder.load(embed, for_images=images.are_images(X))
        if metric is None or (embedder and is_auto(metric)):
            metric = embedder.metric if embedder else "cosine"
        may_be_scanned = may_scan(kind) and not (compact or memory or shards)
        others = ["manhattan"] if standardize is None and may_be_scanned else []
        wanted = candidate_metrics(metric, labels is not None or target is not None, others)
        wanted, params = _checked_metrics(wanted, metric_params, config, may_be_scanned)
        _check_options(standardize, vote, target, labels, wanted[0], config)

        def checked(values: Any) -> Any:
            return _checked_vectors(values, wanted[0], may_be_scanned, bool(standardize))

        names = None if target is None else [target] if isinstance(target, str) else list(target)
        own: dict[str, Any] = {}  # the targets that are among the columns of X
        if names and set(names) & set(named_columns.feature_names(X) or ()):
            X = columns_of(X)
            own = {name: X.pop(name) for name in names if name in X}
        if embedder and isinstance(X, str):
            raise InputError(
                "X is one string. Give a list of texts, or a folder as a pathlib.Path."
            )
        if embedder and isinstance(X, os.PathLike):
            X, ids, metadata = _passages(Path(X), embedder, ids, labels, metadata)
            mode = mode or "hybrid"
        if embedder is None or not (embedder.takes(X) or metadata is None):
            source = Source(features or named_columns.feature_names(X), layout)
            data = Data.of(X, wanted, checked, features)
            columns = Columns.from_values(len(data), ids, labels, metadata, sample_weight)
            columns = with_copies(columns, own, own)
            if embedder is not None:
                rows = models.sample_with_texts(columns)
                sample = np.asarray(data.numbers[rows])
                source = Source(
                    embedder=models.reproducing(embedder, columns, rows, sample, wanted[0])
                )
        else:
            source = Source(None, layout, embedder=embedder)
            given = {"ids": ids, "labels": labels, "metadata": metadata, "weights": sample_weight}
            data, columns = _embedded(X, embedder, partial(Columns.from_values, **given))
        source = source._replace(mode=validation.choice(mode or "vector", "mode", MODES))
        if source.mode != "vector":
            columns = columns.with_keywords()
        if not len(usable := columns.weighted_rows()):
            raise InputError("The sample weights are all zero. Give some row a weight.")
        if data.cells is None:
            check_memory(config, ceil_divide(len(data), shards or 1), data.numbers.shape[1])

        X = data.rows
        distance, chosen = Distance(wanted[0], bool(standardize)), None
        answers = columns.labels if names is None else columns.targets(names)
        if vote is None and answers is not None and (is_auto(k) or names):
            vote = VoteOptions()
        if answers is not None:
            template = ModelSelector(
                NO_ROWS, answers, config.seed, metric_params=params, compact=config.compact
            )
            known = None if is_auto(k) else Vote(resolve_k(k, len(usable)))
            space = choose_space(data, template, usable, wanted, standardize, known)
            X, distance = space.X, space.distance
            if space.table and data.cells:
                source = source._replace(table=space.table)
                columns = with_copies(columns, data.cells, space.table.categorical)
                columns = with_cells(columns, data.cells, space.is_learned)
            if vote and space.selector:
                chosen = choose_vote(vote, k, *distance, space.selector)
        elif vote is not None:
            columns.require_labels()
        if chosen and not chosen.is_calibrated:
            k = chosen.k
        elif chosen and is_auto(k):  # searches need not go as deep as a calibrated vote
            k = DEFAULT_K
        if chosen and names:
            regression = Regression(names, chosen.k, chosen.weights, chosen.temperature)
            source, chosen = source._replace(regression=regression), None
        if queries is not None:
            queries = source.vectors_of(queries, as_queries=answers is None)
            queries = _sampled_queries(queries, distance.metric, config.seed)

        return cls(
            X,
            metric=distance.metric,
            metric_params=params,
            columns=columns,
            config=replace(config, k=resolve_k(k, len(usable))),
            scaler=Scaler.fit(X, columns.weights) if distance.standardize else None,
            queries=queries,
            vote=chosen,
            source=source,
        )

    def config_for(self, vectors: VectorStore) -> IndexConfig:
        """Return the settings, with the calibration queries prepared as those rows were."""
        if self.queries is None:
            return self.config
        return replace(self.config, queries=vectors.prepare_queries(self.queries))

    def of_rows(self, start: int, stop: int) -> Self:
        """Return the request for one shard, which has the scale of the whole and no vote."""
        columns = replace(self.columns, keywords=None).take(np.arange(start, stop))
        source = self.source._replace(embedder=None, table=None)
        return replace(self, X=self.X[start:stop], columns=columns, vote=None, source=source)


def _checked_metrics(
    wanted: list[str], metric_params: Json | None, config: IndexConfig, may_be_scanned: bool
) -> tuple[list[str], Json]:
    """Their usual names, and the parameters of the first."""
    if LEARNED in wanted:
        metric_params = None
    resolved = [
        (LEARNED, {}) if m == LEARNED else metrics.resolve(m, metric_params) for m in wanted
    ]
    first, params = resolved[0]
    check_kind(config.kind, MAPPED.metric if first == LEARNED else first, config.compact)
    if first not in (*metrics.METRICS, LEARNED) and not may_be_scanned:
        raise InputError(
            f"Under the {first} metric, rows are scanned in memory. Leave out ",
            Option("memory"),
            " and shards, or use another metric.",
        )
    return [name for name, _ in resolved], params


def _passages(folder: Path, embedder: Embedder, *others: Any) -> tuple[Any, Any, Any]:
    """The texts, the ids and the metadata of a folder of documents."""
    if any(each is not None for each in others):
        raise InputError("A folder's passages get their own ids and metadata. Leave those out.")
    passages = read_passages(folder, embedder)
    for note in passages.notes:
        log.warning(note)
    return passages.texts, passages.ids, passages.metadata


def _embedded(
    X: Any, embedder: Embedder, columns_for: Callable[[int], Columns]
) -> tuple[Data, Columns]:
    """Embedding is slow, so the columns are checked first."""
    inputs = embedder.listed(X)
    columns = columns_for(len(inputs))
    if not embedder.for_images:
        columns = columns.with_texts(inputs)
    return Data(checked_rows(embedder.embed(inputs), "X")), columns


def _check_options(
    standardize: object,
    vote: VoteOptions | None,
    target: object,
    labels: object,
    metric: str,
    config: IndexConfig,
) -> None:
    if standardize not in (True, False, None):
        raise InputError(f"standardize is {standardize!r}. Give True or False.")
    if target is not None and labels is not None:
        raise InputError("An index predicts labels or a target. Give one of them.")
    if vote is None:
        return
    if target is not None:
        vote.check_for_averaging(metric)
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
    if column := named_columns.first_of_words(X):
        raise InputError(
            f"Column {column!r} holds words, which the {metric} metric cannot measure. With labels "
            "or a target, use ",
            Option("metric", LEARNED),
            ".",
        )
    may_be_sparse = may_be_scanned and not standardize
    return checked_rows(X, "X", may_be_sparse, metric == WITH_GAPS)


def _sampled_queries(values: Any, metric: str, seed: int) -> Array:
    queries = checked_rows(values, "queries", allow_nan=metric == WITH_GAPS)
    picks = np.random.default_rng(seed).permutation(len(queries))[:MAX_HELD_OUT]
    return cast(Array, queries[picks])
