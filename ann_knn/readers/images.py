"""Images in a folder for each class, as pixels or for a model to embed."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from ann_knn.errors import FileError, InputError
from ann_knn.readers.table import Layout, ReadOptions, Table
from ann_knn.support.images import GREY_MODES, as_shown
from ann_knn.support.progress import steps
from ann_knn.support.walking import Listing

SUFFIXES = (".png", ".jpg", ".jpeg", ".gif", ".bmp", ".tif", ".tiff", ".webp", ".pgm", ".ppm")
FORMATS = ("PNG", "JPEG", "GIF", "BMP", "TIFF", "WEBP", "PPM")  # others may start a program
MAX_PIXELS = 80_000_000
MAX_UNSCALED_PIXELS = 64 * 64  # images that all have one small size keep it
SCALED_SIZE = 32, 32
MODEL_SIZE = 1024, 1024  # no model looks closer, so a batch of photographs stays small
SPLIT_NAMES = {"train", "test", "val", "valid", "validation"}


class ImageFiles(Sequence[Any]):
    """Images that are decoded when they are asked for."""

    def __init__(self, paths: list[Path]) -> None:
        self.paths = paths

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, place: Any) -> Any:
        if isinstance(place, slice):
            return ImageFiles(self.paths[place])
        image = load(self.paths[place], MODEL_SIZE)
        image.thumbnail(MODEL_SIZE)
        return image


def read_images(listing: Listing, options: ReadOptions, layout: Layout | None) -> Table:
    """Read the images among some files. The name of a subfolder is its images' label."""
    if options.columns:
        raise InputError(f"Images have no columns, such as {options.columns[0]!r}. Leave that out.")
    if layout and not layout.image:
        raise InputError(f"{listing.folder} holds images, and the index was not built from any.")
    listing.keep(listing.with_suffix(SUFFIXES), "not an image")
    labels = _labels(listing) if options.wants_labels else None
    paths = [listing.folder / name for name in listing.names]
    shape = (
        layout.image if layout else {"embedded": True} if options.embed else _common_shape(paths)
    )
    assert shape is not None
    table = Table(
        np.empty((len(paths), 0), np.float32) if shape["embedded"] else _pixels(paths, shape),
        labels=labels,
        ids=np.array(listing.names, object),
        layout=layout or Layout(1, [0], vector=True, image=shape),
        roles=[
            "images" if shape["embedded"] else f"images at {shape['width']} x {shape['height']}"
        ],
        notes=listing.notes(),
        images=ImageFiles(paths),
    )
    if labels is not None:
        table.roles.append("labels from their folders")
    return table


def _labels(listing: Listing) -> Any:
    if not (in_folders := [name for name in listing.names if "/" in name]):
        return None
    listing.keep(in_folders, "in no class's folder")
    labels = [name.partition("/")[0] for name in listing.names]
    if set(labels) <= SPLIT_NAMES:
        raise InputError(
            f"The folders in {listing.folder} are splits, and not classes. "
            f"Give one of them, such as {listing.folder / labels[-1]}."
        )
    return np.array(labels, object)


def _common_shape(paths: list[Path]) -> dict[str, Any]:
    sizes, is_grey = set(), True
    for path in paths:
        with _opened(path) as image:
            sizes.add(image.size)
            is_grey = is_grey and image.mode in GREY_MODES
    width, height = sizes.pop()
    if sizes or width * height > MAX_UNSCALED_PIXELS:
        width, height = SCALED_SIZE
    return {"embedded": False, "width": width, "height": height, "mode": "L" if is_grey else "RGB"}


def _pixels(paths: list[Path], shape: dict[str, Any]) -> Any:
    size, mode = (shape["width"], shape["height"]), shape["mode"]
    rows = np.empty((len(paths), size[0] * size[1] * len(mode)), np.uint8)
    for row in steps(range(len(paths)), "Reading images"):
        rows[row] = np.ravel(load(paths[row], size).convert(mode).resize(size))
    return rows


def load(path: Path, size: tuple[int, int]) -> Any:
    """Decode an image as it is shown, at no less than twice a size if it is larger."""
    with _opened(path) as image:
        image.draft(None, (2 * max(size),) * 2)
        return as_shown(image)


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    from PIL import Image  # slow to import

    too_large = f"{path} has over {MAX_PIXELS:,} pixels, which is the limit. Scale it down."
    try:
        with warnings.catch_warnings(action="ignore"), Image.open(path, formats=FORMATS) as image:
            if image.width * image.height > MAX_PIXELS:
                raise Image.DecompressionBombError
            yield image
    except Image.DecompressionBombError:
        raise FileError(too_large) from None
    except (OSError, ValueError, SyntaxError, EOFError):
        raise FileError(f"{path} is damaged, or is no image. Replace it or remove it.") from None
