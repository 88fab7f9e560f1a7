import pytest

from ann_knn import AnnKnnError
from tests.readers.helpers import BARE, CLEAN, ROWS


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        BARE,
        "\ufeff" + BARE,
        CLEAN.replace("\n", "\r\n") + "\r\n",
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", ", "),
        CLEAN.replace(",", "   ").replace("\n", " \n"),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace("\n", ",,\n") + ",,,,\n",
        CLEAN.replace("x", '"x"').replace("1.5", '"1.5"'),
        "My flowers\n\n" + CLEAN,
        "My flowers,,\n,,\n" + CLEAN,
        "# made by hand\n" + BARE,
        "0,1,2\n" + BARE,
        "Flowers, 2020\nMeasured in May\n\n" + CLEAN.replace(",", ";"),
        "sep=;\n" + CLEAN.replace(",", ";"),
        CLEAN + "Total,4.5,\n",
        CLEAN.replace("\n", "\n \n,,\n"),
        "a,b,kind\n" + BARE.replace("\n", ",\n"),
        'v,kind\n"[1.5, 2]",x\n"[3.25, -4]",y\n"[5, 6.5]",x\n',
        'v,kind\n"[ 1.5\n  2. ]",x\n[ 3.25 -4.  ],y\n[5.0e+00 6.5e+00],x\n',
        "v\tkind\n[np.float32(1.5), np.float32(2.0)]\tx\n"
        "array([3.25, -4.], dtype=float32)\ty\n{5,6.5}\tx\n",
        "400,410,class\n" + BARE,
        ",a,b,kind\n0,1.5,2,x\n1,3.25,-4,y\n0,5,6.5,x\n",
        "kind,a,b\nx,1.5,2\ny,3.25,-4\nx,5,6.5\n",
        ",a,b,kind\n0,1.5,2,x\n1,3.25,-4,y\n2,5,6.5,x\n",
        'a b kind\n"1" 1.5 2 x\n"2" 3.25 -4 y\n"3" 5 6.5 x\n',
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(text, content):
    table = text(content)
    assert (table.X.tolist(), table.labels.tolist()) == (ROWS, ["x", "y", "x"])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("a,b,kind\n", "header but no rows"),
        (CLEAN.replace("-4", "?"), "line 3, column 'b': a value is missing"),
        (CLEAN.replace("-4", "inf"), "line 3, column 'b': 'inf' is not a plain, finite"),
        (BARE.replace("1.5", "1.5x"), "line 1, column 1: '1.5x'"),
        (CLEAN.replace(",y", ","), "line 3, column 'kind': a value is missing"),
        (BARE.replace("1.5", "inf"), "line 1, column 1: 'inf'"),
        ("1.5,2,None\n1,2,3.5\n1,2,4.5\n", "line 1, column 3: a value is missing"),
        ("1.5,2,oops\n1,2,3.5\n1,2,4.5\n", "line 1, column 3: 'oops'"),
        ("a,label\n1.5,1\n2.5,?\n3.5,2\n", "line 3, column 'label': a value is missing"),
        ("a,target\n" + "".join(f"1,{n}.5\n" for n in range(30)), "measurements, not classes"),
        ("a,label\n[1 2 ... 9],x\n[2 3 ... 9],y\n", "line 2, column 'a': the vector is cut short"),
        (
            "a,label\n[1 2],x\n[2 3],y\n[4],y\n",
            "line 4, column 'a': the vector has 1 values, not 2",
        ),
        ("a,b\n[1 2],[3 4]\n", "Name one with --vector"),
        ("a,b,k\n" + "".join(f"{n}.5 cm,1.5,x\n" for n in range(20)), "'0.5 cm' is not a plain"),
        ("".join(f"{n % 3},{n % 2},{n // 4 % 3}\n" for n in range(30)), "--label 3, or --no-label"),
        (
            "rooms,area\n" + "".join(f"{n % 3},{n}.5\n" for n in range(30)),
            "'rooms' could be the label",
        ),
        (CLEAN + "1,2,3,4\n", "line 5 has 4 cells"),
        (CLEAN + "1,2\n", "line 5 has 2 cells where most have 3"),
        ("a;b\n1,234;x\n2,500;y\n", "'1,234' can be read in two ways.*--decimal"),
        ("a,p,q\n1,x,u\n2,y,v\n", "column 'p' or column 'q' could be the label"),
        (CLEAN.replace("x", "é").encode("latin-1"), "--encoding"),
        (CLEAN.encode("utf-16"), "--encoding"),
    ],
)
def test_a_faulty_table_is_refused_with_the_place(text, content, message):
    with pytest.raises(AnnKnnError, match=message):
        text(content)


@pytest.mark.parametrize(
    ("content", "options"),
    [
        ('a,b\n"1,234.5","2,000"\n', {}),
        ("a;b\n1.234,5;2.000\n", {}),
        ("a;b\n1\xa0234,5;2 000\n", {}),
        ("a;b\n1234.5;2,000\n", {"decimal": "."}),
        ("é,b\n1234.5,2000\n".encode("cp1252"), {"encoding": "cp1252"}),
        ("é\tb\r\n1234.5\t2000\r\n".encode("utf-16"), {"encoding": "utf-16"}),
        ("450,550\n1234.5,2000\n", {"header": True}),
    ],
)
def test_numbers_as_a_locale_writes_them(text, content, options):
    assert text(content, **options).X.tolist() == [[1234.5, 2000]]


def test_headers_that_look_like_data_or_comments(text):
    layout = text("label,0,1\nu,5,6\nv,7,9\n").layout
    assert text("0,1\n5,6\n", layout, queries=True).X.tolist() == [[5, 6]]
    layout = text(CLEAN).layout
    assert text("# b a\n2.0 1.5\n4.0 3.5\n", layout, queries=True).X.tolist() == [
        [1.5, 2],
        [3.5, 4],
    ]
    assert text("# two words\n1.5 2.5 3.5\n2.5 1.5 0.5\n").layout.header is None
