import numpy as np
import pytest

from ann_knn.data.table import nca


@pytest.mark.parametrize("has_classes", [True, False])
def test_the_gradient_matches_finite_differences(has_classes):
    rng = np.random.default_rng(0)
    answers = rng.integers(3, size=400) if has_classes else rng.normal(size=(400, 1))
    rows = nca.Examples(rng.normal(size=(400, 6)), answers)
    sides = rows.at(slice(150)), rows.at(slice(150, None))
    matrix, direction = rng.normal(size=(2, 6, 4))

    def objective(step):
        loss = nca._Vote(matrix + step * direction, *sides).loss
        return loss if has_classes else loss / 2

    slope = (objective(1e-5) - objective(-1e-5)) / 2e-5
    assert np.vdot(nca._Vote(matrix, *sides).gradient(), direction) == pytest.approx(
        slope, rel=1e-3
    )
