"""The files in a folder and its subfolders, and an account of those that are not read."""

import os
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from ann_knn.errors import FileError

LISTED = 3  # names for each reason
JUNK_FOLDERS = ("__MACOSX", "__pycache__", "node_modules")


@dataclass
class Listing:
    """Paths within a folder, in order and with forward slashes. Hidden ones are left out."""

    folder: Path
    names: list[str] = field(default_factory=list)
    skipped: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))  # by reason

    @classmethod
    def of(cls, folder: Path) -> Self:
        """Walk a folder. No link that leads out of it is followed."""
        listing, root = cls(folder), folder.resolve()
        for parent, folders, files in os.walk(folder, onerror=_refuse):
            folders[:] = [n for n in folders if not (n.startswith(".") or n in JUNK_FOLDERS)]
            for path in (Path(parent, name) for name in (*folders, *files) if name[0] != "."):
                name = path.relative_to(folder).as_posix()
                if path.is_symlink() and not Path(os.path.realpath(path)).is_relative_to(root):
                    listing.skipped["a link out of the folder"].append(name)
                elif name.encode(errors="replace").decode() != name:
                    listing.skipped["its name is not UTF-8"].append(ascii(name))
                elif path.is_file():
                    listing.names.append(name)
        listing.names.sort()
        return listing

    def with_suffix(self, suffixes: Collection[str]) -> list[str]:
        """Return the names that end in one of these, in any case."""
        return [name for name in self.names if Path(name).suffix.lower() in suffixes]

    def keep(self, names: list[str], reason_otherwise: str) -> None:
        """Skip all the files but these."""
        self.skipped[reason_otherwise] += sorted(set(self.names) - set(names))
        self.names = names

    def notes(self) -> list[str]:
        """Return a sentence for each reason that files were skipped for."""
        notes = []
        for reason, names in self.skipped.items():
            more = f" and {len(names) - LISTED:,} more" if len(names) > LISTED else ""
            notes += [f"Skipped {', '.join(names[:LISTED])}{more} ({reason})."] if names else []
        return notes


def _refuse(error: OSError) -> None:
    raise FileError(f"Cannot read {error.filename} ({error.strerror}). Check that you may read it.")
