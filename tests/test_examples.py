"""The examples, and the code in the manual, run."""

import re
import runpy
import sys
from pathlib import Path

import pytest
from PIL import Image

ROOT = Path(__file__).parent.parent
PAGES = [
    page
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]
    if "```python" in page.read_text()
]


def test_demo_on_digits(monkeypatch, capsys):
    monkeypatch.delenv("TALLYMEANS_DATA", raising=False)
    runpy.run_path(ROOT / "examples/demo.py")
    assert re.search(
        r"Backend \w+.*of 90 right.*f1-score.*cluster 9", capsys.readouterr().out, re.S
    )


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
