"""The examples of the manual run. A console block's `$ ` lines are commands; `# exit N` says how one ends."""

import re
import shlex
import shutil
from pathlib import Path

import pytest

from tests.support.cli import run

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def run_console(block):
    for line in re.findall(r"^\$ (.*)", block.replace("\\\n", ""), re.MULTILINE):
        program, *arguments = shlex.split(line, comments=True)
        assert program == "treedump", line
        result = run(*arguments)
        stated = re.search(r"# exit (\d)", line)
        assert result.code == (int(stated[1]) if stated else 0), f"{line}\n{result.err}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_run(page, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TREEDUMP_THREADS", "1")
    names = {}
    for language, block in re.findall(
        r"^```(\w+)\n(.*?)^```", page.read_text("utf-8"), re.MULTILINE | re.DOTALL
    ):
        if language == "python":
            exec(compile(block, page.name, "exec"), names)
        elif language == "console":
            run_console(block)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w\- ]", "", one).lower().replace(" ", "-") for one in headings]
