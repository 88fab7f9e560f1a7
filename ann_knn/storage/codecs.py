"""The parts of a snapshot as JSON and arrays, key by key.

These names are the file format and the output of `info`. Renaming a field changes neither.
"""

import json
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from ann_knn.calibration.tuner import Calibration
from ann_knn.config import Regression
from ann_knn.data.columns import Columns
from ann_knn.data.geometry import Geometry
from ann_knn.data.keywords import Keywords, Postings
from ann_knn.data.labels import Labels
from ann_knn.data.scaling import Scaler
from ann_knn.data.scanned import ScannedVectors
from ann_knn.data.table.encoding import Bins, Categories
from ann_knn.data.table.mapping import TableMap
from ann_knn.data.vectors import CodesOnly, FullVectors, VectorStore
from ann_knn.embedding import Embedder
from ann_knn.kinds.params import EXACT, Params, SearchParams
from ann_knn.support.sparse import SparseRows
from ann_knn.support.types import Array, Json
from ann_knn.voting.probabilities import ProbabilityModel
from ann_knn.voting.two_pass import FirstPass, TwoPassPlan
from ann_knn.voting.vote import Vote

Arrays = dict[str, Array]
SPARSE_PARTS = ("values", "columns", "starts")
POSTINGS_PARTS = ("words", "starts", "rows", "counts", "lengths")


def encode_rows(name: str, rows: Any) -> Arrays:
    """Return dense rows as one array, sparse rows as those of CSR, and None as no array."""
    if not isinstance(rows, SparseRows):
        return {} if rows is None else {name: rows}
    arrays = {
        f"{name}.{part}": array for part, array in zip(SPARSE_PARTS, rows.arrays(), strict=True)
    }
    return arrays | {f"{name}.shape": np.array(rows.shape)}


def decode_rows(name: str, arrays: Arrays) -> Any:
    """Read what `encode_rows` returned."""
    if f"{name}.shape" not in arrays:
        return arrays.get(name)
    values, columns, starts = (arrays[f"{name}.{part}"] for part in SPARSE_PARTS)
    rows = SparseRows.from_arrays(values, columns, starts, int(arrays[f"{name}.shape"][1]))
    rows.matrix.check_format()  # SciPy's products trust the column numbers
    return rows


def encode_params(params: Params) -> Json | None:
    """Return the parameters that are in use, or null for exact search."""
    return None if params is EXACT else {"k": params.k, **params.values}


def decode_params(values: Json | None) -> Params:
    """Read what `encode_params` returned."""
    return EXACT if values is None else SearchParams(**values)


def encode_calibration(calibration: Calibration) -> Json:
    """Return a search's parameters and the evidence for them."""
    return {
        "effort": encode_params(calibration.params),
        "measured": calibration.measured,
        "assured": calibration.lower_bound,
        "queries": calibration.queries,
        "reached": calibration.reached,
        "hard_recall": calibration.hard_recall,
        "largest_k": calibration.largest_k,
    }


def decode_calibration(values: Json) -> Calibration:
    """Read what `encode_calibration` returned."""
    return Calibration(
        params=decode_params(values["effort"]),
        measured=values["measured"],
        lower_bound=values["assured"],
        queries=values["queries"],
        reached=values["reached"],
        hard_recall=values["hard_recall"],
        largest_k=values["largest_k"],
    )


def encode_vote(vote: Vote, plan: TwoPassPlan) -> Json:
    """Return a vote with its plan. Class weights are pairs, as JSON's keys can only be strings."""
    class_weight: object = vote.class_weight
    if isinstance(vote.class_weight, Mapping):
        class_weight = [[label, weight] for label, weight in vote.class_weight.items()]
    first_pass = plan.first_pass
    return {
        "k": vote.k,
        "weights": vote.weights,
        "temperature": vote.temperature,
        "agreement": vote.agreement,
        "class_weight": class_weight,
        "shuffles_ties": vote.shuffles_ties,
        "plan": {
            "thorough": encode_params(plan.thorough),
            "cheap": encode_params(first_pass.params) if first_pass else None,
            "margin": first_pass.margin if first_pass else 0.0,
            "measured": plan.measured,
            "assured": plan.lower_bound,
            "queries": plan.queries,
        },
    }


