"""The manual's examples run, and its links lead somewhere."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = {page.name: page for page in [*ROOT.glob("README.md"), *sorted(ROOT.glob("docs/*.md"))]}
EXAMPLE = re.compile(r"^```python\n(.*?)^```", re.M | re.S)


@pytest.mark.parametrize(
    "name", [n for n, p in PAGES.items() if EXAMPLE.search(p.read_text("utf-8"))]
)
def test_a_pages_python_examples_run_in_order(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text, namespace = PAGES[name].read_text("utf-8"), {"__name__": "example"}
    for example in EXAMPLE.finditer(text):
        same_line_numbers = "\n" * text.count("\n", 0, example.start(1)) + example[1]
        exec(compile(same_line_numbers, PAGES[name], "exec"), namespace)


@pytest.mark.parametrize("name", PAGES)
def test_a_pages_links_lead_to_files(name):
    prose = re.sub(r"```.*?```|`[^`]*`", "", PAGES[name].read_text("utf-8"), flags=re.S)
    links = re.findall(r"\]\((?!\w+:|#)([^)#]+)", prose)
    assert [link for link in links if not (PAGES[name].parent / link).exists()] == []
