"""The errors that the library raises. Each message gives the cause and the remedy."""

from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Option:
    """An option that a message names. Python and the command line each spell it in their own way.

    Parameters
    ----------
    name : str
        Its name in Python.
    value : object, optional
        The value that the message recommends.
    """

    name: str
    value: object = None

    def __str__(self) -> str:
        return self.name if self.value is None else f"{self.name}={self.value!r}"


class AnnKnnError(Exception):
    """The base class of every error that the library raises.

    Its arguments are the parts of its message: text, and the `Option`s that it names.
    """

    def __str__(self) -> str:
        return self.message(str)

    def message(self, spell: Callable[[Option], str]) -> str:
        """Return the message, with each option as `spell` writes it."""
        return "".join(spell(part) if isinstance(part, Option) else str(part) for part in self.args)


class InputError(AnnKnnError, ValueError):
    """A bad value."""


class InputTypeError(InputError, TypeError):
    """A value of the wrong type, where scikit-learn expects a TypeError."""


class FileError(AnnKnnError):
    """A file that cannot be read or written."""


class DamagedFileError(FileError):
    """An index file that is truncated or corrupt."""


class ChangedTextWarning(UserWarning):
    """Some text could not be used just as it was given."""


class TruncationWarning(ChangedTextWarning):
    """Some texts were longer than the text model reads."""
