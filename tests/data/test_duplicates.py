import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from ann_knn.data import duplicates

tables = arrays(float, (12, 2), elements=st.sampled_from([0.0, -0.0, 1, 2, 0.5, -1, 1e90]))


@given(tables, tables)
def test_copies_are_those_that_comparing_every_pair_finds(a, b):
    def first(rows, data):
        equal = (rows[:, None] == data).all(axis=2)
        return np.where(equal.any(axis=1), equal.argmax(axis=1), -1).tolist()

    assert duplicates.first_equal(a).tolist() == first(a, a)
    assert np.where(*duplicates.find_in(a, b), -1).tolist() == first(a, b)
