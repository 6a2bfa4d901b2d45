"""The examples, and the code in the manual, run."""

import inspect
import os
import re
import runpy
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from sklearn.datasets import load_digits
from support import ROOT

import tallymeans
import tallymeans.dask
import tallymeans.plot

PAGES = [
    page
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]
    if "```python" in page.read_text()
]


@pytest.fixture(autouse=True)
def scratch_folder(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    ("name", "made_up", "real"),
    [
        ("kmeans_steps", r"sizes \[20 20\]", r"inertia 3.99351035, sizes \[20 20\]"),
        ("word_presence", "100.0% right", r"2a: 63.1%.*\n.*na: 68.2%"),
        ("topics", r"50 rows \(25%\): .*moon", r"rows \(2\d%\): .*nasa"),
        ("vector_index", r"16 probes: recall 0\.[56]", r"16 probes: recall 0\.9"),
        ("churn_segments", r"Contract = Two year", r"InternetService = No +1 "),
        ("segmentation", r"\n  3 .* best", r"proline +1100 +746.9"),
    ],
)
def test_examples_with_and_without_data(monkeypatch, capsys, name, made_up, real):
    for expected in [real] * bool(os.environ.get("TALLYMEANS_DATA")) + [made_up]:
        runpy.run_path(ROOT / f"examples/{name}.py")
        assert re.search(expected, capsys.readouterr().out)
        monkeypatch.delenv("TALLYMEANS_DATA", raising=False)


def test_demo_on_digits(monkeypatch, capsys):
    monkeypatch.delenv("TALLYMEANS_DATA", raising=False)
    runpy.run_path(ROOT / "examples/demo.py")
    assert re.search(
        r"Backend \w+.*of 90 right.*f1-score.*cluster 9", capsys.readouterr().out, re.S
    )
    assert len(list(Path("pictures").glob("*.png"))) == 4


def test_demo_on_mnist(data, capsys):
    runpy.run_path(ROOT / "examples/demo.py")
    assert "2860 of 3500 right" in capsys.readouterr().out


def test_colour_quantization(monkeypatch, tmp_path):
    monkeypatch.setattr(sys, "argv", ["", "--colours", "5", "--out", str(tmp_path / "out.png")])
    runpy.run_path(ROOT / "examples/quantize_colours.py")
    with Image.open(tmp_path / "out.png") as picture:
        assert len(picture.getcolors()) == 5


def test_fake_accounts(capsys):
    runpy.run_path(ROOT / "examples/fake_accounts.py")
    assert re.search(r"fake: 0.00198\n.*real: 0.0623\n.*is real", capsys.readouterr().out, re.S)


def test_spam_filter(capsys):
    runpy.run_path(ROOT / "examples/spam_filter.py")
    assert re.search(r"Day 3: .*\nspam .*prize.*\nham .*lunch", capsys.readouterr().out, re.S)


def mnist_without_a_network(name, *, version, return_X_y, as_frame):
    assert (name, version, return_X_y, as_frame) == ("mnist_784", 1, True, False)
    pixels, digits = load_digits(return_X_y=True)
    return np.pad(pixels, [(0, 0), (0, 720)]).astype(int), digits.astype(str).astype(object)


@pytest.mark.parametrize("page", sorted(PAGES), ids=lambda page: page.name)
def test_manual(page, capsys, monkeypatch):
    """A comment after `print(...)` is what it prints, and so is a block of text."""
    monkeypatch.setattr("sklearn.datasets.fetch_openml", mnist_without_a_network)
    namespace, expected = {}, []
    for language, block in re.findall(r"```(python|text)\n(.*?)```", page.read_text(), re.S):
        if language == "python":
            if "import skl2onnx" in block:
                pytest.importorskip("skl2onnx")
            exec(block, namespace)
            expected += re.findall(r"^\s*print\(.*\)  # (.*)$", block, re.M)
        else:
            expected += block.splitlines()
    assert expected
    assert capsys.readouterr().out.splitlines() == expected


def test_the_reference_has_every_signature():
    reference = (ROOT / "docs/api.md").read_text()
    public = {name: getattr(tallymeans, name) for name in set(tallymeans.__all__) - {"datasets"}}
    for module in tallymeans.plot, tallymeans.dask:
        prefix = module.__name__.removeprefix("tallymeans.")
        public |= {f"{prefix}.{name}": getattr(module, name) for name in module.__all__}
    for name, function in (public | {"datasets.read_idx": tallymeans.datasets.read_idx}).items():
        bare = [
            p.replace(annotation=p.empty) for p in inspect.signature(function).parameters.values()
        ]
        signature = re.sub(r"<class '(.*?)'>", r"\1", str(inspect.Signature(bare)))
        assert f"`{name}{signature}`".replace("'", '"') in reference
