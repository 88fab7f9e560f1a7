"""The compiled kernel, if this installation has it. Its C++ source is in this folder."""

import os
from importlib import import_module
from typing import Any

from ann_knn.errors import InputError

native: Any
try:
    # A top-level module, so that it is found even where a checkout shadows the installed package.
    native = import_module("_ann_knn_kernel")
except ImportError:
    native = None

WHY_MISSING = (
    ""
    if native
    else "it needs the compiled kernel, which this installation lacks. "
    "Install a C++17 compiler (GCC 12+ or Clang) and Python's headers, then reinstall ann-knn."
)

if native and (_wanted := os.environ.get("ANN_KNN_SIMD")):
    if _wanted not in native.instruction_sets():
        _choices = ", ".join(native.instruction_sets())
        raise InputError(f"ANN_KNN_SIMD is {_wanted!r}. On this processor, choose from {_choices}.")
    native.use(_wanted)
