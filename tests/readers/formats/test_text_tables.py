"""Files of texts, which are read without any model."""

import json

import pandas as pd
import pytest

from ann_knn import AnnKnnError, Index
from ann_knn.readers import Layout, ReadOptions, read

EMBED = ReadOptions(embed="a model")
TEXTS = [
    '"Top up" failed, again',
    "#1 problem; no card",
    '"it never came',
    "Total",
    "12 34 56",
    'a 5"',
]
FRAME = pd.DataFrame({"label": ["a", "b"] * 3, "text": TEXTS})
SAVERS = {
    "quoted.csv": lambda path: FRAME.to_csv(path, index=False),
    "excel.csv": lambda path: FRAME.to_csv(
        path, sep=";", encoding="utf-8-sig", lineterminator="\r\n"
    ),
    "quoted.tsv": lambda path: FRAME.iloc[:, ::-1].to_csv(path, sep="\t", index=False),
    "bare.tsv": lambda path: path.write_text("".join(f"{a}\t{b}\n" for a, b in FRAME.values)),
    "a.jsonl": lambda path: FRAME.to_json(path, orient="records", lines=True),
    "a.parquet": lambda path: FRAME.to_parquet(path),
    "a.xlsx": lambda path: FRAME.to_excel(path, index=False),
}


@pytest.mark.parametrize("name", SAVERS)
def test_every_way_of_saving_gives_the_same_texts(name, tmp_path):
    SAVERS[name](tmp_path / name)
    table = read(str(tmp_path / name), EMBED)
    assert (table.rows, table.labels.tolist()) == (TEXTS, FRAME.label.tolist())
    again = read(str(tmp_path / name), ReadOptions(), Layout.from_dict(table.layout.to_dict()))
    assert (again.rows, again.labels.tolist()) == (TEXTS, FRAME.label.tolist())


@pytest.mark.parametrize(
    "lines", [TEXTS, ["Hello, my card"], ["help, text", "c, d"], ["question", "a b"], ["text"]]
)
def test_a_plain_file_has_one_text_a_line(lines, tmp_path):
    (tmp_path / "q.txt").write_text("\n".join(lines) + "\n\n")
    assert read(str(tmp_path / "q.txt"), ReadOptions(queries=True), Layout.of_texts()).rows == lines


@pytest.mark.parametrize(
    ("name", "first", "line", "rows"),
    [
        ("t.csv", "id,What is your issue today?,label", "{n},my card {n} is lost,{c}", 30),
        ("t.csv", "subject,description", "s{n},my card {n} is lost", 30),
        ("t.csv", "title,url", "my card {n} is lost,https://example.com/a/long/address/{n}", 30),
        ("t.csv", "Tickets of May\n\ntext;label", "my card {n} is lost;{c}", 30),
        ("t.csv", "Tickets,\ntext,label", "my card {n} is lost,{c}", 30),
        ("t.csv", "lost; my card,a", "my card {n}; is lost,{c}", 31),
        ("t.tsv", "help\tquestion", "my card {n} is lost\t{q}", 31),
    ],
)
def test_headers_and_delimiters_are_told_from_prose(name, first, line, rows, tmp_path):
    body = [line.format(n=n, c="ab"[n % 2], q=["question", "bug"][n % 2]) for n in range(30)]
    (tmp_path / name).write_text("\n".join([first, *body]))
    texts = read(str(tmp_path / name), EMBED).rows
    assert (len(texts), texts[-1].replace(";", "")) == (rows, "my card 29 is lost")


def test_a_later_file_may_have_its_text_elsewhere(tmp_path):
    (tmp_path / "a.tsv").write_text("my card is lost\tcard\nmy pin is gone\tpin\n" * 6)
    (tmp_path / "b.tsv").write_text("card\twhere is my card\npin\twhat is my pin\n" * 6)
    later = read(
        str(tmp_path / "b.tsv"), ReadOptions(), read(str(tmp_path / "a.tsv"), EMBED).layout
    )
    assert (later.rows[0], later.labels[0]) == ("where is my card", "card")


