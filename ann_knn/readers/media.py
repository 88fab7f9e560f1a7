"""Telling a folder of documents or of images from one of data files, and reading the former."""

from pathlib import Path

import numpy as np
import pyarrow as pa

from ann_knn import documents
from ann_knn.embedding import Embedder, takes_images
from ann_knn.errors import InputError
from ann_knn.readers import folders, images
from ann_knn.readers.formats.text_tables import FASTTEXT_LABEL
from ann_knn.readers.table import EMBED_HINT, Layout, ReadOptions, Table
from ann_knn.support import texts
from ann_knn.support.walking import Listing

HEAD_BYTES = 4096


def read_media(path: Path, options: ReadOptions, layout: Layout | None) -> Table | None:
    """Return the images or the passages at a path, or None if it holds data files."""
    if path.is_file() and path.suffix.lower() in images.SUFFIXES:
        return images.read_images(Listing(path.parent, [path.name]), options, layout)
    if not path.is_dir():
        return None
    listing = Listing.of(path)
    pictures, written = (listing.with_suffix(each.SUFFIXES) for each in (images, documents))
    if layout is not None:
        if pictures and (layout.image or 2 * len(pictures) >= len(listing.names)):
            return images.read_images(listing, options, layout)
        if layout.text and not options.queries and _are_documents(listing, written, options):
            raise InputError(f"{path} holds documents. Use `ann-knn sync` for those.")
        return None
    if pictures and (
        takes_images(options.embed) if options.embed else 2 * len(pictures) >= len(listing.names)
    ):
        return images.read_images(listing, options, layout)
    if options.embed and _are_documents(listing, written, options):
        return _read_documents(path, options)
    if pictures and options.embed and not written:
        return images.read_images(listing, options, layout)
    if written and len(written) == len(listing.names) and not listing.with_suffix([".txt"]):
        raise InputError(f"{path} holds documents. {EMBED_HINT}")
    return None


def _are_documents(listing: Listing, written: list[str], options: ReadOptions) -> bool:
    """Shards lie side by side, have one format, and may have a README beside them."""
    data = [Path(name) for name in listing.names if not folders.NOT_DATA.fullmatch(name)]
    suffixes = {each.suffix.lower() for each in data}
    are_alike = len(suffixes) == 1 and all(len(each.parts) == 1 for each in data)
    if options.columns or options.label_file or not written:
        return False
    if not are_alike:
        return any(not folders.NOT_DATA.fullmatch(name) or name.endswith(".md") for name in written)
    if suffixes == {".txt"}:
        return not _has_columns(listing.folder / data[0])
    notes_only = all(Path(name).stem.lower().startswith(("readme", "licen")) for name in written)
    return not notes_only


def _has_columns(path: Path) -> bool:
    with path.open("rb") as file:
        lines = [line.strip() for line in file.read(HEAD_BYTES).splitlines() if line.strip()]
    marked = [line for line in lines if b"\t" in line or line.startswith(FASTTEXT_LABEL.encode())]
    return len(marked) >= max(1, len(lines) - 1)  # the last may be cut short


def _read_documents(folder: Path, options: ReadOptions) -> Table:
    assert options.embed is not None
    passages = documents.read_passages(folder, Embedder.load(options.embed), options.encoding)
    metadata = {texts.COLUMN: passages.texts} | passages.metadata
    sources = len(set(passages.metadata[documents.SOURCE]))
    return Table(
        np.empty((len(passages.texts), 0), np.float32),
        ids=np.array(passages.ids, object),
        metadata={name: pa.array(values) for name, values in metadata.items()},
        roles=[f"passages of {sources:,} {'document' if sources == 1 else 'documents'}"],
        notes=passages.notes,
        holds_text=True,
        mode="hybrid",
    )
