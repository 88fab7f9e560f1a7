"""One index in several files, which Dask's workers can build and hold."""

from ann_knn.sharding.files import build, discard, lists_shards, load
from ann_knn.sharding.kind import Sharded

__all__ = ["Sharded", "build", "discard", "lists_shards", "load"]
