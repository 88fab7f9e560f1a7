"""The learned metric, and targets, with each older feature."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.model_selection import cross_val_score

from ann_knn import AnnKnnError, Index, KNNClassifier, KNNRegressor, evaluate


def people(rows, seed=0):
    """A frame with units, noise, categories, gaps, an id and free text, and a number to predict."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "customer_id": rng.permutation(rows) + 1000,
            "age": rng.uniform(18, 80, rows).round(1),
            "income": rng.lognormal(10, 1, rows),
            "town": rng.choice(["Oslo", "Lima", "Pune"], rows),
            "member": rng.random(rows) < 0.5,
            "remark": [f"note {seed} {row}" for row in range(rows)],
        }
    )
    value = np.abs(frame.age - 50) / 10 + 2 * (frame.town == "Lima") + frame.member
    frame.loc[rng.random(rows) < 0.05, "age"] = np.nan
    return frame, (value + rng.normal(0, 0.2, rows)).to_numpy()


FRAME, VALUES = people(600)
TEST, TEST_VALUES = people(500, seed=1)
y, TEST_y = VALUES > 2.7, TEST_VALUES > 2.7


@pytest.fixture(scope="module")
def built():
    return Index.build(FRAME, "learned", labels=y, k="auto")


@pytest.fixture
def index(built):
    return Index(built.snapshot)


def test_it_matches_boosting_and_knows_how_sure_it_is(index):
    def coded(frame):
        return frame[["age", "income", "town", "member"]].astype({"town": "category"})

    boosting = HistGradientBoostingClassifier().fit(coded(FRAME), y).score(coded(TEST), TEST_y)
    found = index.predict(TEST)
    accuracy = (found.labels == TEST_y).mean()
    assert accuracy > boosting - 0.025
    assert abs(found.confidence.mean() - accuracy) < 0.05


def test_it_says_which_columns_matter(index):
    columns = index.info()["columns"]
    assert columns["left_out"] == ["customer_id", "remark"]
    assert list(columns["importances"])[-1] == "income"
    assert (index.metric, index.dimensions) == ("learned", 6)


def test_get_returns_the_users_own_values(index):
    rows = index.get(np.arange(40)).vectors
    pd.testing.assert_frame_equal(
        pd.DataFrame(rows, columns=FRAME.columns).astype(FRAME.dtypes), FRAME[:40]
    )
    np.testing.assert_array_equal(index.search(rows, 1).distances, 0)


@pytest.mark.parametrize(
    "form",
    [
        pl.from_pandas,
        lambda frame: frame[["town", "member", "income", "age"]],
        lambda frame: frame.astype({"town": "category", "age": "Float64"}),
        lambda frame: frame.to_dict("records"),
        lambda frame: frame.to_numpy(),
    ],
)
def test_every_form_of_a_table_gives_the_same_answers(index, form):
    expected = index.search(TEST[:50]).distances
    np.testing.assert_array_equal(index.search(form(TEST[:50])).distances, expected)


def test_one_row_with_gaps_and_an_unseen_category(index):
    row = {"age": None, "income": 3e4, "town": "Atlantis", "member": True}
    assert index.predict(row).labels.shape == index.predict(TEST.iloc[0]).labels.shape == (1,)
    with pytest.raises(AnnKnnError, match="'age' holds numbers"):
        index.predict(row | {"age": "old"})
    with pytest.raises(AnnKnnError, match=r"lack .* 'town'"):
        index.predict(TEST.drop(columns="town"))


def test_learning_is_seeded(built):
    again = Index.build(FRAME, "learned", labels=y, k="auto")
    np.testing.assert_array_equal(again.search(TEST).distances, built.search(TEST).distances)


def test_changes_survive_the_journal_and_a_save_changes_no_answer(index, tmp_path):
    index.save(path := tmp_path / "a.knn")
    with Index.open(path) as writer:
        added = writer.add(TEST[:10].assign(town="Atlantis"), labels=TEST_y[:10])
        writer.remove([0, 1])
        reader = Index.load(path)
        expected = writer.search(TEST).distances
    for other in (reader, Index.load(path), pickle.loads(pickle.dumps(reader))):
        np.testing.assert_array_equal(other.search(TEST).distances, expected)
        assert other.get(added).vectors[0, 3] == "Atlantis"


