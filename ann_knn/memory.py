"""Arrays that start on a cache line, so that no SIMD load straddles two."""

from math import prod

import numpy as np
from numpy.typing import DTypeLike

from ann_knn.checks import Array

ALIGNMENT = 64


def empty(shape: tuple[int, ...], dtype: DTypeLike) -> Array:
    size = prod(shape) * np.dtype(dtype).itemsize
    block = np.empty(size + ALIGNMENT, np.uint8)
    return block[-block.ctypes.data % ALIGNMENT :][:size].view(dtype).reshape(shape)


def copy(array: Array, dtype: DTypeLike) -> Array:
    result = empty(array.shape, dtype)
    result[...] = array
    return result