def encode_model(model: ProbabilityModel | None) -> Arrays:
    """Return the arrays of a calibrated vote, if it is one."""
    if model is None:
        return {}
    return {
        "coefficients": model.coefficients,
        "thresholds": model.thresholds,
        "limits": np.array([model.lowest_prior, model.twin_share, model.steepness]),
    }


def _decode_model(arrays: Arrays) -> ProbabilityModel | None:
    if not arrays:
        return None
    lowest_prior, twin_share, steepness = arrays["limits"].tolist()
    coefficients, thresholds = arrays["coefficients"], arrays["thresholds"]
    return ProbabilityModel(coefficients, lowest_prior, twin_share, thresholds, steepness)


def decode_vote(values: Json, arrays: Arrays) -> tuple[Vote, TwoPassPlan]:
    """Read what `encode_vote` and `encode_model` returned."""
    class_weight = values["class_weight"]
    vote = Vote(
        k=values["k"],
        weights=values["weights"],
        temperature=values["temperature"],
        agreement=values["agreement"],
        class_weight=dict(class_weight) if isinstance(class_weight, list) else class_weight,
        shuffles_ties=values["shuffles_ties"],
        model=_decode_model(arrays),
    )
    plan = values["plan"]
    cheap = decode_params(plan["cheap"])
    return vote, TwoPassPlan(
        thorough=decode_params(plan["thorough"]),
        first_pass=None if cheap is EXACT else FirstPass(cheap, plan["margin"]),
        measured=plan["measured"],
        lower_bound=plan["assured"],
        queries=plan["queries"],
    )


def encode_embedder(embedder: Embedder | None) -> Json | None:
    """Return which text model it is, with what tells it from any other."""
    if embedder is None:
        return None
    own = {"fingerprint": embedder.fingerprint, "prompts": embedder.prompts}
    return embedder.describe() | own | {"images": embedder.for_images}


def decode_embedder(values: Json | None) -> Embedder | None:
    """Read what `encode_embedder` returned. It loads no model."""
    if values is None:
        return None
    return Embedder(
        values["model"],
        values["revision"],
        values["fingerprint"],
        values["prompts"],
        values["images"],
    )


def encode_table(table: TableMap | None) -> tuple[Json | None, Arrays]:
    """Return a learned metric: each feature's categories or edges, and its points."""
    if table is None:
        return None, {}
    features, arrays = [], {}
    for place, (encoding, points) in enumerate(zip(table.encodings, table.points, strict=True)):
        arrays[f"points{place}"] = points
        if isinstance(encoding, Bins):
            arrays[f"edges{place}"] = encoding.edges
        words = None if isinstance(encoding, Bins) else encoding.words
        features.append({"name": encoding.name, "categories": words})
    facts = {"columns": table.names, "importances": table.importances, "rows": table.rows}
    return facts | {"features": features}, arrays


def decode_table(values: Json | None, arrays: Arrays) -> TableMap | None:
    """Read what `encode_table` returned."""
    if values is None:
        return None
    encodings = [
        Bins(each["name"], arrays[f"edges{place}"])
        if each["categories"] is None
        else Categories(each["name"], each["categories"])
        for place, each in enumerate(values["features"])
    ]
    points = [arrays[f"points{place}"] for place in range(len(encodings))]
    return TableMap(values["columns"], encodings, points, values["importances"], values["rows"])


def encode_regression(regression: Regression | None) -> Json | None:
    """Return the target, and how it is averaged."""
    if regression is None:
        return None
    return {
        "columns": regression.columns,
        "k": regression.k,
        "weights": regression.weights,
        "temperature": regression.temperature,
    }


def decode_regression(values: Json | None) -> Regression | None:
    """Read what `encode_regression` returned."""
    if values is None:
        return None
    return Regression(values["columns"], values["k"], values["weights"], values["temperature"])


def encode_vectors(vectors: VectorStore) -> tuple[Json, Arrays]:
    """Return a store. A compact one has a checksum, and rows without columns."""
    geometry = vectors.geometry
    values: Json = {
        "metric": geometry.metric,
        "scale": geometry.scale,
        "lifted": geometry.augmented,
        "rounded": vectors.rounded,
    }
    if isinstance(vectors, CodesOnly):
        values.update(fingerprint=vectors.checksum, on_disk=False)
        arrays = {"data": np.empty((len(vectors), 0), np.uint8)}
    else:
        rows = vectors.full("be saved")
        values.update(fingerprint=None, on_disk=rows.on_disk)
        arrays = encode_rows("data", rows.data) | encode_rows("given", rows.given)
    if isinstance(vectors, ScannedVectors):
        values["metric_params"] = vectors.metric_params
    else:
        arrays["centre"] = geometry.centre
    if vectors.scaler is not None:
        arrays["standard"] = np.stack([vectors.scaler.mean, vectors.scaler.deviation])
        values["coarse_scale"] = vectors.scaler.is_coarse
    return values, arrays


