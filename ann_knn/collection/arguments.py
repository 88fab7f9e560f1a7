"""From the arguments of `Index.build` to a request: checking them, and making their choices."""

import logging
import os
from collections.abc import Sequence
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
    Space,
    candidate_metrics,
    choose_space,
    choose_vote,
)
from ann_knn.collection.request import BuildRequest
from ann_knn.collection.snapshot import Source
from ann_knn.config import (
    CALIBRATED,
    DEFAULT_K,
    DEFAULT_RECALL,
    LEARNED,
    MODES,
    WITH_GAPS,
    IndexConfig,
    VoteOptions,
    resolve_k,
)
from ann_knn.data import metrics
from ann_knn.data.columns import Columns
from ann_knn.data.scaling import Scaler
from ann_knn.data.table.cells import columns_of
from ann_knn.data.table.mapping import with_cells, with_copies
from ann_knn.documents import read_passages
from ann_knn.embedding import Embedder
from ann_knn.errors import InputError, Option
from ann_knn.kinds.registry import check_kind, may_scan
from ann_knn.kinds.training import MAX_HELD_OUT
from ann_knn.support import images, named_columns, texts, validation
from ann_knn.support.batching import ceil_divide
from ann_knn.support.cache import lazy
from ann_knn.support.sizes import parse_size
from ann_knn.support.streams import checked_rows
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
class BuildArguments:
    """The arguments of `Index.build`, as a user gave them."""

    X: Any
    metric: str | Sequence[str] | None = None
    kind: str = "auto"
    ids: Any = None
    labels: Any = None
    metadata: Any = None
    k: int | str = DEFAULT_K
    recall: float = DEFAULT_RECALL
    seed: int = 0
    standardize: bool | None = False
    compact: bool = False
    memory: int | str | None = None
    queries: Any = None
    sample_weight: Any = None
    vote: VoteOptions | None = None
    features: list[str] | None = None
    layout: Json | None = None
    metric_params: Json | None = None
    embed: PathLike | None = None
    target: str | Sequence[str] | None = None
    mode: str | None = None
    shards: int | None = None

    def request(self) -> BuildRequest:
        """Check them, and then make the choices that need the rows."""
        k = 1 if isinstance(self.k, str) else self.k
        config = checked_config(self.kind, k, self.recall, self.seed, self.compact, self.memory)
        embedder = None
        if self.embed is not None:
            embedder = Embedder.load(self.embed, for_images=images.are_images(self.X))
        wanted, params = self._metrics(embedder)
        self._check_options(wanted[0])

        data, columns, source = self._read(embedder, wanted)
        if source.mode != "vector":
            columns = columns.with_keywords()
        if not len(usable := columns.weighted_rows()):
            raise InputError("The sample weights are all zero. Give some row a weight.")
        if data.cells is None:
            check_memory(config, ceil_divide(len(data), self.shards or 1), data.numbers.shape[1])

        space, vote = self._space_and_vote(data, columns, wanted, params, config)
        if space.table and data.cells:
            source = source._replace(table=space.table)
            columns = with_copies(columns, data.cells, space.table.categorical)
            columns = with_cells(columns, data.cells, space.is_learned)
        config = replace(config, k=resolve_k(self._search_k(vote), len(usable)))
        if vote and self._targets:
            source, vote = source._replace(regression=vote.for_targets(self._targets)), None
        metric, standardize = space.distance
        scaler = Scaler.fit(space.X, columns.weights) if standardize else None
        queries = self._sampled_queries(source, metric, config.seed)
        return BuildRequest(space.X, metric, params, columns, config, scaler, queries, vote, source)

    @lazy
    def _targets(self) -> list[str]:
        if self.target is None:
            return []
        return [self.target] if isinstance(self.target, str) else list(self.target)

    @property
    def _has_answers(self) -> bool:
        return self.labels is not None or bool(self._targets)

    @property
    def _may_be_scanned(self) -> bool:
        return may_scan(self.kind) and not (self.compact or self.memory or self.shards)

    def _metrics(self, embedder: Embedder | None) -> tuple[list[str], Json]:
        """The usual names of those that are left open, and the parameters of the first."""
        metric = self.metric
        if metric is None or (embedder and is_auto(metric)):
            metric = embedder.metric if embedder else "cosine"
        others = ["manhattan"] if self.standardize is None and self._may_be_scanned else []
        wanted = candidate_metrics(metric, self._has_answers, others)
        given = None if LEARNED in wanted else self.metric_params
        resolved = [(LEARNED, {}) if m == LEARNED else metrics.resolve(m, given) for m in wanted]
        first, params = resolved[0]
        check_kind(self.kind, MAPPED.metric if first == LEARNED else first, bool(self.compact))
        if first not in (*metrics.METRICS, LEARNED) and not self._may_be_scanned:
            raise InputError(
                f"Under the {first} metric, rows are scanned in memory. Leave out ",
                Option("memory"),
                " and shards, or use another metric.",
            )
        return [name for name, _ in resolved], params

    def _check_options(self, metric: str) -> None:
        if self.standardize not in (True, False, None):
            raise InputError(f"standardize is {self.standardize!r}. Give True or False.")
        if self.target is not None and self.labels is not None:
            raise InputError("An index predicts labels or a target. Give one of them.")
        if self.vote is None:
            return
        if self.target is not None:
            self.vote.check_for_averaging(metric)
        self.vote.check(metric)
        if self.vote.weights == CALIBRATED and self.compact:
            raise InputError(
                "Calibrated weights need true distances. Use other weights, or leave out ",
                Option("compact"),
                ".",
            )

    def _read(self, embedder: Embedder | None, wanted: list[str]) -> tuple[Data, Columns, Source]:
        if embedder and isinstance(self.X, str):
            raise InputError(
                "X is one string. Give a list of texts, or a folder as a pathlib.Path."
            )
        if embedder and isinstance(self.X, os.PathLike):
            return self._of_passages(embedder)._read(embedder, wanted)
        mode = validation.choice(self.mode or "vector", "mode", MODES)
        if embedder and (embedder.takes(self.X) or self.metadata is None):
            source = Source(layout=self.layout, embedder=embedder, mode=mode)
            return *self._embedded(embedder), source

        X, own_targets = self.X, {}
        if set(self._targets) & set(named_columns.feature_names(X) or ()):
            X = columns_of(X)
            own_targets = {name: X.pop(name) for name in self._targets if name in X}
        data = Data.of(X, wanted, partial(self._checked_vectors, wanted[0]), self.features)
        columns = with_copies(self._columns(len(data)), own_targets, own_targets)
        if embedder is None:
            features = self.features or named_columns.feature_names(X)
            return data, columns, Source(features, self.layout, mode=mode)
        rows = models.sample_with_texts(columns)
        sample = np.asarray(data.numbers[rows])
        embedder = models.reproducing(embedder, columns, rows, sample, wanted[0])
        return data, columns, Source(embedder=embedder, mode=mode)

    def _columns(self, rows: int) -> Columns:
        return Columns.from_values(rows, self.ids, self.labels, self.metadata, self.sample_weight)

    def _of_passages(self, embedder: Embedder) -> Self:
        if any(each is not None for each in (self.ids, self.labels, self.metadata)):
            raise InputError("A folder's passages get their own ids and metadata. Leave those out.")
        found = read_passages(Path(self.X), embedder)
        for note in found.notes:
            log.warning(note)
        mode = self.mode or "hybrid"
        return replace(self, X=found.texts, ids=found.ids, metadata=found.metadata, mode=mode)

    def _embedded(self, embedder: Embedder) -> tuple[Data, Columns]:
        """Embedding is slow, so the columns are checked first."""
        inputs = embedder.listed(self.X)
        columns = self._columns(len(inputs))
        if not embedder.for_images:
            columns = columns.with_texts(inputs)
        return Data(checked_rows(embedder.embed(inputs), "X")), columns

    def _checked_vectors(self, metric: str, X: Any) -> Any:
        if isinstance(X, str | list | tuple) and texts.is_text(X):
            raise InputError(
                "The rows are texts. Name a model for them with ", Option("embed"), "."
            )
        if column := named_columns.first_of_words(X):
            raise InputError(
                f"Column {column!r} holds words, which the {metric} metric cannot measure. With "
                "labels or a target, use ",
                Option("metric", LEARNED),
                ".",
            )
        may_be_sparse = self._may_be_scanned and not self.standardize
        return checked_rows(X, "X", may_be_sparse, metric == WITH_GAPS)

    def _space_and_vote(
        self, data: Data, columns: Columns, wanted: list[str], params: Json, config: IndexConfig
    ) -> tuple[Space, Vote | None]:
        if not self._has_answers and self.vote is None:
            return Space(data.numbers, Distance(wanted[0], bool(self.standardize))), None
        answers = columns.targets(self._targets) if self._targets else columns.require_labels()
        template = ModelSelector(
            NO_ROWS, answers, config.seed, metric_params=params, compact=config.compact
        )
        usable = columns.weighted_rows()
        known = None if is_auto(self.k) else Vote(resolve_k(self.k, len(usable)))
        space = choose_space(data, template, usable, wanted, self.standardize, known)
        if not (space.selector and (self.vote or is_auto(self.k) or self._targets)):
            return space, None
        return space, choose_vote(
            self.vote or VoteOptions(), self.k, *space.distance, space.selector
        )

    def _search_k(self, vote: Vote | None) -> int | str:
        """Searches need not go as deep as a calibrated vote."""
        if vote and not vote.is_calibrated:
            return vote.k
        return DEFAULT_K if vote and is_auto(self.k) else self.k

    def _sampled_queries(self, source: Source, metric: str, seed: int) -> Array | None:
        if self.queries is None:
            return None
        values = source.vectors_of(self.queries, as_queries=not self._has_answers)
        queries = checked_rows(values, "queries", allow_nan=metric == WITH_GAPS)
        picks = np.random.default_rng(seed).permutation(len(queries))[:MAX_HELD_OUT]
        return cast(Array, queries[picks])
