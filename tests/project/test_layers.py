"""Imports point down the layers."""

import ast
import re

import pytest
from support import ROOT

SOURCE = ROOT / "src/tallymeans"
LAYERS = ["_kernels", "_engine", "_data", "_base", "text", "cluster", "bayes"]
#: Packages that nothing below this layer may import.
OUTSIDE = {"sklearn": "_data", "dask": "edge", "matplotlib": "edge"}


def height(name):
    return LAYERS.index(name) if name in LAYERS else len(LAYERS)


@pytest.mark.parametrize("layer", LAYERS)
def test_imports_point_down(layer):
    imported = []
    for file in (SOURCE / layer).rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_text())):
            if isinstance(node, ast.Import):
                imported += [alias.name.split(".") for alias in node.names]
            elif isinstance(node, ast.ImportFrom):
                imported += [[*node.module.split("."), alias.name] for alias in node.names]
    needed = [name[1] if name[0] == "tallymeans" else OUTSIDE.get(name[0]) for name in imported]
    assert any(needed)
    assert max(map(height, filter(None, needed))) <= height(layer)


def test_only_the_choice_of_backend_imports_the_twins():
    users = {
        file.relative_to(SOURCE).as_posix()
        for file in SOURCE.rglob("*.py")
        if "_kernels" not in file.parts
        and re.search(r"_kernels(\.| import )python", file.read_text())
    }
    assert users == {"_engine/backends.py", "_engine/config.py"}
