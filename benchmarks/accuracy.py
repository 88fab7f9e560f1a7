"""Accuracy with every choice left to ann-knn, beside the models that people would use instead."""

import warnings
from functools import partial

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import accuracy_score, log_loss, root_mean_squared_error
from sklearn.model_selection import KFold, train_test_split

from ann_knn import KNNClassifier, KNNRegressor
from ann_knn.evaluation.confidence import measure_confidence
from benchmarks import datasets
from benchmarks.timing import timed

STRENGTHS = (1, 3, 10, 30, 100, 300)
TUNING_ROWS = 8000
FOLDS, MAX_ROWS_FOR_ALL_FOLDS = 5, 3000
MAX_CATEGORIES = 100  # that boosting is given
# The set, the rows of each class, and the most rows.
EMBEDDINGS = {
    "CLINC150, 5 rows a class": ("clinc150", 5, None),
    "Banking77, 5 rows a class": ("banking77", 5, None),
    "CLINC150, 50 rows a class": ("clinc150", 50, None),
    "Banking77": ("banking77", None, None),
    "WordNet, 30,000 rows": ("wordnet", None, 30_000),
}
HEADERLESS = {"header": None, "na_values": "?"}
# The file, the column to predict, and how pandas reads it.
TABLES = {
    "Titanic": ("titanic.csv", "survived", {}),
    "penguins": ("penguins.csv", "species", {}),
    "Telco churn": ("telco-churn.csv.gz", "Churn", {}),
    "Adult": ("adult.csv.gz", "class", {}),
    "MAGIC": ("magic04.data", "10", HEADERLESS),
    "red wine": ("winequality-red.csv", "quality", {"sep": ";"}),
    "Wisconsin": ("breast-cancer-wisconsin.data", "10", HEADERLESS | {"index_col": 0}),
    "wine": ("wine.data", "0", HEADERLESS),
    "diamonds, RMSE": ("diamonds.csv.gz", "price", {}),
}


def tuned_linear(X, y):
    """The strength is the best on three splits of the training rows, or on one if they are many."""
    X_some, y_some, scores = X[:TUNING_ROWS], y[:TUNING_ROWS], np.zeros(len(STRENGTHS))
    for seed in range(3 if len(X) < MAX_ROWS_FOR_ALL_FOLDS else 1):
        a, b, y_a, y_b = train_test_split(X_some, y_some, test_size=0.2, random_state=seed)
        scores += [
            LogisticRegression(C=C, max_iter=300).fit(a, y_a).score(b, y_b) for C in STRENGTHS
        ]
    return LogisticRegression(C=STRENGTHS[scores.argmax()], max_iter=300).fit(X, y)


def embeddings():
    results = []
    for title, (name, each_class, most) in EMBEDDINGS.items():
        data = datasets.load(name)
        order = np.random.default_rng(0).permutation(len(data.X))[:most]
        order = order[pd.Series(order).groupby(data.y[order]).cumcount() < (each_class or np.inf)]
        X, y, is_known = data.X[order], data.y[order], np.isin(data.y_test, data.y)
        Q, answers = data.X_test[is_known], data.y_test[is_known]
        result = {"name": title}
        with warnings.catch_warnings(action="ignore"):
            models = {
                "linear": tuned_linear(X, y),
                "ours": KNNClassifier("auto", "cosine").fit(X, y),
            }
        for key, model in models.items():
            shares = model.predict_proba(Q)
            is_right = model.classes_[shares.argmax(axis=1)] == answers
            result[key] = is_right.mean(), log_loss(answers, shares, labels=model.classes_)
        result["error"] = measure_confidence(shares.max(axis=1), is_right, shares[:, 0])[1]
        sets = model.predict_set(Q, 0.9)
        result["coverage"] = sets[np.arange(len(Q)), model.classes_.searchsorted(answers)].mean()
        results.append(result)
        print(result, flush=True)
    return results


def for_boosting(frame):
    """Its categories are native, and free text is left out."""
    columns = {}
    for name, column in frame.items():
        numbers = pd.to_numeric(column, errors="coerce")
        if column.dtype.kind in "biuf" or numbers.notna().mean() > 0.9:
            columns[name] = numbers
        elif column.nunique() <= MAX_CATEGORIES:
            columns[name] = column.astype("category")
    return pd.DataFrame(columns)


def tables():
    results = []
    for title, (file, column, options) in TABLES.items():
        frame = pd.read_csv(datasets.LOCAL / "tables" / file, **options).rename(columns=str)
        X, y, is_target = frame.drop(columns=column), frame[column].to_numpy(), "RMSE" in title
        ours = (KNNRegressor if is_target else KNNClassifier)("auto", "auto")
        boosting = HistGradientBoostingRegressor if is_target else HistGradientBoostingClassifier
        score, coded = root_mean_squared_error if is_target else accuracy_score, for_boosting(X)
        folds, runs = list(KFold(FOLDS, shuffle=True, random_state=0).split(X)), []
        for kept, tested in folds if len(X) < MAX_ROWS_FOR_ALL_FOLDS else folds[:1]:
            seconds = timed(partial(ours.fit, X.iloc[kept], y[kept]))[1]
            theirs = boosting(random_state=0).fit(coded.iloc[kept], y[kept])
            answers = ours.predict(X.iloc[tested]), theirs.predict(coded.iloc[tested])
            runs.append([*(score(y[tested], each) for each in answers), seconds])
        means = dict(zip(("ours", "boosting", "seconds"), np.mean(runs, axis=0), strict=True))
        results.append({"name": title, "metric": ours.effective_metric_} | means)
        print(results[-1], flush=True)
    return results
