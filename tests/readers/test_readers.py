import gzip
import struct

import numpy as np
import pytest

from ann_knn import AnnKnnError
from ann_knn.readers import Choices, read

ROWS = [[1.5, 2.0], [3.25, -4.0], [5.0, 6.5]]
CLEAN = "a,b,kind\n1.5,2,x\n3.25,-4,y\n5,6.5,x\n"
BARE = CLEAN.split("\n", 1)[1]


@pytest.fixture
def text(tmp_path):
    def write_and_read(content, like=None, **choices):
        (tmp_path / "t.csv").write_bytes(
            content if isinstance(content, bytes) else content.encode()
        )
        return read(str(tmp_path / "t.csv"), Choices(**choices), like)

    return write_and_read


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


def test_columns_by_name_or_position(text):
    table = text(
        "key,a,skip,b,g\nk1,1,9,2,007\nk2,3,9,4,7\n", label="5", id="key", ignore=("skip",)
    )
    assert table.X.tolist() == [[1, 2], [3, 4]]
    assert (table.ids.tolist(), table.labels.tolist()) == (["k1", "k2"], ["007", "7"])
    with pytest.raises(AnnKnnError, match="could mean column 1 or 2"):
        text("a,1,b\n1,2,3\n", label="1")


def test_columns_that_would_leak_the_label_are_no_features(text):
    lines = [f"{row + 1},{row % 7}.5,{row // 10},{'uv'[row // 10]}" for row in range(20)]
    table = text("\n".join(["Id,size,code,name", *lines]))
    assert table.layout.names == ["size"]
    assert "left out column 'code' (repeats the label)" in table.roles


def test_later_files_follow_the_training_layout(text):
    like = text("g,a,b\n7,1.5,2\n8,3,4\n", label="g").layout
    for content in ("b,a\n2,1.5\n", "1.5,2\n", "9,1.5,2\n", "id,b,g,a\nq,2,,1.5\n"):
        assert text(content, like, queries=True).X.tolist() == [[1.5, 2]]
    with pytest.raises(AnnKnnError, match="lacks the training data's column 'b'"):
        text("a,c\n1,2\n", like)


def test_choices_come_before_the_training_layout(text):
    like = text(BARE).layout
    assert text("7,1.5,2.5\n", like, queries=True, id="1").X.tolist() == [[1.5, 2.5]]
    assert text("7,1.5,2.5,x\n", like, queries=True, ignore=("1",)).X.tolist() == [[1.5, 2.5]]
    with pytest.raises(AnnKnnError, match="one column too many"):
        text("7,1.5,2.5\n", like, queries=True)
    like = text(CLEAN).layout
    assert text("a,b,kind,truth\n1,2,x,z\n", like, label="truth").labels.tolist() == ["z"]
    with pytest.raises(AnnKnnError, match="no column 'nosuch'"):
        text(CLEAN, like, ignore=("nosuch",))


def test_a_label_file_keeps_the_label_column_out_of_the_features(tmp_path):
    (tmp_path / "t.csv").write_text("a,label\n1.5,0\n2.5,1\n")
    np.save(tmp_path / "y.npy", [b"u", b"v"])
    table = read(str(tmp_path / "t.csv"), Choices(label_file=tmp_path / "y.npy"))
    assert (table.X.tolist(), table.labels.tolist()) == ([[1.5], [2.5]], ["u", "v"])


def test_idx_images_find_their_labels(tmp_path):
    images, path = bytes(range(12)), tmp_path / "a-images-idx3-ubyte.gz"
    path.write_bytes(gzip.compress(struct.pack(">4I", 0x803, 2, 2, 3) + images))
    (tmp_path / "a-labels-idx1-ubyte.gz").write_bytes(
        gzip.compress(struct.pack(">2I2B", 0x801, 2, 7, 3))
    )
    table = read(str(path))
    assert (table.X.tolist(), table.labels.tolist()) == (
        np.arange(12).reshape(2, 6).tolist(),
        [7, 3],
    )
    path.write_bytes(gzip.compress(struct.pack(">4I", 0x803, 2**20, 2, 3) + images))
    with pytest.raises(AnnKnnError, match="not the size that its header gives"):
        read(str(path))


