"""Relevance judgements, as TREC and BEIR write them."""

from collections import defaultdict
from pathlib import Path

from ann_knn.errors import InputError
from ann_knn.readers import cells
from ann_knn.readers.formats.text import TextFile
from ann_knn.readers.sources import reporting_errors


def read_judgements(path: Path, encoding: str | None) -> dict[str, dict[str, float]]:
    """Return each query's grades. A line is a query's id, perhaps a 0, a row's id and a grade."""
    judgements: dict[str, dict[str, float]] = defaultdict(dict)
    with reporting_errors(path):
        lines = list(TextFile.from_path(path, encoding).lines())
    for number, line in enumerate(lines, 1):
        fields = [each.strip() for each in line.strip().split("\t" if "\t" in line else None)]
        is_header = not judgements and len(fields) == 3 and not cells.is_number(fields[-1])
        if not line.strip() or is_header:
            continue
        try:
            query, *unused, row, grade = fields
            judgements[query][row] = float(grade if len(unused) <= 1 else "")
        except ValueError:
            raise InputError(
                f"{path}, line {number} is no judgement. Give a query's id, a row's id and a grade."
            ) from None
    return judgements