def test_other_columns_keep_their_roles_and_a_cell_may_span_lines(tmp_path):
    content = 'id,subject,complaint,stars,team\n7,Hi,"one,\ntwo, three, four, five",3,a\n'
    (tmp_path / "t.csv").write_text(content + "9,Ho,six seven,4,b\n11,Hu,,4,b\n")
    options = {"embed": "a model", "label": "team"}
    with pytest.raises(AnnKnnError, match="line 5, column 'complaint': a value is missing"):
        read(str(tmp_path / "t.csv"), ReadOptions(**options))
    table = read(str(tmp_path / "t.csv"), ReadOptions(**options, drop_incomplete=True))
    assert table.rows == ["one,\ntwo, three, four, five", "six seven"]
    assert (table.ids.tolist(), list(table.other_metadata)) == ([7, 9], ["subject", "stars"])
    chosen = read(str(tmp_path / "t.csv"), ReadOptions(**options, text=("subject",)))
    assert chosen.rows == ["Hi", "Ho", "Hu"]


@pytest.mark.parametrize("name", [*SAVERS, "lines.txt"])
def test_text_without_a_model_suggests_one(name, tmp_path, cli):
    SAVERS.get(
        name, lambda path: path.write_text("my card is lost\nwhere is it now then\n" * 9 + "a b")
    )(tmp_path / name)
    assert "--embed" in cli(f"build {name}", status=2).stderr


def test_python_suggests_one_too():
    with pytest.raises(AnnKnnError, match="embed"):
        Index.build(TEXTS)
    with pytest.raises(AnnKnnError, match="embed"):
        Index.build([[0, 1]]).search("a text")


def test_a_header_alone_is_no_row(tmp_path):
    (tmp_path / "t.csv").write_text("text,label\n")
    with pytest.raises(AnnKnnError, match="a header but no rows"):
        read(str(tmp_path / "t.csv"), EMBED)


def test_subject_lines_are_no_ids_and_sentences_beside_a_number_suggest_a_model(tmp_path):
    lines = "".join(
        f"about card {n},{n % 3}.5,my card {n} was lost,{'ab'[n % 2]}\n" for n in range(30)
    )
    (tmp_path / "t.csv").write_text("subject,priority,body,label\n" + lines)
    table = read(str(tmp_path / "t.csv"), EMBED)
    assert (table.ids, list(table.other_metadata)) == (None, ["subject", "priority"])
    assert "--embed" in read(str(tmp_path / "t.csv"), ReadOptions(ignore=("body",))).notes[-1]


def test_queries_in_a_csv_file_lose_no_words_unannounced(tmp_path):
    path, options = tmp_path / "q.csv", ReadOptions(queries=True)
    path.write_text("message\nwhere is my card\n")
    assert read(str(path), options, Layout.of_texts()).rows == ["where is my card"]
    path.write_text("my card is lost, thanks\nthe rate is wrong, please help\n")
    assert "left out column 2" in read(str(path), options, Layout.of_texts()).roles[-1]


TICKETS = [(f"my {thing} number {n} is gone", thing) for n in range(4) for thing in ("card", "pin")]
LINES = "".join(f"{text},{label}\n" for text, label in TICKETS)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("t.csv", f"v1,v2\n{LINES}"),
        ("t.csv", "Report,,Office\ntext,label,town\n" + LINES.replace("\n", ",Ely\n")),
        ("t.csv", "text,kind,,\n" + LINES.replace("\n", ",,\n")[:-2] + "stray,\n"),
        ("t.txt", "".join(f"__label__{label} {text}\n" for text, label in TICKETS)),
        ("t.json", json.dumps(TICKETS, indent=1)),
        ("t.json", json.dumps({"version": 2, "examples": TICKETS})),
        ("t.json", pd.DataFrame(TICKETS, columns=["text", "label"]).to_json(orient="split")),
    ],
)
def test_files_of_tickets_as_they_come(name, content, tmp_path):
    (tmp_path / name).write_text(content)
    table = read(str(tmp_path / name), EMBED)
    assert list(zip(table.rows, table.labels, strict=True)) == TICKETS


