"""Arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from ann_knn.errors import InputError

DATA = (
    "A table or an array, a folder of those or of documents or images, "
    "or iris, digits, mnist or fashion-mnist."
)
KINDS = "flat, tree, pruned, ivf, pq, ivfpq, hnsw, lsh, int8"
QUERIES = "Rows with the index's columns, or texts, or - to read them from standard input."
SEARCH_K = 10

IndexFile = Annotated[Path, Argument(metavar="INDEX", help="A file that `ann-knn build` wrote.")]
Queries = Annotated[str | None, Argument(metavar="[QUERIES]", help=QUERIES)]
Query = Annotated[
    list[str] | None, Option(metavar="TEXT", help="Or ask about this text. May be repeated.")
]
Output = Annotated[
    Path | None,
    Option("--output", "-o", metavar="FILE", help="Write .csv, .jsonl or .parquet here."),
]

Metric = Annotated[
    str | None,
    Option(
        metavar="M",
        help="cosine, euclidean, manhattan, dot, learned for tables, or another of scikit-learn's. "
        "By default the one that a file or a model names, or the most accurate, or else cosine.",
    ),
]
Weights = Annotated[
    str | None,
    Option(
        metavar="W",
        help="uniform, distance, softmax, or calibrated for probabilities. With -k N, uniform.",
    ),
]
Temperature = Annotated[
    float | None, Option(metavar="T", help="Of softmax weights; 0.07 by default.")
]
Recall = Annotated[
    float | None,
    Option(
        metavar="R",
        help="Share of true neighbours to find; 0.99 by default. Given, it replaces --agreement.",
    ),
]
Agreement = Annotated[
    float | None,
    Option(metavar="A", help="Share of predictions to equal exact search's; 0.995 by default."),
]
Standardize = Annotated[bool, Option("--standardize", help="Scale columns to mean 0, deviation 1.")]
Compact = Annotated[
    bool, Option("--compact", help="Keep only PQ codes: far smaller, with estimated distances.")
]

Memory = Annotated[
    str | None,
    Option(metavar="SIZE", help="The most to keep resident, such as 2GB; rows then stay on disk."),
]

Where = Annotated[
    list[str] | None,
    Option(
        metavar="FILTER",
        help="Only rows whose id, label or metadata match, as in lang=en,de or 'year>=2020'. "
        "It takes =, !=, <, <=, > and >=, or a whole filter as JSON, and may be repeated.",
    ),
]
Show = Annotated[
    list[str] | None, Option(metavar="COL,COL", help="Add the label or metadata of stored rows.")
]
Mode = Annotated[
    str | None,
    Option(
        metavar="M",
        help="How texts are searched: vector, keyword, or hybrid as documents are by default.",
    ),
]
Scheduler = Annotated[
    str | None, Option(metavar="ADDRESS", help="A Dask scheduler, whose workers take the shards.")
]

Json = Annotated[bool, Option("--json", help="Print JSON.")]
Seed = Annotated[int, Option(metavar="N", help="Seed for every random choice.")]
Threads = Annotated[int | None, Option(metavar="N", help="Threads to use; all cores by default.")]


def parse_k(text: str) -> int | str:
    """Read -k, which is a number or a word."""
    try:
        return int(text)
    except ValueError:
        return text


def metric_to_read_for(metric: str | None, k: str | None, standardize: object) -> str | None:
    """Return the metric, or "auto" where the options leave room for a learned one."""
    return metric or ("auto" if k in (None, "auto") and not standardize else None)


def one_promise(recall: float | None, agreement: float | None) -> None:
    """Refuse both promises at once."""
    if recall is not None and agreement is not None:
        raise InputError(
            "--recall and --agreement were both given. Give the one that matters to you."
        )


def given(**options: object) -> dict[str, Any]:
    """Return the options that the user set, so that defaults stay in one place."""
    return {
        name: value for name, value in options.items() if value is not None and value is not False
    }
