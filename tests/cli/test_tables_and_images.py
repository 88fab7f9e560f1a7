"""Tables as they come, targets and images, from files."""

import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from ann_knn import Index
from tests.collection.test_tables import FRAME, TEST, TEST_VALUES, VALUES, TEST_y, y


def table(result):
    return pd.read_csv(io.StringIO(result.stdout))


def test_build_chooses_everything_and_predicts_rows_with_gaps(cli):
    FRAME.assign(label=y).to_csv("a.csv", index=False)
    TEST.drop(columns="remark").assign(town=TEST.town.mask(TEST.index < 9, "Mu")).to_csv("b.csv")
    built = cli("build a.csv -o a.knn")
    assert "metric     learned" in built.stdout and "the commonest class has" in built.stdout
    assert "no features, but metadata from column 'remark'" in built.stderr
    assert (table(cli("predict a.knn b.csv")).label == TEST_y).mean() > 0.88
    assert len(table(cli("predict a.knn -", typed="31,20000,Lima,true\n"))) == 1
    assert set(table(cli("search a.knn b.csv --where town=Oslo --show town")).town) == {"Oslo"}
    TEST.assign(label=TEST_y, customer_id=TEST.customer_id + 900).to_csv("c.csv", index=False)
    assert json.loads(cli("evaluate a.knn --test c.csv --json").stdout)["baselines"]["linear"] > 0.6
    cli("add a.knn c.csv")
    assert len(Index.load("a.knn")) == 1100


def test_a_typing_error_is_no_gap(cli):
    FRAME.assign(label=y, age=FRAME.age.astype(object).mask(FRAME.index == 3, "4o")).to_csv("a.csv")
    assert "line 5, column 'age': '4o'" in cli("build a.csv", 2).stderr


def test_a_table_of_categories_alone(cli):
    rng = np.random.default_rng(0)
    cap, smell = rng.choice(["flat", "bell"], 90), rng.choice(["foul", "none"], 90)
    pd.DataFrame({"cap": cap, "smell": smell, "label": smell == cap[0]}).to_csv(
        "a.csv", index=False
    )
    frame = pd.read_csv("a.csv").assign(
        label=np.where((smell == "foul") & (cap == "flat"), "p", "e")
    )
    frame.to_csv("a.csv", index=False)
    for options in ("", "--keep cap --keep smell"):
        cli(f"build a.csv -o a.knn {options}")
        assert table(cli("predict a.knn a.csv")).label.tolist() == frame.label.tolist()


def test_a_number_for_k_keeps_the_plain_metrics(cli):
    FRAME.dropna().assign(label=1).to_csv("a.csv", index=False)
    assert json.loads(cli("build a.csv -k 5 --json").stdout)["metric"] == "cosine"


def test_a_target(cli):
    FRAME.assign(price=VALUES).to_csv("a.csv", index=False)
    TEST.assign(price=TEST_VALUES).to_csv("b.csv", index=False)
    assert "RMSE" in cli("build a.csv --target price -o a.knn").stdout
    found = table(cli("predict a.knn b.csv"))
    assert list(found) == ["id", "value"]
    rmse = np.sqrt(((found.value - TEST_VALUES) ** 2).mean())
    assert rmse < 0.3 * TEST_VALUES.std()
    for data in ("a.knn", "a.csv --target price --kind flat"):
        report = json.loads(cli(f"evaluate {data} --test b.csv --json --report a.html").stdout)
        assert report["results"][0]["rmse"] == pytest.approx(rmse, rel=1e-4)
        assert set(report["baselines"]) == {"mean", "linear"}
        assert "The largest errors" in Path("a.html").read_text()
    assert "for labels" in cli("predict a.knn b.csv --coverage 0.9", 2).stderr


def test_a_label_that_is_a_measurement_names_the_option(cli):
    pd.DataFrame({"x": VALUES * 2.5, "z": -VALUES, "target": VALUES}).to_csv("a.csv", index=False)
    assert "--target target" in cli("build a.csv", 2).stderr


