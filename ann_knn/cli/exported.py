"""The settings that `export` leaves in a Parquet file, with which `build` makes the same index."""

import json
from contextlib import suppress

import numpy as np

from ann_knn.cli.output import note
from ann_knn.readers import Table
from ann_knn.support.named_columns import EXPORTED_SETTINGS, EXPORTED_WEIGHTS
from ann_knn.support.types import Json


def settings_of(source: str) -> Json:
    """Return the settings of the index that a file was exported from, if it was."""
    from pyarrow import ArrowException, parquet

    if not source.lower().endswith(".parquet"):
        return {}
    with suppress(OSError, ValueError, KeyError, TypeError, ArrowException):  # reading says why
        return dict(json.loads(parquet.read_schema(source).metadata[EXPORTED_SETTINGS.encode()]))
    return {}


def restored(options: Json, table: Table, settings: Json) -> Json:
    """Return the arguments of `Index.build`, with what the file's columns do not tell."""
    options, metadata = dict(options), dict(options["metadata"] or {})
    if options["metric"] == settings.get("metric"):
        options["metric_params"] = settings.get("metric_params")
    for name in settings.get("strings", ()):  # a reader takes "7" for a number
        if options[name] is not None:
            options[name] = options[name].astype(str).astype(object)
    if settings.get("has_weights") and EXPORTED_WEIGHTS in metadata:
        options["sample_weight"] = np.asarray(metadata.pop(EXPORTED_WEIGHTS), float)
        options["metadata"] = metadata
    if table.layout and table.layout.vector and (settings.get("features") or options["embed"]):
        options.update(features=settings.get("features"), layout=settings.get("layout"))
    if settings.get("model") and not options["embed"]:
        note(f"To search these vectors by text, build with --embed {settings['model']}.")
    return options
