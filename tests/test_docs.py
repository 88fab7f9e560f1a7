import re
from pathlib import Path

import typer

from ann_knn.cli import app
from ann_knn.indexes import KINDS

ROOT = Path(__file__).parent.parent


def page(name):
    return (ROOT / name).read_text(encoding="utf-8")


def test_the_python_examples_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("README.md", "docs/python.md"):
        blocks = re.findall(r"```python\n(.*?)```", page(name), re.DOTALL)
        assert blocks
        exec("\n".join(blocks), {})


def test_every_command_and_option_is_in_the_manual():
    manual = page("docs/command-line.md")
    for name, command in typer.main.get_command(app).commands.items():
        assert f"\n## {name}\n" in manual
        for flag in (parameter.opts[0] for parameter in command.params):
            assert flag in manual or not flag.startswith("-")


def test_the_published_matrix_is_the_real_one():
    rows = [
        line.split("|") for line in page("docs/kinds.md").splitlines() if line.startswith("| `")
    ]
    matrix = {row[1].strip(" `"): ["yes" in cell for cell in row[5:8]] for row in rows}
    for name, kind in KINDS.items():
        assert matrix[name] == [metric in kind.metrics for metric in ("cosine", "dot", "manhattan")]
