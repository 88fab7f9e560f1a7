"""Libraries that only an optional part of the package needs."""

from importlib import import_module
from types import ModuleType

from ann_knn.errors import FileError


def extra(module: str, name: str) -> ModuleType:
    """Import a module that comes with the optional extra `name`, or say how to install it."""
    try:
        return import_module(module)
    except ImportError:
        raise FileError(
            f"This needs {module}, which is not installed. "
            f"In ann-knn's folder, run: pip install '.[{name}]'"
        ) from None
