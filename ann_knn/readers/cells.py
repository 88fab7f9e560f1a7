"""What the text of a cell stands for."""

import re
from collections.abc import Iterable
from contextlib import suppress

import pyarrow as pa
import pyarrow.compute as pc

MISSING = ("", "?", "-", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null", "None", "none")
NUMBER = r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?"
WHOLE = r"-?(0|[1-9]\d{0,17})"
# A number with its unit, currency or grouping. It is a feature to correct, not text to pass over.
DRESSED = re.compile(r"[-+−(]?[$€£]? ?[-+−]?\d[\d.,' \xa0\u202f]*[-)]? ?([%$€£]|[^\W\d]{1,3})?")  # noqa: RUF001
VECTOR = re.compile(rf"(\w+\()?[\[({{]+\s*(np\.\w+\()?{NUMBER}|{NUMBER}([\s,;|]+{NUMBER}){{3}}")
FRACTION = re.compile(
    r"[-+]?(\d{1,3}(?P<group>[^\w])\d{3}(?=[.,]))?\d*(?!(?P=group))(?P<mark>[.,])\d+([eE][-+]?\d+)?"
)
AMBIGUOUS = r"[-+]?[1-9]\d{0,2}[.,]\d{3}"  # 1,234 may be a thousand or one and a bit
LABEL_NAME = re.compile(r"(?i)(labels?|class|target|category)([ _.]?(id|name))?")
ID_NAME = re.compile(r"|(?i:id|idx|index|key|unnamed: 0|__index_level_0__|.*[ _.]id)|.*[a-z]I[dD]")
SERIAL_NAME = re.compile(
    r"(?i).*(id|\bno\.?|_no|\bnr\.?|number|code)|id[ _.].*|sku|patient|subject"
)


def is_number(cell: str) -> bool:
    return bool(re.fullmatch(NUMBER, cell) or FRACTION.fullmatch(cell))


def decimal_mark(texts: Iterable[str]) -> str | None:
    """The one that the cells show, as 1,5 and 1.234,5 do and 1,234 does not."""
    shown = (FRACTION.fullmatch(text) for text in texts if not re.fullmatch(AMBIGUOUS, text))
    marks = {found["mark"] for found in shown if found}
    return marks.pop() if len(marks) == 1 else None


def matches(text: pa.ChunkedArray, pattern: str) -> pa.ChunkedArray:
    return pc.match_substring_regex(text, f"^({pattern})$")


def trimmed(text: pa.ChunkedArray) -> pa.ChunkedArray:
    """Without padding. Quotes that follow a space are left by the parser, so they go too."""
    text = pc.utf8_trim_whitespace(text)
    if pc.any(pc.starts_with(text, '"')).as_py():
        return pc.replace_substring_regex(text, '^"([^"]*)"$', r"\1")
    return text


def numbers(cells: pa.ChunkedArray, decimal: str | None) -> pa.ChunkedArray:
    """Null where a cell is no plain number."""
    if pa.types.is_floating(cells.type) or pa.types.is_integer(cells.type):
        return cells
    if not is_text(cells.type):
        numeric = pa.types.is_boolean(cells.type) or pa.types.is_decimal(cells.type)
        return cells.cast(pa.float64()) if numeric else pa.nulls(len(cells), pa.float64())
    if decimal != ",":
        with suppress(pa.ArrowInvalid):
            return cells.cast(pa.float64())
    text = pc.replace_substring(trimmed(cells), "\u2212", "-")
    if decimal:
        marks = f"[{',' if decimal == '.' else '.'}' \xa0\u202f]"
        grouped = matches(text, rf"[-+]?[1-9]\d{{0,2}}({marks}\d{{3}})+([{decimal}]\d*)?")
        text = pc.if_else(grouped, pc.replace_substring_regex(text, marks, ""), text)
    else:
        text = pc.if_else(matches(text, AMBIGUOUS.replace("[.,]", ",")), "", text)
    text = text if decimal == "." else pc.replace_substring(text, ",", ".")
    return pc.if_else(matches(text, NUMBER), text, None).cast(pa.float64())


def vectors(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    """Lists of values, from a list column or from text such as [0.1, 0.2] or [0.1 0.2]."""
    if not is_text(cells.type):
        return cells
    for wrapping in (r"np\.\w+\(|^\s*\w+\(|, *(dtype|device|grad_fn)=.*", r'[\[\](){}"]'):
        cells = pc.replace_substring_regex(cells, wrapping, "")
    for separator in ",;|":
        cells = pc.replace_substring(cells, separator, " ")
    return pc.ascii_split_whitespace(pc.ascii_trim_whitespace(cells))


def is_text(type_: pa.DataType) -> bool:
    return bool(pa.types.is_string(type_) or pa.types.is_large_string(type_))


def is_list(type_: pa.DataType) -> bool:
    return isinstance(type_, pa.ListType | pa.LargeListType | pa.FixedSizeListType) and not (
        pa.types.is_map(type_)
    )


def is_narrow(type_: pa.DataType) -> bool:
    """Whether float32 holds every value of this type."""
    return bool(
        pa.types.is_float32(type_) or (pa.types.is_primitive(type_) and type_.bit_width <= 16)
    )
