"""What import-linter cannot see."""

import ast
from pathlib import Path

import pytest

import ann_knn

PACKAGE = Path(ann_knn.__file__).parent
FRONT_ENDS = [
    *PACKAGE.glob("cli/**/*.py"),
    *PACKAGE.glob("estimators/*.py"),
    *PACKAGE.glob("server/*.py"),
    *PACKAGE.glob("langchain/*.py"),
]


def nodes(path, sort):
    tree = ast.parse(path.read_text(encoding="utf-8"))
    return [node for node in ast.walk(tree) if isinstance(node, sort)]


@pytest.mark.parametrize("path", FRONT_ENDS, ids=lambda path: path.stem)
def test_front_ends_do_not_reach_into_an_index(path):
    private = {"snapshot", "_state", "_session", "_columns", "_rows"}
    assert not private & {node.attr for node in nodes(path, ast.Attribute)}


def test_every_class_and_public_function_has_a_docstring():
    lacking, documented = [], set()
    for path in PACKAGE.glob("**/*.py"):
        for scope in nodes(path, ast.Module | ast.ClassDef):
            for node in scope.body:
                is_public = isinstance(node, ast.FunctionDef) and not node.name.startswith("_")
                if not (is_public or isinstance(node, ast.ClassDef)):
                    continue
                if not ast.get_docstring(node):
                    lacking.append((path.name, node.name, bool(getattr(scope, "bases", ()))))
                elif isinstance(scope, ast.ClassDef):
                    documented.add(node.name)
    # An override has the docstring of the method that it overrides.
    assert [each for each in lacking if not (each[2] and each[1] in documented)] == []
