"""The bodies of requests and answers, with their limits. The OpenAPI page is made from these."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field

MAX_BYTES = 16 * 2**20  # of a body
MAX_ROWS = 1000  # queries, rows or ids in one request
MAX_K = 1000
MAX_RESULTS = 100_000  # queries times k
MAX_COLUMNS = 256  # of metadata

Batch = Field(min_length=1, max_length=MAX_ROWS, fail_fast=True)
AnyRows = Field(max_length=MAX_ROWS, fail_fast=True)
Vector = Annotated[list[float], Field(fail_fast=True)]
Share = Annotated[float, Field(gt=0, le=1)]
Id = int | str
Label = bool | int | float | str
Labels = Annotated[list[Label | list[Label]], Batch]
Cells = dict[str, Label | None]
Record = dict[str, Any]
Metadata = Annotated[list[Record | None], Batch] | Record
Filter = Annotated[Record, Field(description='Such as {"year": {"$gte": 2020}}.')]


class Request(BaseModel):
    """A misspelt field or a value of another type is refused, and never guessed at."""

    model_config = ConfigDict(strict=True, extra="forbid")


class Rows(Request):
    """Give vectors, or texts if the index has a text model, or rows with named columns."""

    vectors: Annotated[list[Vector], Batch] | None = None
    texts: Annotated[list[str], Batch] | None = None
    rows: Annotated[list[Cells], Batch] | None = None


class Search(Rows):
    """Queries, as either vectors or texts."""

    k: Annotated[int, Field(ge=1, le=MAX_K)] | None = None
    where: Filter | None = None
    exact: bool = False
    mode: Literal["vector", "keyword", "hybrid"] | None = None
    group_by: str | None = None


class Get(Request):
    """Either ids, or a page of the rows that match a filter, in the order in which they came."""

    ids: Annotated[list[Id], Batch] | None = None
    missing: Literal["error", "ignore"] = "error"
    where: Filter | None = None
    limit: Annotated[int, Field(ge=1, le=MAX_ROWS)] = 100
    offset: Annotated[int, Field(ge=0)] = 0


class Predict(Rows):
    """Rows to classify, as either vectors or texts."""

    where: Filter | None = None
    abstain: Share | None = None
    min_confidence: Share | None = None
    coverage: Share | None = None


class Add(Rows):
    """New rows, as either vectors or texts. There may be none."""

    vectors: Annotated[list[Vector], AnyRows] | None = None
    texts: Annotated[list[str], AnyRows] | None = None
    rows: Annotated[list[Cells], AnyRows] | None = None
    ids: Annotated[list[Id], AnyRows] | None = None
    labels: Annotated[list[Label | list[Label]], AnyRows] | None = None
    metadata: Annotated[list[Record | None], AnyRows] | Record | None = None
    replace: bool = False


class Update(Request):
    """New labels or metadata for stored rows."""

    ids: Annotated[list[Id], Batch]
    labels: Labels | Label | None = None
    metadata: Metadata | None = None


class Remove(Request):
    """Either ids or a filter."""

    ids: Annotated[list[Id], Batch] | None = None
    where: Filter | None = None
    missing: Literal["error", "ignore"] = "error"


class Hits(BaseModel):
    """A list for each query, nearest first."""

    ids: list[list[Id]]
    distances: list[list[float | None]]
    scores: list[list[float]] | None = None
    labels: list[list[Label | list[Label]]] | None
    metadata: list[list[Record]]


class Records(BaseModel):
    """A value for each row. `total` counts all the rows that match."""

    ids: list[Id]
    vectors: list[list[Any]] | None
    labels: list[Label | list[Label]] | None
    metadata: list[Record]
    total: int


class Predictions(BaseModel):
    """A value for each query. A rejected query's label is null."""

    labels: list[Label | list[Label | None] | None]
    confidence: list[float | None]
    sets: list[list[Label]] | None = None


class Estimates(BaseModel):
    """A value for each query, where the index has a target."""

    values: list[float | list[float]]


class Added(BaseModel):
    """The ids of the new rows."""

    ids: list[Id]


class Changed(BaseModel):
    """The number of rows afterwards."""

    rows: int


class Health(BaseModel):
    """The server is answering."""

    status: Literal["ok"]


class Error(BaseModel):
    """The cause and the remedy."""

    error: str
