"""The manual's examples run and print what it shows, its reference is current, and its links work."""

import re
from difflib import unified_diff

import pytest

import treedump
from docs.refresh import PAGES, ROOT, current_text, renewed


def unpadded_lines(text):
    """Rich's releases differ by a space in how they pad a table's columns."""
    return re.sub(" +", " ", text).splitlines()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_page_is_current(page, tmp_path, monkeypatch):
    monkeypatch.setenv("TREEDUMP_THREADS", "1")
    remedy = f"If the new text is right, run: python -m docs.refresh {page.relative_to(ROOT)}"
    shown, current = unpadded_lines(page.read_text("utf-8")), unpadded_lines(current_text(page, tmp_path))
    assert shown == current, "\n".join([remedy, *unified_diff(shown, current, lineterm="", n=1)])


def test_the_reference_has_every_public_name():
    page = (ROOT / "docs/api.md").read_text("utf-8")
    assert set(treedump.__all__) <= set(re.findall(r"^(?:###|-) `(\w+)", page, re.MULTILINE))


@pytest.mark.parametrize(
    ("shown", "expected"),
    [
        ("anything\n", "title\nAUC is 0.8\nrows 10\nend\n"),
        ("title\n", "title\nAUC is 0.8\nrows 10\nend\n"),
        ("title\n...\nend\n", "title\n...\nend\n"),
        ("...\nAUC is 0.7\n...\n", "...\nAUC is 0.8\n...\n"),
        ("rows 10\n...\n", "title\nAUC is 0.8\nrows 10\n...\n"),
        ("...\nrows 10\n", "...\nrows 10\nend\n"),
    ],
)
def test_only_a_gap_hides_output(shown, expected):
    assert renewed(shown, "title\nAUC is 0.8\nrows 10\nend\n") == expected


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w\- ]", "", one).lower().replace(" ", "-") for one in headings]
