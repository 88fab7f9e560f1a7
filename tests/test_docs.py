import re
import runpy
from pathlib import Path

import pytest
from sklearn.datasets import load_digits
from sklearn.model_selection import cross_val_score
from sklearn.neighbors import KNeighborsClassifier

from ann_knn.kinds.registry import KINDS
from tests.reference import needs_kernel

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / name / "README.md" for name in (".", "indexes", "benchmarks")]
PAGES += sorted(ROOT.glob("docs/*.md"))
EXAMPLE = re.compile(r"```(python|sh|text)\n(.*?)```", re.DOTALL)
PRINTED = re.compile(r"^print\(.*?\)(?:  # (.*))?$", re.MULTILINE)
# A `console` block needs a text model or a server. tests/text runs those of the tutorial.
# These install, test or measure the project. `.ci/run` does the first two in the same way.
SETUP = re.compile(r"python3 -m venv|\.venv/bin/(pip|pytest)|benchmarks/run|tests/kernel/run")


def page(name):
    return (ROOT / name).read_text(encoding="utf-8")


def rounded(output):
    return re.sub(r"\d\.\d+", lambda number: f"{float(number[0]):.2f}", output)


@needs_kernel
@pytest.mark.parametrize(
    "path", [p for p in PAGES if EXAMPLE.search(page(p))], ids=lambda p: p.name
)
def test_every_example_runs_and_prints_what_it_says(path, cli, capsys):
    names, result = {}, None
    try:
        for language, block in EXAMPLE.findall(page(path)):
            if language == "python":
                exec(block, names)
                assert capsys.readouterr().out.splitlines() == PRINTED.findall(block)
                continue
            if language == "text":  # the last command's output, or a drawing
                assert result is None or rounded(result.stdout) == rounded(block)
                continue
            for line in re.split(r" &&\s+|\n", block.strip()):
                if "cluster" in names:
                    line = line.replace("ADDRESS", names["cluster"].scheduler_address)
                if not SETUP.match(line):
                    typed = re.match(r"(?:echo (.*) \|)?", line)[1]
                    result = cli(line.split("ann-knn ", 1)[1].split(" #")[0], typed=typed)
    finally:
        for name in ("client", "cluster"):
            if name in names:
                names[name].close()


@pytest.mark.filterwarnings("ignore:::(umap|scanpy|numba|anndata|seaborn|patsy|pyparsing)")
@pytest.mark.filterwarnings("ignore:precomputed_knn")
def test_the_recipes_for_umap_and_scanpy_keep_the_classes_together():
    pytest.importorskip("scanpy")
    X, y = load_digits(n_class=3, return_X_y=True)
    names = {"X": X}
    exec(re.search(r"```py\n(.*?)```", page("docs/switching.md"), re.DOTALL)[1], names)
    assert cross_val_score(KNeighborsClassifier(), names["embedding"], y).mean() > 0.95
    rows, neighbors = names["cells"].obsp["connectivities"].nonzero()
    assert (y[rows] == y[neighbors]).mean() > 0.95


@pytest.mark.parametrize("path", PAGES, ids=lambda path: str(path.relative_to(ROOT)))
def test_every_link_leads_somewhere(path):
    for name, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page(path)):
        target = path.parent / name if name else path
        assert target.exists()
        if anchor:
            titles = re.findall(r"^#+ (.*)", page(target).lower(), re.MULTILINE)
            assert anchor in [title.replace(" ", "-") for title in titles]


def test_the_reference_pages_are_current():
    for name, text in runpy.run_path(str(ROOT / "docs/generate.py"))["PAGES"].items():
        assert page(f"docs/{name}") == text()


def test_the_published_matrix_is_the_real_one():
    rows = [
        line.split("|") for line in page("docs/kinds.md").splitlines() if line.startswith("| `")
    ]
    matrix = {row[1].strip(" `"): ["yes" in cell for cell in row[4:7]] for row in rows}
    for name, kind in KINDS.items():
        assert matrix[name] == [metric in kind.metrics for metric in ("cosine", "dot", "manhattan")]