def test_rebuilding_and_growth_learn_a_new_category(index):
    new, labels = TEST.assign(town="Atlantis"), np.ones(len(TEST), bool)
    index.add(new[:100], labels=labels[:100])
    index.rebuild()
    assert index.predict(new[100:]).labels.mean() > 0.95
    index.add(pd.concat([TEST] * 2).assign(town="Mu"), labels=np.zeros(1000, bool))
    index.wait_for_maintenance()
    assert "Mu" in index.snapshot.source.table.encodings[2].words


def test_background_learning_catches_up_with_changes():
    frame, values = people(5400)
    index = Index.build(frame[:2500], "learned", "flat", labels=values[:2500] > 2.7, k=5)
    for start in range(2500, 5400, 100):
        index.add(frame[start : start + 100], labels=values[start : start + 100] > 2.7)
    index.wait_for_maintenance()
    index.add(frame[:400], labels=values[:400] > 2.7)
    assert index.snapshot.source.table.rows > 5000
    np.testing.assert_array_equal(index.search(frame[::7], 1).distances, 0)


def test_a_removed_row_leaves_neither_its_category_nor_its_values(tmp_path):
    frame = FRAME.copy()
    frame.loc[:7, "town"] = "Secretville"
    frame.loc[0, "income"] = 987654321.125
    index = Index.build(frame, "learned", labels=y)
    index.remove(np.arange(8))
    index.save(tmp_path / "a.knn")
    saved = (tmp_path / "a.knn").read_bytes()
    assert b"Lima" in saved and b"Secretville" not in saved
    assert not any(value.tobytes() in saved for value in frame.income.to_numpy()[:8])


def test_filters_and_shards(tmp_path):
    options = {"metric": "learned", "labels": y}
    whole = Index.build(FRAME, **options)
    Index.build_sharded(FRAME, tmp_path / "a.knn", 2, **options)
    for index in (whole, Index.load(tmp_path / "a.knn")):
        hits = index.search(TEST[:20], where={"town": "Pune"})
        np.testing.assert_allclose(
            hits.distances, whole.search(TEST[:20], 10, {"town": "Pune"}).distances
        )
        assert (hits.metadata["town"] == "Pune").all()
    with pytest.raises(AnnKnnError, match="is a feature"):
        whole.update(0, metadata={"town": "Oslo"})


def test_auto_learns_for_tables_and_leaves_embeddings_alone():
    numbers = FRAME[["age", "income", "member"]].fillna(50).to_numpy(float)
    assert Index.build(numbers, "auto", labels=y).metric == "learned"
    embeddings = np.random.default_rng(0).normal(size=(600, 24))
    assert Index.build(embeddings, "auto", labels=embeddings[:, 0] > 0).metric != "learned"


def test_other_metrics_name_the_column_that_they_cannot_use():
    for build in (lambda: KNNClassifier().fit(FRAME, y), lambda: Index.build(FRAME)):
        with pytest.raises(AnnKnnError, match="'town' holds words"):
            build()
    with pytest.raises(AnnKnnError, match="labels or a target"):
        Index.build(FRAME, "learned")


@pytest.mark.parametrize("rows", [1, 2, 5, 20])
def test_tiny_tables_work_or_say_why_not(rows):
    frame = pd.DataFrame({"age": np.arange(rows) * 3.5, "sex": (["m", "f"] * 10)[:rows]})
    if rows == 1:
        with pytest.raises(AnnKnnError, match="No column"):
            KNNClassifier(1, "learned").fit(frame, frame.sex)
    else:
        assert KNNClassifier(1, "learned").fit(frame, frame.sex).score(frame, frame.sex) == 1


def test_the_estimators_take_frames_as_they_come(tmp_path):
    assert cross_val_score(KNNClassifier("auto", "auto"), FRAME, y, cv=2).mean() > 0.88
    model = KNNRegressor("auto", "auto").fit(pl.from_pandas(FRAME), VALUES)
    assert model.score(TEST, TEST_VALUES) > 0.9
    model.partial_fit(TEST[:5], TEST_VALUES[:5]).save(tmp_path / "a.knn")
    loaded = KNNRegressor.load(tmp_path / "a.knn")
    np.testing.assert_array_equal(loaded.predict(TEST), model.predict(TEST))
    assert (loaded.n_neighbors_, loaded.weights_) == (model.n_neighbors_, model.weights_)


