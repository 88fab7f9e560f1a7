"""A folder of documents as passages, each short enough for a model to read whole."""

import re
from pathlib import Path
from typing import Any, NamedTuple

from ann_knn.embedding import Embedder
from ann_knn.errors import FileError, InputError
from ann_knn.support.extras import extra
from ann_knn.support.progress import steps
from ann_knn.support.walking import Listing

MARKDOWN, HTML = (".md", ".markdown", ".mdx"), (".html", ".htm", ".xhtml")
SUFFIXES = (".txt", ".text", ".rst", *MARKDOWN, *HTML)
SOURCE, PASSAGE, LINE = "source", "passage", "line"  # their metadata
MAX_BYTES = 50_000_000
UNSEEN_TAGS = ["script", "style", "template", "noscript", "nav", "svg"]
BLOCK_TAGS = "p,div,section,article,blockquote,pre,ul,ol,dl,table,title,h1,h2,h3,h4,h5,h6"
LINE_TAGS = "br,li,tr,dt,dd,header,footer,main,aside,figcaption,caption,summary,address,hr"
SPACED_TAGS = "td,th,button,option,select,label,legend,textarea,img,input,details,figure,form"


class Passages(NamedTuple):
    """The passages of a folder, in order.

    Attributes
    ----------
    metadata : dict
        The `source`, which is a path within the folder, the `passage`'s number there from 1, and
        the `line` that it starts on, which HTML has not.
    notes : list of str
        What was skipped, and why.
    unread : list of str
        The documents that are there and could not be read.
    """

    texts: list[str]
    metadata: dict[str, list[Any]]
    notes: list[str]
    unread: list[str]

    @property
    def ids(self) -> list[str]:
        """Each passage's source and number."""
        return list(map(passage_id, self.metadata[SOURCE], self.metadata[PASSAGE]))


def passage_id(source: object, number: object) -> str:
    """Return the id of a passage, such as guide/cards.md#3."""
    return f"{source}#{number}"


def read_passages(folder: Path, embedder: Embedder, encoding: str | None = None) -> Passages:
    """Split each document at its headings, paragraphs and sentences, as far as it needs."""
    if not folder.is_dir():
        raise FileError(f"{folder} is not a folder. Check the path.")
    listing = Listing.of(folder)
    listing.keep(listing.with_suffix(SUFFIXES), "not text, Markdown, reStructuredText or HTML")
    library, (tokenizer, capacity) = extra("semantic_text_splitter", "text"), embedder.token_limit()
    by_markup, by_lines = (
        each.from_huggingface_tokenizer(tokenizer, capacity)
        for each in (library.MarkdownSplitter, library.TextSplitter)
    )
    passages = Passages([], {SOURCE: [], PASSAGE: [], LINE: []}, [], [])
    for name in steps(listing.names, "Splitting"):
        suffix = Path(name).suffix.lower()
        try:
            text = _text_of(folder / name, encoding)
        except InputError as reason:
            listing.skipped[str(reason)].append(name)
            passages.unread.append(name)
            continue
        text = _from_html(text) if suffix in HTML else text
        found = (by_markup if suffix in (*MARKDOWN, *HTML) else by_lines).chunk_indices(text)
        if not found:
            listing.skipped["empty"].append(name)
        line, counted = 1, 0
        for number, (start, passage) in enumerate(found, 1):
            line, counted = line + text.count("\n", counted, start), start
            passages.texts.append(passage)
            passages.metadata[SOURCE].append(name)
            passages.metadata[PASSAGE].append(number)
            passages.metadata[LINE].append(None if suffix in HTML else line)
    passages.notes.extend(listing.notes())
    if not passages.texts:
        raise InputError(
            f"{folder} holds no documents with text in them. {' '.join([*passages.notes, ''])}"
            f"Give a folder of {', '.join(SUFFIXES)} files."
        )
    return passages


def _text_of(path: Path, encoding: str | None) -> str:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"over {MAX_BYTES // 10**6} MB")
        text = path.read_text(encoding or "utf-8-sig")
    except UnicodeError:
        raise InputError(f"not {encoding or 'UTF-8'} text; --encoding names another") from None
    except OSError as error:
        raise InputError(error.strerror) from None
    if "\0" in text:
        raise InputError("not UTF-8 text; --encoding names another")
    return text


def _from_html(html: str) -> str:
    """What a reader sees, with the headings and the blocks marked as in Markdown."""
    page = extra("selectolax.lexbor", "text").LexborHTMLParser(html)
    page.strip_tags(UNSEEN_TAGS)
    for node in page.css(BLOCK_TAGS):
        level = int(node.tag[1]) if node.tag[1:].isdecimal() else 0
        node.insert_before(f"\n\n{'#' * level} " if level else "\n\n")
        node.insert_after("\n\n")
    for node in page.css(LINE_TAGS):
        node.insert_before("\n")
        node.insert_after(" ")
    for node in page.css(SPACED_TAGS):
        node.insert_before(" ")
        node.insert_after(" ")
    lines = (" ".join(line.split()) for line in page.root.text().splitlines())
    return re.sub(r"\n{3,}", "\n\n", "\n".join(lines))