@pytest.mark.parametrize("header", ["", "label\n"])
def test_labels_from_a_text_file(tmp_path, header):
    np.save(tmp_path / "x.npy", ROWS)
    (tmp_path / "y.txt").write_text(header + "big cat\ndog\nbig cat\n")
    table = read(str(tmp_path / "x.npy"), Choices(label_file=tmp_path / "y.txt"))
    assert table.labels.tolist() == ["big cat", "dog", "big cat"]


def test_numpy_files_are_never_unpickled(tmp_path):
    np.savez(tmp_path / "d.npz", X=ROWS, y=np.array(["a", 1, None], object))
    with pytest.raises(AnnKnnError, match="could run code"):
        read(str(tmp_path / "d.npz"))


def test_mnist_comes_from_openml_or_is_refused(monkeypatch):
    def fetch(name, **options):
        if name != "mnist_784":
            raise OSError("no route")
        return np.full((2, 784), 255.0), np.array(["5", "0"], object)

    monkeypatch.setattr("sklearn.datasets.fetch_openml", fetch)
    table = read("mnist")
    assert (table.X.max(), table.labels.tolist()) == (255, [5, 0])
    with pytest.raises(AnnKnnError, match="Cannot get fashion-mnist from OpenML"):
        read("fashion-mnist")


@pytest.mark.parametrize(
    ("typed", "labels"),
    [
        ("007 NA None 7", ["007", "NA", "None", "7"]),
        ("1 1.0 -2.00 0", [1, 1, -2, 0]),
        ("1.1 1.10 1.0 +1", ["1.1", "1.10", "1", "+1"]),
        ("1.000000000000000000e+00 0.000000000000000000e+00", [1, 0]),
    ],
)
@pytest.mark.parametrize("width", [1, 20])
def test_labels_stay_as_typed(text, typed, labels, width):
    sides = ",".join(["0.5"] * width)
    lines = [f"{sides},{label},{sides}" for label in typed.split()]
    assert text("\n".join(lines), label=str(width + 1)).labels.tolist() == labels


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