def test_auto_averages_more_neighbours_where_targets_are_noisier():
    rng = np.random.default_rng(0)
    X = rng.uniform(size=(800, 2))
    ks = [
        KNNRegressor("auto", weights="distance").fit(X, np.sin(9 * X[:, 0]) + rng.normal(0, s, 800))
        for s in (0.01, 1)
    ]
    assert ks[0].n_neighbors_ < 10 < ks[1].n_neighbors_


def test_a_target_is_the_neighbours_mean_and_every_row_needs_one():
    index = Index.build([[0], [1], [9]], "euclidean", metadata={"p": [1, 3, 8]}, target="p", k=2)
    assert index.estimate([[0.4], [7]]).tolist() == [2, 5.5]
    assert index.estimate([[0.4]], where={"p": {"$gt": 5}}).tolist() == [8]
    for change in (lambda: index.add([4]), lambda: index.update(0, metadata={"p": None})):
        with pytest.raises(AnnKnnError, match="'p'"):
            change()


def test_an_evaluation_of_a_target_agrees_with_the_estimator():
    report = evaluate(FRAME, VALUES, TEST, TEST_VALUES, kind="flat", target=True)
    errors = KNNRegressor("auto", "auto").fit(FRAME, VALUES).predict(TEST) - TEST_VALUES
    assert report.best.rmse == pytest.approx(np.sqrt((errors**2).mean()))
    assert report.best.mae == pytest.approx(np.abs(errors).mean())
    assert report.baselines["mean"] == pytest.approx(
        np.sqrt(((TEST_VALUES - VALUES.mean()) ** 2).mean())
    )
    assert report.best.rmse < report.baselines["linear"] < report.baselines["mean"]


def test_added_rows_can_be_filtered_and_removed_by_their_categories(index):
    added = index.add(TEST[:3].assign(town="Mu"), labels=TEST_y[:3])
    assert index.ids({"town": "Mu"}).tolist() == added.tolist()


def test_categories_that_come_back_or_are_new_are_learned_by_maintenance():
    frame = pd.DataFrame({"c": [*"abcd"] * 100, "x": np.random.default_rng(0).normal(size=400)})
    index = Index.build(frame, "learned", labels=frame.c, k=5)
    for word in "ab":
        index.remove(where={"c": word})
        index.add(frame[frame.c == word], labels=[word] * 100)
    assert (index.predict(frame.assign(x=0.1)).labels == frame.c).all()


def test_columns_keep_their_roles_when_the_metric_is_learned_again():
    numbers = np.arange(200) % 10
    index = Index.build({"n": numbers, "k": np.ones(200)}, "learned", labels=numbers > 4)
    index.add({"n": ["3"] * 9, "k": range(9)}, labels=[False] * 9)
    index.rebuild()
    assert index.predict({"n": 8.5}).labels.tolist() == [True]


def test_a_slip_among_numbers_is_named_and_a_count_of_days_is_a_feature():
    with pytest.raises(AnnKnnError, match="'income' holds numbers, and row 3"):
        Index.build(
            FRAME.assign(income=[*FRAME.income[:3], "1,2", *FRAME.income[4:]]), "auto", labels=y
        )
    frame = pd.DataFrame({"row": np.arange(600), "day": np.arange(600), "town": FRAME.town})
    assert Index.build(frame, "auto", labels=y).info()["columns"]["left_out"] == ["row"]


def test_a_target_among_the_columns_is_no_feature():
    index = Index.build(FRAME.assign(price=VALUES), "learned", target="price")
    index.add(TEST[:2].assign(price=[7, 8]))
    assert "price" not in index.schema.features
    assert index.get([600, 601]).metadata["price"].tolist() == [7, 8]
    frame = pd.DataFrame({"x": VALUES, "y": -VALUES})
    assert KNNRegressor(1).fit(frame, 2 * VALUES).predict(frame).tolist() == (2 * VALUES).tolist()


@pytest.mark.parametrize("names", [list, np.array, pd.Index, iter])
def test_targets_may_be_named_by_any_sequence(names):
    frame = pd.DataFrame(np.random.default_rng(0).random((120, 4)), columns=list("abcd"))
    index = Index.build(frame, "euclidean", k=1, target=names(["c", "d"]))
    np.testing.assert_allclose(index.estimate(frame[["a", "b"]]), frame[["c", "d"]])