@pytest.mark.parametrize("first", ["help with loans", '"Never ever again"', "one\ntwo\nthree"])
@pytest.mark.parametrize("suffix", ["csv", "tsv"])
def test_a_first_row_stays_whole(first, suffix, tmp_path):
    frame = pd.DataFrame([(first, "loan"), *TICKETS])
    if "\n" in first:
        frame[0] = "Hello\n" + frame[0] + "\nThanks"
    path = tmp_path / f"t.{suffix}"
    frame.to_csv(path, sep="\t" if suffix == "tsv" else ",", header=False, index=False)
    assert read(str(path), EMBED).rows == frame[0].tolist()


def test_a_question_beside_a_usual_name_for_classes_is_a_header(tmp_path):
    frame = pd.DataFrame(TICKETS * 2, columns=["What is the trouble today?", "Intent"])
    frame.to_csv(tmp_path / "t.csv", index=False)
    assert read(str(tmp_path / "t.csv"), EMBED).labels.tolist() == frame["Intent"].tolist()


@pytest.mark.parametrize(
    ("name", "content", "remedy"),
    [
        ("t.csv", "what went wrong today,team\n" + LINES * 9, "--no-header"),
        ("t.csv", f"What went wrong this time?,Area\n{LINES}", "--header"),
        ("t.txt", "__label__a __label__b two labels\n", "one label"),
        ("t.json", json.dumps({"train": TICKETS, "test": TICKETS}), "--sheet"),
        ("t.jsonl", '{"text": "fine"}\n{"text": "cut \\ud83d"}\n', "line 2"),
    ],
)
def test_where_a_file_is_open_to_doubt_it_names_the_remedy(name, content, remedy, tmp_path):
    (tmp_path / name).write_text(content)
    with pytest.raises(AnnKnnError, match=remedy):
        read(str(tmp_path / name), EMBED)


def test_text_without_spaces_wins_over_a_time(tmp_path):
    frame = pd.DataFrame(
        {"at": ["3 May 2024 10:00"] * 4, "said": ["この部屋はとても静かでした"] * 4}
    )
    frame.to_csv(tmp_path / "t.csv", index=False)
    options = ReadOptions(embed="a model", header=True, no_label=True)
    assert read(str(tmp_path / "t.csv"), options).rows == frame.said.tolist()


ROWS = [f"{'ab'[row % 2]}\tmy card number {'x' * row} is lost" for row in range(30)]


@pytest.mark.parametrize(
    ("name", "lines"),
    [
        ("a.tsv", ["greeting\thello", *ROWS]),
        ("a.tsv", ["2fa\tMy code never came", *ROWS]),
        (
            "a.tsv",
            ["When\tWhat is the problem?", *(f"4/{n + 1}/2024\tit broke" for n in range(30))],
        ),
        ("a.csv", ["complaint", *(row[2:] for row in ROWS)]),
    ],
)
def test_a_first_line_that_could_be_either_stops_the_command(name, lines, tmp_path):
    (tmp_path / name).write_text("\n".join(lines))
    with pytest.raises(AnnKnnError, match="--header or --no-header"):
        read(str(tmp_path / name), EMBED)


def test_one_column_of_quoted_lines_and_pairs_below_their_names(tmp_path):
    letters = [f"{row[2:]}\nThanks,\nBob" for row in ROWS]
    pd.DataFrame({"text": letters}).to_csv(tmp_path / "a.tsv", sep="\t", index=False)
    pairs = [["text", "label"], *([text, "ab"[len(text) % 2]] for text in letters)]
    (tmp_path / "a.json").write_text(json.dumps(pairs))
    for name in ("a.tsv", "a.json"):
        assert read(str(tmp_path / name), EMBED).rows == letters


def test_a_fasttext_label_is_never_embedded(tmp_path):
    (tmp_path / "a.txt").write_text("".join(f"{row[2:]} __label__{row[0]}\n" for row in ROWS))
    with pytest.raises(AnnKnnError, match="line 1 does not have one __label__"):
        read(str(tmp_path / "a.txt"), EMBED)
