"""Metadata columns, held in Arrow arrays.

PyArrow is slow to import, so import this package only where an index has metadata.
"""

from ann_knn.data.metadata.column import MetadataColumn

__all__ = ["MetadataColumn"]
