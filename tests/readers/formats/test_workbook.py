import pandas as pd
import pytest

from ann_knn import AnnKnnError
from ann_knn.readers import ReadOptions, read
from tests.readers.helpers import WIDE


def test_a_workbook_with_two_tables_needs_a_sheet(tmp_path):
    with pd.ExcelWriter(path := tmp_path / "a.xlsx") as book:
        WIDE.to_excel(book, sheet_name="train")
        WIDE[:20].to_excel(book, sheet_name="test")
    with pytest.raises(AnnKnnError, match=r"'train', 'test'. Name one with --sheet"):
        read(str(path))
    assert len(read(str(path), ReadOptions(sheet="test")).X) == 20
