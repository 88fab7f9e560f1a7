import pandas as pd
import pytest

from ann_knn import AnnKnnError
from tests.readers.helpers import X, load, write_lines

FLAGS = pd.DataFrame(X > 50).add_prefix("f").assign(kind=["p", "q"] * 20)


@pytest.mark.parametrize(
    "write",
    [
        lambda: FLAGS.to_parquet("t"),
        lambda: FLAGS.to_csv("t", index=False),
        lambda: FLAGS.to_csv("t", index=False, header=False),
        lambda: FLAGS.replace({True: "TRUE", False: " FALSE"}).to_csv("t", sep=";"),
        lambda: FLAGS.to_json("t", orient="records"),
        lambda: FLAGS.to_excel("t", engine="openpyxl"),
    ],
)
def test_true_and_false_are_features_in_every_format(write):
    write()
    table = load("t")
    assert table.X.tolist() == (X > 50).tolist()
    assert table.labels.tolist() == FLAGS["kind"].tolist()


def test_true_and_false_as_labels_stay_as_typed():
    table = load(write_lines("t.csv", ["a,sick", "0.5,TRUE", "1.5,FALSE", "2.5,TRUE"]))
    assert table.labels.tolist() == ["TRUE", "FALSE", "TRUE"]


@pytest.mark.parametrize(("usual", "odd"), [("TRUE", "maybe"), ("TRUE", ""), ("0.5", "TRUE")])
def test_an_odd_cell_is_refused(usual, odd):
    lines = ["a,label", f"{usual},x", f"{usual},y", f"{odd},x"]
    with pytest.raises(AnnKnnError, match="line 4, column 'a'"):
        load(write_lines("t.csv", lines))