@pytest.mark.parametrize("place", [0, 1, 2])
@pytest.mark.parametrize(
    "counter", [range(30), range(501, 531), range(30, 0, -1), [n * 7 % 30 for n in range(30)]]
)
def test_a_row_counter_is_never_a_feature(text, counter, place):
    rows = [[f"{row % 7}.5", f"{row % 4}.5", "uv"[row // 15]] for row in range(30)]
    content = "\n".join(
        ",".join([*r[:place], str(n), *r[place:]]) for r, n in zip(rows, counter, strict=True)
    )
    assert (text(content).X.shape, text(content).ids.tolist()) == ((30, 2), list(counter))
    assert text(content, keep=(str(place + 1),)).X.shape == (30, 3)


def test_other_text_and_repeating_ids_are_metadata(text):
    lines = [f"{n % 3},{n}.5,{'ab'[n % 2]},note {n},{n // 4}" for n in range(20)]
    table = text("\n".join(["user_id,x,label,text,year", *lines]), metadata=("year",))
    assert (table.layout.names, list(table.metadata)) == (["x"], ["year", "user_id", "text"])


def test_query_columns_match_by_name_in_any_case_and_order(text):
    like = text("Sepal Length,b,kind\n1.5,2,x\n3,4,y\n").layout
    table = text("extra,B,sepal_length\nq,2,1.5\n", like, queries=True)
    assert table.X.tolist() == [[1.5, 2]]
    with pytest.raises(AnnKnnError, match="columns 'Sepal Length', 'b'"):
        text("p,q\n1,2\n", like, queries=True)


def test_incomplete_rows_are_left_out_and_counted(text):
    table = text(CLEAN + "?,1,x\n2,oops,x\n7,8,\n9,10,z\n", drop_incomplete=True)
    assert (table.X.tolist(), table.labels.tolist()) == ([*ROWS, [9, 10]], list("xyxz"))
    assert table.positions.tolist() == [0, 1, 2, 6]
    assert "Left out 3 incomplete rows" in table.notes[0]


def lines(header, row, count=60):
    return "\n".join(
        [*[header] * bool(header), *(",".join(map(str, row(n))) for n in range(count))]
    )


@pytest.mark.parametrize(
    "queries", ["id,a,b\n500,7,8\n500,9,3\n", "0,7,8\n1,9,3\n", ",a,b\n0,7,8\n1,9,3"]
)
def test_an_id_that_training_lacked_does_not_shift_the_features(text, queries):
    like = text(lines("", lambda n: (n * 7 % 31, n * 5 % 29, n % 2))).layout
    assert text(queries, like, queries=True).X.tolist() == [[7, 8], [9, 3]]


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("patient", lambda n: 1000 + n * n),
        ("CUSTOMERID", lambda n: n * 7919 % 61 * 100_003),
        ("visit", lambda n: n * 37 % 83),
    ],
)
def test_ids_with_gaps_are_no_features(text, name, value):
    table = text(lines(f"a,{name},label", lambda n: (n % 7 + 0.5, value(n), n // 30)))
    assert (table.layout.names, table.ids[1]) == (["a"], value(1))


@pytest.mark.parametrize(
    ("header", "row", "label"),
    [
        ("gender,a,stroke", lambda n: ("mf"[n % 2], n / 7, n // 50), None),
        ("survived,sex,fare", lambda n: (n // 30, "mf"[n % 2], n / 7), None),
        ("a,category,is_fraud", lambda n: (n / 7, "pq"[n % 2], n // 50), None),
        ("a,digit,split", lambda n: (n / 7, n % 3, ["train", "test"][n // 50]), 1),
        ("a,digit,fold", lambda n: (n / 7, n % 3, n % 5), 1),
        ("a,digit,source", lambda n: (n / 7, n % 3, "web"), 1),
        ("x,y,colour", lambda n: (n % 9, n % 4, "rb"[n // 30]), 2),
        ("400,410,420,variety", lambda n: (n / 7, n / 3, n / 9, "rb"[n // 30]), 3),
    ],
)
def test_a_label_is_taken_only_where_it_is_evident(text, header, row, label):
    if label is None:
        with pytest.raises(AnnKnnError, match="could be the label"):
            text(lines(header, row))
    else:
        table = text(lines(header, row))
        assert (table.layout.label, len(table.X)) == (label, 60)


def test_headers_that_look_like_data_or_comments(text):
    like = text("label,0,1\nu,5,6\nv,7,9\n").layout
    assert text("0,1\n5,6\n", like, queries=True).X.tolist() == [[5, 6]]
    like = text(CLEAN).layout
    assert text("# b a\n2.0 1.5\n4.0 3.5\n", like, queries=True).X.tolist() == [[1.5, 2], [3.5, 4]]
    assert text("# two words\n1.5 2.5 3.5\n2.5 1.5 0.5\n").layout.header is None


def test_a_label_file_goes_by_id_and_its_header_is_no_label(text, tmp_path):
    (labels := tmp_path / "y.csv").write_text("id,label\nc,3\na,1\nb,2\nd,4\n")
    assert text("id,v\na,.5\nb,.6\nc,.7\n", label_file=labels).labels.tolist() == [1, 2, 3]
    with pytest.raises(AnnKnnError, match="no label for the id 'e'"):
        text("id,v\na,.5\ne,.6\n", label_file=labels)
    labels.write_text(",0\n0,u\n1,v\n2,u\n")
    assert text(".5\n.6\n.7\n", label_file=labels).labels.tolist() == ["u", "v", "u"]
    labels.write_text("label\nu\nv\n")
    with pytest.raises(AnnKnnError, match="2 labels for 3 rows"):
        text(".5\n.6\n.7\n", label_file=labels)


def test_shards_of_one_class_each_ask_for_their_label(tmp_path):
    for digit in range(2):
        (tmp_path / f"{digit}.csv").write_text(lines("a,digit", lambda n, d=digit: (n / 7, d)))
    with pytest.raises(AnnKnnError, match="--label 2"):
        read(str(tmp_path))


@pytest.mark.parametrize("content", ["[[1.5, 2], [3, 4]]", "[1.5, 2]\n[3, 4]\n"])
def test_bare_vectors_in_json(tmp_path, content):
    (tmp_path / "a.json").write_text(content)
    assert read(str(tmp_path / "a.json")).X.tolist() == [[1.5, 2], [3, 4]]
