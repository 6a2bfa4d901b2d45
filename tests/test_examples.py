"""The examples, and the code in the manual, run."""

import inspect
import os
import re
import runpy
import sys
from pathlib import Path

import pytest
from PIL import Image

import tallymeans

ROOT = Path(__file__).parent.parent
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


@pytest.mark.parametrize("page", sorted(PAGES), ids=lambda page: page.name)
def test_manual(page, capsys):
    """A comment after `print(...)` is what it prints."""
    code = "\n".join(re.findall(r"```python\n(.*?)```", page.read_text(), re.S))
    exec(code, {})
    expected = re.findall(r"^\s*print\(.*\)  # (.*)$", code, re.M)
    assert expected
    assert capsys.readouterr().out.splitlines() == expected


def test_the_reference_has_every_signature():
    reference = (ROOT / "docs/api.md").read_text()
    for name in set(tallymeans.__all__) - {"datasets"}:
        signature = inspect.signature(getattr(tallymeans, name))
        bare = [
            p.replace(annotation=p.empty, default=p.empty) for p in signature.parameters.values()
        ]
        assert f"`{name}{inspect.Signature(bare)}`" in reference
