"""Data sets known by name."""

import numpy as np

from ann_knn.errors import FileError, InputError
from ann_knn.readers.table import ReadOptions, Table

OPENML = {"mnist": "mnist_784", "fashion-mnist": "Fashion-MNIST"}
NAMES = ("iris", "digits", *OPENML)


def read_builtin(name: str, options: ReadOptions) -> Table:
    """One of `NAMES`, from scikit-learn or from OpenML."""
    if options.columns:
        raise InputError(f"{name} has no columns to choose. Leave out {options.columns[0]!r}.")
    from sklearn import datasets  # slow to import, and files do not need it

    if name == "iris":
        iris = datasets.load_iris()
        return Table(iris.data, iris.target_names[iris.target])
    if name == "digits":
        return Table(*datasets.load_digits(return_X_y=True))
    try:
        X, y = datasets.fetch_openml(
            OPENML[name],
            version=1,
            as_frame=False,
            return_X_y=True,
            parser="liac-arff",
            n_retries=1,
        )
    except (OSError, ValueError) as error:
        raise FileError(
            f"Cannot get {name} from OpenML ({error}). Check the connection, or give the path of "
            "its train-images-idx3-ubyte.gz."
        ) from None
    return Table(X.astype(np.uint8), y.astype(np.int64))
