"""The docs' code runs, and the API page is complete."""

import doctest
import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

import kinxr
from kinxr.models import pedigree

ROOT = Path(__file__).parents[1]
TUTORIALS = ("tutorial.md", "association-tutorial.md")
PAGES = [
    page
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]
    if "```python" in page.read_text()
]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_code_in_the_docs_runs(page, run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    namespace = {}
    for block in re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL):
        exec(compile(block, str(page), "exec"), namespace)
    assert "kinxr" in namespace
    if page.name in TUTORIALS:
        commands = re.findall(r"^kinxr (.*)", page.read_text(), re.MULTILINE)
        assert commands
        for command in commands:
            run(*command.split())


@pytest.mark.parametrize(
    "script", sorted(ROOT.glob("examples/*.py")), ids=lambda script: script.name
)
def test_examples_run(script, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(script), run_name="__main__")
    assert capsys.readouterr().out


def test_docstring_examples_run():
    assert doctest.testmod(pedigree).failed == 0


def test_every_public_name_is_on_the_api_page():
    page = (ROOT / "docs/api.md").read_text()
    assert [name for name in kinxr.__all__ if not re.search(rf"\b{name}\b", page)] == []


@pytest.mark.parametrize("imports", ["kinxr, xarray", "xarray, kinxr"])
def test_the_accessor_exists_whichever_is_imported_first(imports):
    script = f"import {imports}; assert xarray.Dataset().kin.pairs.__doc__ == kinxr.pairs.__doc__"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