def decode_vectors(values: Json, arrays: Arrays, shared: bool) -> VectorStore:
    """Read what `encode_vectors` returned. `shared` says that the arrays are a mapped file."""
    scaler = None
    if "standard" in arrays:
        mean, deviation = arrays["standard"]
        scaler = Scaler(mean, deviation, values["coarse_scale"])
    if "metric_params" in values:
        data = decode_rows("data" if scaler is None else "given", arrays)
        return ScannedVectors.of(data, values["metric"], values["metric_params"], scaler)
    geometry = Geometry(values["metric"], arrays["centre"], values["scale"], values["lifted"])
    if values["fingerprint"] is not None:
        return CodesOnly(
            rows=len(arrays["data"]),
            checksum=values["fingerprint"],
            geometry=geometry,
            scaler=scaler,
            rounded=values["rounded"],
        )
    return FullVectors(
        data=arrays["data"],
        given=arrays.get("given"),
        on_disk=values["on_disk"],
        shared=shared,
        geometry=geometry,
        scaler=scaler,
        rounded=values["rounded"],
    )


def encode_columns(columns: Columns) -> tuple[Json, Arrays]:
    """Return the ids, labels, weights and metadata. Tombstones are not recorded."""
    plain = {"ids": columns.ids, "weights": columns.weights}
    if columns.labels is not None:
        plain.update(classes=columns.labels.classes, codes=columns.labels.codes)
    arrays = {}
    for name, values in plain.items():
        if values is not None and values.dtype == object:  # NumPy would pickle these
            arrays[f"{name}.json"] = np.frombuffer(json.dumps(values.tolist()).encode(), np.uint8)
        elif values is not None:
            arrays[name] = values
    for place, column in enumerate(columns.metadata.values()):
        arrays[f"metadata{place}.arrow"], listed = column.to_bytes()
        arrays |= encode_rows(f"metadata{place}.rows", listed)
    for place, part in enumerate(columns.keywords.parts if columns.keywords else ()):
        arrays |= {f"keywords{place}.{name}": values for name, values in part.arrays().items()}
    facts = {
        "rows": columns.rows,
        "metadata": list(columns.metadata),
        "orders": {name: each.order for name, each in columns.metadata.items() if each.order},
        "label_order": columns.label_order,
        "next_id": columns.next_id_to_save(),
        "uuids": columns.has_uuid_ids,
    }
    return facts, arrays


def decode_columns(values: Json, arrays: Arrays) -> Columns:
    """Read what `encode_columns` returned."""

    def plain(name: str) -> Array | None:
        if f"{name}.json" in arrays:
            return np.array(json.loads(arrays[f"{name}.json"].tobytes()), object)
        return arrays.get(name)

    metadata = {}
    for place, name in enumerate(values["metadata"]):
        from ann_knn.data.metadata import MetadataColumn  # slow to import

        content, listed = arrays[f"metadata{place}.arrow"], arrays.get(f"metadata{place}.rows")
        column = MetadataColumn.from_bytes(content, listed, values["rows"])
        metadata[name] = replace(column, order=tuple(values["orders"].get(name, ())))
    classes = plain("classes")
    parts: list[Postings] = []
    while f"keywords{len(parts)}.words" in arrays:
        names = (f"keywords{len(parts)}.{name}" for name in POSTINGS_PARTS)
        parts.append(Postings.from_arrays(*map(arrays.__getitem__, names)))
    return Columns(
        values["rows"],
        ids=plain("ids"),
        labels=None if classes is None else Labels(classes, arrays["codes"]),
        metadata=metadata,
        weights=plain("weights"),
        next_id=values["next_id"],
        has_uuid_ids=values["uuids"],
        label_order=tuple(values["label_order"]),
        keywords=Keywords(tuple(parts)) if parts else None,
    )
