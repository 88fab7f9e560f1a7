"""The graph that a query walks from its nearest list: its arrays, and how they follow changes.

An edge is a row's number, so a search may walk through a removed row and must never return it.
The graph only proposes rows: the lists hold every row too, and answer where a walk is in doubt.
"""

from typing import Any

import numpy as np

from ann_knn.data.metrics import squared_norms
from ann_knn.kernel import native
from ann_knn.kinds.int8 import sign_codes
from ann_knn.kinds.int8.graph_building import DEGREE, NO_ROW
from ann_knn.support import allocation, threads
from ann_knn.support.batching import chunks, places_in_runs, round_up, spaced
from ann_knn.support.streams import Stream
from ann_knn.support.types import Array

LINKS = 16  # a row's further edges, to rows that were added later
NIBBLE_RUN = 32  # bytes, to which a row's nibbles are padded
SPREAD_SAMPLE = 4096
UNITS_AN_OCTAVE = 8  # the nibbles' unit is rounded, so that it tells of no single row
# An added row gets a link from so many of its nearest, and fills half its own with the first.
LINKED_FROM = 24


def nibble_bytes(stride: int) -> int:
    """Return the size of a row's nibbles."""
    return round_up(stride // 2, NIBBLE_RUN)


def footprint(rows: int, stride: int, with_nibbles: bool) -> int:
    """Count the edges, and the codes that a walk measures."""
    code = nibble_bytes(stride) if with_nibbles else stride + sign_codes.FOOTER_BYTES
    return rows * (4 * DEGREE + code)


def nibble_unit(records: Array) -> Array:
    """Return the scale of the nibbles, from the median row so that no outlier moves it."""
    points = sign_codes.points_of(records[spaced(len(records), SPREAD_SAMPLE)])
    deviation = np.sqrt(np.median(squared_norms(points)) / points.shape[1]) or 1
    octaves = np.round(UNITS_AN_OCTAVE * np.log2(deviation)) / UNITS_AN_OCTAVE
    return np.array([2**octaves / native.LEVEL_DEVIATION], np.float32)


def nibbles_of(records: Array, unit: Array) -> Array:
    """Round records to 4 bits a coordinate."""
    shape = len(records), nibble_bytes(records.shape[1] - sign_codes.FOOTER_BYTES)
    nibbles = allocation.empty(shape, np.uint8)
    native.write_nibbles(records, float(unit[0]), nibbles, threads.count())
    return nibbles


def open_graph(arrays: dict[str, Array]) -> Any:
    """Return the kernel's view of the graph among these arrays, if there is one."""
    if "edges" not in arrays:
        return None
    if "nibbles" not in arrays:
        return native.Graph(arrays["edges"])
    return native.Graph(arrays["edges"], arrays["nibbles"], float(arrays["nibble_unit"][0]))


def no_links(rows: int) -> Array:
    """Return the links of rows that have none."""
    return np.full((rows, LINKS), NO_ROW, np.int32)


def link(links: Array, rows: Array, nearest: Array) -> None:
    """Join added rows to their nearest, in place. A row whose links are full gets no more."""
    links[rows, : LINKS // 2] = nearest[:, : LINKS // 2]
    sources, ends = nearest.T.ravel(), np.tile(rows, nearest.shape[1])  # the nearest come first
    order = np.argsort(sources, kind="stable")
    sources, ends = sources[order], ends[order]
    slots = np.count_nonzero(links[sources] != NO_ROW, axis=1) + places_in_runs(sources)
    fits = (sources != NO_ROW) & (slots < LINKS)
    links[sources[fits], slots[fits]] = ends[fits]


def edges_without(edges: Array, live: Array) -> Stream:
    """Return the live rows' edges, renumbered. A removed row's nearest takes its place."""
    numbers = np.append(np.where(live, np.cumsum(live) - 1, NO_ROW), NO_ROW).astype(np.int32)
    is_removed = np.append(~live, False)
    rows = np.flatnonzero(live)

    def mended(part: slice) -> Array:
        return numbers.take(_mended(edges, rows[part], is_removed, numbers))

    return Stream.of((len(rows), DEGREE), np.int32, mended)


def _mended(edges: Array, rows: Array, is_removed: Array, numbers: Array) -> Array:
    own = edges[rows]
    lines, columns = np.nonzero(is_removed.take(own))
    for part in chunks(len(lines), DEGREE * DEGREE):
        some = lines[part]
        offered = edges[own[some, columns[part]]]
        is_new = (numbers.take(offered) != NO_ROW) & (offered != rows[some, None])
        is_new &= ~(offered[:, :, None] == own[some, None, :]).any(axis=2)
        first = offered[np.arange(len(some)), is_new.argmax(axis=1)]
        own[some, columns[part]] = np.where(is_new.any(axis=1), first, NO_ROW)
    return np.asarray(own)
