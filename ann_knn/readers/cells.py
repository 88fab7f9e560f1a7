"""What the text of a cell stands for."""

import re
from collections.abc import Iterable
from contextlib import suppress

import pyarrow as pa
import pyarrow.compute as pc

from ann_knn.readers.arrow_types import flat_lists, is_text

BOOLEAN = "(?i:true|false)"
MISSING = ("", "?", "-", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null", "None", "none")
NUMBER = r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?"
WHOLE = r"-?(0|[1-9]\d{0,17})"
# A number with its unit, currency or grouping. It is a feature to correct, not text to pass over.
DRESSED = re.compile(
    r"[-+\u2212(]?[$€£]? ?[-+\u2212]?\d[\d.,' \xa0\u202f]*[-)]? ?([%$€£]|(?<!\.)[^\W\d]{1,3})?"
)
VECTOR = re.compile(rf"(\w+\()?[\[({{]+\s*(np\.\w+\()?{NUMBER}|{NUMBER}([\s,;|]+{NUMBER}){{3}}")
FRACTION = re.compile(
    r"[-+]?(\d{1,3}(?P<group>[^\w])\d{3}(?=[.,]))?\d*(?!(?P=group))(?P<mark>[.,])\d+([eE][-+]?\d+)?"
)
AMBIGUOUS = r"[-+]?[1-9]\d{0,2}[.,]\d{3}"  # 1,234 may be a thousand or one and a bit
LABEL_NAME = re.compile(r"(?i)(labels?|class|target|category)([ _.]?(id|name))?")
ID_NAME = re.compile(r"|(?i:id|idx|index|key|unnamed: 0|__index_level_0__|.*[ _.]id)|.*[a-z]I[dD]")
SPLIT_NAMES = ("fold", "kfold", "split")
SERIAL_NAME = re.compile(
    r"(?i).*(id|\bno\.?|_no|\bnr\.?|number|code)|id[ _.].*|sku|patient|subject"
)


def is_number(cell: str) -> bool:
    return bool(re.fullmatch(NUMBER, cell) or FRACTION.fullmatch(cell))


def is_boolean(cell: str) -> bool:
    return bool(re.fullmatch(BOOLEAN, cell))


def is_value(cell: str) -> bool:
    return is_number(cell) or is_boolean(cell) or bool(VECTOR.match(cell))


def folded(name: str) -> str:
    """Sepal Length, sepal_length and SEPAL.LENGTH are one name."""
    return re.sub(r"[\s_.]+", "", name).casefold()


def decimal_mark(texts: Iterable[str]) -> str | None:
    """The one that the cells show, as 1,5 and 1.234,5 do and 1,234 does not."""
    shown = (FRACTION.fullmatch(text) for text in texts if not re.fullmatch(AMBIGUOUS, text))
    marks = {found["mark"] for found in shown if found}
    return marks.pop() if len(marks) == 1 else None


def matches(text: pa.ChunkedArray, pattern: str) -> pa.ChunkedArray:
    return pc.match_substring_regex(text, f"^({pattern})$")


def all_match(text: pa.ChunkedArray, pattern: str) -> bool:
    return bool(pc.all(matches(text, pattern)).as_py())


def without_zero_fraction(text: pa.ChunkedArray, decimal: str | None) -> pa.ChunkedArray:
    zeros = r"^([-+]?\d+)\.0+$"
    if decimal == ",":  # where 2.000 is two thousand
        zeros = r"^([-+]?\d+)(?:,0+|\.0)$"
    return pc.replace_substring_regex(text, zeros, r"\1")


def booleans(text: pa.ChunkedArray) -> pa.ChunkedArray:
    """1 for TRUE and 0 for FALSE. Null where a cell is neither."""
    words = pc.utf8_lower(trimmed(text))
    return pc.index_in(words, pa.array(["false", "true"])).cast(pa.float64())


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
        return flat_lists(cells)
    for wrapping in (r"np\.\w+\(|^\s*\w+\(|, *(dtype|device|grad_fn)=.*", r'[\[\](){}"]'):
        cells = pc.replace_substring_regex(cells, wrapping, "")
    for separator in ",;|":
        cells = pc.replace_substring(cells, separator, " ")
    return pc.ascii_split_whitespace(pc.ascii_trim_whitespace(cells))
