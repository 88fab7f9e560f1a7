"""How well a new index predicts its own rows, each leaving itself out."""

from dataclasses import replace

import numpy as np

from ann_knn.collection.engine import QueryEngine
from ann_knn.collection.prediction import estimate
from ann_knn.data.table.mapping import unseen_rows
from ann_knn.index import Index
from ann_knn.support.types import Json
from ann_knn.voting.voters import are_same

SAMPLE = 2000


def held_out_scores(index: Index) -> Json | None:
    """Return its accuracy beside the commonest class's, or its RMSE beside the mean's.

    Under a learned metric, only rows that it was not fitted to count.
    """
    engine = QueryEngine(index.snapshot)
    columns, regression = engine.snapshot.columns, engine.snapshot.source.regression
    unseen = unseen_rows(columns)
    pool = engine.weighted.mask if unseen is None else engine.weighted.mask & unseen
    rows = np.random.default_rng(index.config.seed).permutation(np.flatnonzero(pool))[:SAMPLE]
    if not len(rows) or len(engine) < 2:
        return None
    nearest = engine.search_stored(rows, 1, engine.weighted)
    facts = {"rows": len(rows), "copies": int(np.count_nonzero(nearest.distances == 0))}
    if regression:
        targets = columns.targets(regression.columns, rows)
        errors = estimate(engine, None, None, rows).reshape(targets.shape) - targets
        rmse, spread = np.sqrt((errors**2).mean()), np.sqrt(targets.var(axis=0).mean())
        return facts | {"rmse": float(rmse), "mean": float(spread)}
    voter, codes = engine.voter, columns.require_labels().codes
    voter = replace(voter, vote=replace(voter.vote, k=min(voter.vote.k, len(voter.among) - 1)))
    queries = engine.snapshot.vectors.full("be tested on its own rows").data[rows]
    winners = np.concatenate([tally.winners() for tally, _ in voter.ballots(queries, False, rows)])
    return facts | {
        "accuracy": float(are_same(winners, voter.voters.as_winners(codes[rows])).mean()),
        "majority": float((codes[rows] == np.bincount(codes).argmax()).mean()),
    }
