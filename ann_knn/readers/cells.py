"""What the text of a cell, or of a column's name, stands for."""

import re
from collections.abc import Iterable
from contextlib import suppress

import pyarrow as pa
import pyarrow.compute as pc

from ann_knn.readers import arrow_types
from ann_knn.support import texts

MISSING = texts.MISSING
BOOLEAN = "(?i:true|false)"
NUMBER = r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?"
AMBIGUOUS_NUMBER = r"[-+]?[1-9]\d{0,2}[.,]\d{3}"  # 1,234 may be a thousand or one and a bit

# Such a cell is a feature to correct, not text to pass over.
NUMBER_WITH_UNIT = re.compile(
    r"[-+\u2212(]?[$€£]? ?[-+\u2212]?"  # a sign and a currency
    r"\d[\d.,' \xa0\u202f]*"  # digits, in groups
    r"[-)]? ?"  # an accountant's minus
    r"([%$€£]|(?<!\.)[^\W\d]{1,3})?"  # a unit, which the ending of 1.jpg is not
)
FRACTION = re.compile(
    r"[-+]?(\d{1,3}(?P<group>[^\w])\d{3}(?=[.,]))?\d*"  # the whole part, with its thousands
    r"(?!(?P=group))(?P<mark>[.,])\d+"  # a decimal mark, unlike the mark of the thousands
    r"([eE][-+]?\d+)?"
)
VECTOR_START = re.compile(
    rf"(\w+\()?[\[({{]+\s*(np\.\w+\()?{NUMBER}"  # a bracket, as Python and NumPy print it
    rf"|{NUMBER}([\s,;|]+{NUMBER}){{3}}"  # or four bare numbers, as three may be a date
)
# What np.float32(1.5), array([1.5], dtype=float32) and tensor([1.5]) add to the numbers.
VECTOR_WRAPPERS = (r"np\.\w+\(|^\s*\w+\(|, *(dtype|device|grad_fn)=.*", r'[\[\](){}"]')

LABEL_NAME = re.compile(r"(?i)(labels?|class|target|category)([ _.]?(id|name))?")
ID_NAME = re.compile(r"|(?i:id|idx|index|key|unnamed: 0|__index_level_0__|.*[ _.]id)|.*[a-z]I[dD]")
# Of a column that says where a passage comes from.
PLACE_NAME = re.compile(
    r"(?i)(.*[_ .])?(source|file(_?name)?|path|url|title|document|doc|section|heading|page|passage"
    r"|chunk|line|start|end|offset|position)([_ .]?(no|num|number|index|idx|char|offset))?"
)
TEXT_NAME = re.compile(
    r"(?i)texts?|sentence|content|body|message|document|query|question|utterance"
)
# Thai, Lao, Burmese, Khmer, Japanese and Chinese are written without spaces.
UNSPACED = re.compile("[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff]")
CHARACTERS_A_WORD = 2
SPLIT_NAMES = ("fold", "kfold", "split")


def is_number(cell: str) -> bool:
    """Whether a cell is a number, with either decimal mark."""
    return bool(re.fullmatch(NUMBER, cell) or FRACTION.fullmatch(cell))


def is_boolean(cell: str) -> bool:
    """Whether a cell is TRUE or FALSE, in any letter case."""
    return bool(re.fullmatch(BOOLEAN, cell))


def is_vector(cell: str) -> bool:
    """Whether a cell starts as a vector does."""
    return bool(VECTOR_START.match(cell))


def is_value(cell: str) -> bool:
    """Whether a cell could hold a feature."""
    return is_number(cell) or is_boolean(cell) or is_vector(cell)


def count_words(cell: str) -> float:
    """How many words a text has. Numbers and times alone are none."""
    if not any(map(str.isalpha, cell)):
        return 0
    return len(UNSPACED.sub(" ", cell).split()) + len(UNSPACED.findall(cell)) / CHARACTERS_A_WORD


def normalized_name(name: str) -> str:
    """One spelling for Sepal Length, sepal_length and SEPAL.LENGTH."""
    return re.sub(r"[\s_.]+", "", name).casefold()


def decimal_mark(cells: Iterable[str]) -> str | None:
    """The one mark that the cells show, as 1,5 and 1.234,5 do and 1,234 does not."""
    marks = set()
    for text in cells:
        fraction = FRACTION.fullmatch(text)
        if fraction and not re.fullmatch(AMBIGUOUS_NUMBER, text):
            marks.add(fraction["mark"])
    return marks.pop() if len(marks) == 1 else None


def matches(text: pa.ChunkedArray, pattern: str) -> pa.ChunkedArray:
    """Whether each cell matches the pattern from end to end."""
    return pc.match_substring_regex(text, f"^({pattern})$")


def all_match(text: pa.ChunkedArray, pattern: str) -> bool:
    """Whether there are cells besides nulls, and all of them match the pattern."""
    return bool(pc.all(matches(text, pattern)).as_py())


def trimmed(text: pa.ChunkedArray) -> pa.ChunkedArray:
    """Without padding. Quotes that follow a space are left by the parser, so they go too."""
    if pc.any(pc.starts_with(text, " ")).as_py():
        text = pc.replace_substring_regex(text, r'^ +"([^"]*)"\s*$', r"\1")
    return pc.utf8_trim_whitespace(text)


def parse_booleans(text: pa.ChunkedArray) -> pa.ChunkedArray:
    """1 for TRUE and 0 for FALSE. Null where a cell is neither."""
    words = pc.utf8_lower(trimmed(text))
    return pc.index_in(words, pa.array(["false", "true"])).cast(pa.float64())


def parse_numbers(values: pa.ChunkedArray, decimal: str | None) -> pa.ChunkedArray:
    """Values of any type as numbers. Null where a cell is no plain number."""
    if arrow_types.is_number(values.type):
        return values
    if pa.types.is_boolean(values.type) or pa.types.is_decimal(values.type):
        return values.cast(pa.float64())
    if not arrow_types.is_text(values.type):
        return pa.nulls(len(values), pa.float64())
    if decimal != ",":
        # Clean text, the usual case, needs none of the slow steps below.
        with suppress(pa.ArrowInvalid):
            return values.cast(pa.float64())

    text = pc.replace_substring(trimmed(values), "\u2212", "-")
    if decimal:
        text = _without_thousands_marks(text, decimal)
    else:
        ambiguous = matches(text, AMBIGUOUS_NUMBER.replace("[.,]", ","))
        text = pc.if_else(ambiguous, "", text)
    if decimal != ".":
        text = pc.replace_substring(text, ",", ".")
    return pc.if_else(matches(text, NUMBER), text, None).cast(pa.float64())


def split_vectors(values: pa.ChunkedArray) -> pa.ChunkedArray:
    """Flat lists of values, from a list column or from text such as [0.1, 0.2] or [0.1 0.2]."""
    if not arrow_types.is_text(values.type):
        return arrow_types.flat_lists(values)
    text = values
    for wrapper in VECTOR_WRAPPERS:
        text = pc.replace_substring_regex(text, wrapper, "")
    for separator in ",;|":
        text = pc.replace_substring(text, separator, " ")
    return pc.ascii_split_whitespace(pc.ascii_trim_whitespace(text))


def _without_thousands_marks(text: pa.ChunkedArray, decimal: str) -> pa.ChunkedArray:
    other_mark = "," if decimal == "." else "."
    marks = f"[{other_mark}' \xa0\u202f]"
    grouped = matches(text, rf"[-+]?[1-9]\d{{0,2}}({marks}\d{{3}})+([{decimal}]\d*)?")
    return pc.if_else(grouped, pc.replace_substring_regex(text, marks, ""), text)
