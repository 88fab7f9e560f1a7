import ml_dtypes
import pytest
from safetensors.numpy import save_file

from tests.readers.helpers import X, load, y


@pytest.mark.parametrize("dtype", [ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2])
def test_float8_safetensors(dtype):
    rows = X.astype(dtype)
    save_file({"embeddings": rows, "y": y}, "t.safetensors")
    table = load("t.safetensors")
    assert table.X.tolist() == rows.astype(float).tolist()
    assert table.labels.tolist() == y.tolist()