def test_standardizing_leaves_flags_as_they_are():
    X = np.column_stack([np.arange(100), np.arange(100) == 3, np.arange(100) == 9])
    index = Index.build(X, "euclidean", standardize=True)
    assert index.search([3, 0, 0], 100).distances[0, index.search([3, 0, 0], 100).ids[0] == 3] == 1


@pytest.fixture
def photos(cli):
    rng = np.random.default_rng(0)
    for name, bright in (("top", slice(0, 12)), ("bottom", slice(12, 24))):
        Path("photos", name).mkdir(parents=True)
        for number in range(12):
            pixels = rng.integers(0, 60, (24, 24), np.uint8)
            pixels[bright] += 150
            image = Image.fromarray(pixels).resize((24 + 4 * number, 24))
            image = image.convert(("L", "RGB", "RGBA", "P")[number % 4])
            image.save(f"photos/{name}/{number}.{'jpg' if number % 4 < 2 else 'PNG'}")
    Path("photos/top/notes.txt").write_text("not an image")
    Path("photos/.DS_Store").write_text("")


def test_a_folder_for_each_class_is_labelled_images(cli, photos):
    assert "Skipped top/notes.txt" in cli("build photos -o a.knn").stderr
    exif = Image.Exif()
    exif[0x0112] = 3  # it is stored upside down
    Image.open("photos/top/0.jpg").rotate(180).save("turned.jpg", exif=exif)
    deep = np.asarray(Image.open("photos/top/0.jpg")).astype(np.uint16) * 257
    Image.fromarray(deep).save("deep.png")
    Image.fromarray((deep // 257).astype("i4")).save("wide.tif")
    Image.fromarray((deep / 65535).astype("f4")).save("float.tif")
    for name in ("turned.jpg", "deep.png", "wide.tif", "float.tif"):
        assert table(cli(f"search a.knn {name} -k 1")).id.tolist() == ["top/0.jpg"]
    found = table(cli("predict a.knn photos"))
    assert (found.id.str.split("/").str[0] == found.label).all()
    Path("more/side").mkdir(parents=True)
    Image.open("photos/top/0.jpg").rotate(90).save("more/side/0.png")
    cli("add a.knn more")
    assert Index.load("a.knn").classes.tolist() == ["bottom", "side", "top"]
    assert "100.0% accuracy" in cli("evaluate photos --kind flat").stdout


def test_a_damaged_or_oversized_image_is_named(cli, photos):
    whole = Path("photos/top/2.PNG").read_bytes()
    Path("photos/top/2.PNG").write_bytes(whole[: len(whole) // 2])
    assert "top/2.PNG is damaged" in cli("build photos", 2).stderr
    Image.new("1", (10_000, 9000)).save("photos/top/2.PNG")
    assert "top/2.PNG has over" in cli("build photos", 2).stderr


def test_images_through_a_model(cli, photos):
    pytest.importorskip("sentence_transformers")
    import transformers

    transformers.set_seed(0)
    sizes = {"hidden_size": 16, "num_attention_heads": 2, "image_size": 16, "patch_size": 8}
    transformers.Dinov2Model(
        transformers.Dinov2Config(num_hidden_layers=1, **sizes)
    ).save_pretrained("model")
    square = {"height": 16, "width": 16}
    settings = {"image_processor_type": "BitImageProcessor", "size": square, "crop_size": square}
    Path("model/preprocessor_config.json").write_text(json.dumps(settings))
    cli("build photos --embed model -o a.knn")
    assert table(cli("search a.knn photos/top/3.PNG -k 1")).id.tolist() == ["top/3.PNG"]
    assert Index.load("a.knn").search(Image.open("photos/top/1.jpg"), 1).ids.item() == "top/1.jpg"
    Path("a.txt").write_text("some words\n")
    assert "takes no texts" in cli("build a.txt --embed model", 2).stderr
