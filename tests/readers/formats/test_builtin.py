import numpy as np
import pytest

from ann_knn import AnnKnnError
from ann_knn.readers import read


def test_mnist_comes_from_openml_or_is_refused(monkeypatch):
    def fetch(name, **options):
        if name != "mnist_784":
            raise OSError("no route")
        return np.full((2, 784), 255.0), np.array(["5", "0"], object)

    monkeypatch.setattr("sklearn.datasets.fetch_openml", fetch)
    table = read("mnist")
    assert (table.X.max(), table.labels.tolist()) == (255, [5, 0])
    with pytest.raises(AnnKnnError, match="Cannot get fashion-mnist from OpenML"):
        read("fashion-mnist")
