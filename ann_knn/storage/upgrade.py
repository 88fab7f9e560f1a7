"""Older formats, one step a version. The rest of the code knows only the current format."""

import json
from collections.abc import Callable

import numpy as np

from ann_knn.data.ids import first_unused
from ann_knn.errors import FileError
from ann_knn.storage.container import FORMAT_VERSION, Contents
from ann_knn.support.named_columns import PRIVATE_PREFIX
from ann_knn.support.streams import Stream
from ann_knn.support.types import Array, Json

PICKLED_WITHOUT_VERSION = 2
LANGCHAIN_MARK = "no_value"  # a column that every such store had
ROUNDINGS = 4  # of a value, on its way to being standardised and back


def upgrade(contents: Contents) -> Contents:
    """Return the contents of a file or a pickle in the current format."""
    version = contents.manifest.get("format_version", PICKLED_WITHOUT_VERSION)
    if version > FORMAT_VERSION:
        raise FileError("This index was pickled by a newer release. Upgrade ann-knn.")
    manifest, arrays = dict(contents.manifest), dict(contents.arrays)
    for step in range(version, FORMAT_VERSION):
        STEPS[step](manifest, arrays)
    return Contents(manifest | {"format_version": FORMAT_VERSION}, arrays)


def _from_1_to_2(manifest: Json, arrays: dict[str, Array]) -> None:
    """Format 2 added changes, a memory limit, class weights and bounds on the evidence."""
    rows = manifest["columns"]["rows"]
    ids = _column(arrays, "columns/ids")
    next_id = rows if ids is None else first_unused(ids)
    manifest["columns"] = manifest["columns"] | {"next_id": next_id}
    manifest["vectors"] = manifest["vectors"] | {"on_disk": False}
    no_bound = {"assured": None, "queries": 0}
    manifest["tuned"] = manifest["tuned"] | no_bound | {"reached": None}
    if vote := manifest["vote"]:
        manifest["vote"] = vote | {"class_weight": None, "plan": vote["plan"] | no_bound}
    if layout := manifest["layout"]:
        manifest["layout"] = layout | {"vector": False, "metadata": [], "counts_from": None}
    manifest.update(asked_for=manifest["kind"], memory=None, wider={}, fresh_cost=None)
    manifest.update(indexed=rows, trained=rows, unchecked=0, edited=False)


def _from_2_to_3(manifest: Json, arrays: dict[str, Array]) -> None:
    """Format 3 holds metadata as Arrow, records changes, and lets each query stop by itself."""
    columns = manifest["columns"]
    for place, name in enumerate(columns["metadata"]):
        from ann_knn.data.metadata import MetadataColumn  # slow to import

        key = f"columns/metadata{place}"
        column = MetadataColumn.from_values(_column(arrays, key), name, columns["rows"])
        arrays.pop(key if key in arrays else f"{key}.json")
        arrays[f"{key}.arrow"] = column.to_bytes()[0]
    manifest.update(columns=columns | {"uuids": False}, changes=0, notes=None, embedding=None)
    if layout := manifest["layout"]:
        manifest["layout"] = layout | {"categories": [], "text": False}
    is_compact = manifest["vectors"]["fingerprint"] is not None
    is_read_only = is_compact or "shards" in manifest
    _upgrade_calibration(manifest, is_compact)
    arrays.pop("kind/contrasts", None)
    manifest.setdefault("edited", False if is_read_only else None)


def _upgrade_calibration(manifest: Json, is_compact: bool) -> None:
    """A fixed effort keeps no promise for hard queries, so ask for a new calibration.

    A compact index promises nothing, and has no rows to calibrate on.
    """

    def with_k(effort: Json | None, k: int) -> Json | None:
        return None if effort is None else effort | {"k": k}

    tuned, vote = manifest["tuned"], manifest["vote"]
    efforts = [tuned["effort"]]
    effort = with_k(tuned["effort"], manifest["k"])
    manifest["tuned"] = tuned | {"effort": effort, "hard_recall": None, "largest_k": 0}
    if vote:
        passes = {name: with_k(vote["plan"][name], vote["k"]) for name in ("thorough", "cheap")}
        manifest["vote"] = vote | {"plan": vote["plan"] | passes}
        efforts += passes.values()
    del manifest["wider"]
    approximates = any(effort is not None for effort in efforts)
    manifest["needs_calibration"] = approximates and not is_compact


def _from_3_to_4(manifest: Json, arrays: dict[str, Array]) -> None:
    """Format 4 keeps the user's rows beside standardised ones, and says how a vote breaks ties."""
    manifest["vectors"] = manifest["vectors"] | {"coarse_scale": False}
    if "vectors/standard" in arrays and manifest["vectors"]["fingerprint"] is None:
        arrays["vectors/given"] = _unscaled(arrays["vectors/data"], *arrays["vectors/standard"])
    if vote := manifest["vote"]:
        manifest["vote"] = vote | {"shuffles_ties": False}
    manifest["columns"] = upgraded_columns(manifest["columns"])
    if "vote/limits" in arrays:
        arrays["vote/limits"] = np.append(arrays["vote/limits"], 0)
    if embedding := manifest["embedding"]:
        manifest["embedding"] = embedding | {"prompts": None, "images": False}
    if layout := manifest["layout"]:
        manifest["layout"] = layout | {"words": None, "target": None, "image": None}
    manifest.update(table=None, regression=None, mode="vector")


def upgraded_columns(columns: Json) -> Json:
    """Return the facts about some columns, of a file or of a journal, in the current format."""
    if "orders" in columns:
        return columns

    def renamed(name: str) -> str:
        is_own = name in (LANGCHAIN_MARK, "other_metadata") or name.startswith("nested_metadata.")
        return PRIVATE_PREFIX + name if is_own and LANGCHAIN_MARK in columns["metadata"] else name

    names = list(map(renamed, columns["metadata"]))
    return columns | {"orders": {}, "label_order": [], "metadata": names}


def _unscaled(scaled: Array, mean: Array, deviation: Array) -> Array:
    """Whole numbers come back exactly, or their noise could become a column's whole spread."""
    precision = ROUNDINGS * np.finfo(np.result_type(scaled, np.float32)).eps

    def rows(part: slice) -> Array:
        offsets = scaled[part] * deviation
        values = offsets + mean
        is_whole = np.abs(values - np.round(values)) <= precision * np.abs(offsets)
        return np.asarray(np.where(is_whole, np.round(values), values))

    return np.asarray(Stream.of(scaled.shape, np.float64, rows))


def _column(arrays: dict[str, Array], key: str) -> Array | None:
    if f"{key}.json" in arrays:
        return np.array(json.loads(arrays[f"{key}.json"].tobytes()), object)
    return arrays.get(key)


STEPS: dict[int, Callable[[Json, dict[str, Array]], None]] = {
    1: _from_1_to_2,
    2: _from_2_to_3,
    3: _from_3_to_4,
}
