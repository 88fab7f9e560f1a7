import numpy as np
import pytest

from ann_knn import AnnKnnError
from ann_knn.readers import read
from tests.readers.helpers import ROWS, X


def test_numpy_files_are_never_unpickled(tmp_path):
    np.savez(tmp_path / "d.npz", X=ROWS, y=np.array(["a", 1, None], object))
    with pytest.raises(AnnKnnError, match="could run code"):
        read(str(tmp_path / "d.npz"))


@pytest.mark.parametrize("dtype", [">f8", "<f2", ">i2", "u1", "i8", "?", np.longdouble])
@pytest.mark.parametrize("order", "CF")
def test_npy_of_any_real_type_and_layout(tmp_path, dtype, order):
    images = np.array(X.reshape(40, 2, 3), dtype, order=order)
    np.save(tmp_path / "a.npy", images)
    assert read(str(tmp_path / "a.npy")).X.tolist() == images.reshape(40, 6).astype(float).tolist()
