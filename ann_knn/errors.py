"""Refusals. Each message gives the cause and the remedy."""


class AnnKnnError(Exception):
    """Anything that ann-knn refuses to do."""


class InputError(AnnKnnError, ValueError):
    """A bad value."""


class InputTypeError(InputError, TypeError):
    """A value of the wrong type, where scikit-learn expects a TypeError."""


class FileError(AnnKnnError):
    """A file that cannot be read or written."""


class DamagedFileError(FileError):
    """An index file that is truncated or corrupt."""
