import html
import json
import os
import re
import shutil
import subprocess
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import treedump
from tests.support.corpus import cases
from tests.support.sketches import Split, sketch
from treedump.auditing.findings import Finding, Report, Unchecked
from treedump.report.effect_chart import effect_chart
from treedump.report.page import write_page
from treedump.schema import Categories, Features, rebuild_trees

EXAMPLES = Path(__file__).parents[2] / "examples"
MARKUP = '</td></svg><script>document.title="run"</script><img src=x>{{7*7}}'
SECTIONS = [
    "Findings",
    "Importance",
    "Importance by class",
    "Effects of the top features",
    "Interactions",
    "Rules",
    "One tree",
    "What could not be checked",
]

# Runs in a frame around the pages, so that they are measured just as they were written.
MEASURE = """
const measure = frame => {
  const page = frame.contentDocument, all = selector => [...page.querySelectorAll(selector)];
  const sticksOut = text => {
    const inner = text.getBoundingClientRect(), outer = text.closest("svg").getBoundingClientRect();
    return inner.left < outer.left - 2 || inner.right > outer.right + 2;
  };
  return {
    text: page.body.innerText,
    sections: all("h2").map(heading => heading.textContent),
    foreign: all("script, img, link, iframe, [src], [href]").length,
    overflowing: all("html, .scroll").filter(box => box.scrollWidth > box.clientWidth + 1).length,
    cut: all("figure text").filter(sticksOut).map(text => text.textContent),
  };
};
const pages = [...document.querySelectorAll("iframe")];
onload = () => document.body.textContent = JSON.stringify(pages.map(measure));
"""


def with_statistics(model):
    cover = np.exp2(-model.trees.depth.astype(float))
    return replace(model, trees=rebuild_trees(model.trees, cover=cover, gain=cover))


def blank_report(model):
    return Report(provenance=model.provenance, findings=())


def hostile():
    """Ten classes and 2,000 features, with markup wherever a file can put text."""
    names = (MARKUP, *(f"客户_transaction_rolling_mean_{index}" for index in range(1, 2000)))
    features = Features(count=2000, names=names, categories={0: Categories(labels=(MARKUP, "b"))})
    trees = [Split(0, frozenset([0]), Split(1 + at, at / 7, 0.1, -0.2), at / 99) for at in range(40)]
    model = with_statistics(
        sketch(
            trees,
            features,
            base=[0] * 10,
            output=np.arange(40) % 10,
            link="softmax",
            classes=((MARKUP, *"abcdefghi"),),
        )
    )
    model = replace(model, provenance=replace(model.provenance, source=MARKUP, notes=(MARKUP,)))
    rows = tuple(dict.fromkeys(names, 0.5) | {MARKUP: label} for label in (MARKUP, np.nan))
    findings = tuple(
        Finding(check="c", severity=severity, certainty="hint", message=MARKUP, features=(MARKUP,), rows=rows)
        for severity in ("error", "info")
    )
    unchecked = (Unchecked(check="drift", reason=MARKUP, remedy="Give rows."),)
    return model, Report(provenance=model.provenance, findings=findings, unchecked=unchecked)


@pytest.fixture(scope="module")
def rendered(tmp_path_factory):
    """What Chromium makes of a real audit and of a hostile one, at the width of a sheet of paper."""
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not on PATH")
    folder = tmp_path_factory.mktemp("pages")
    model = treedump.load(EXAMPLES / "credit-forest.pkl")
    write_page(model, treedump.audit(model, policy={"forbidden": ["sex"]}), folder / "credit.html")
    write_page(*hostile(), folder / "hostile.html")
    frames = "".join(f'<iframe src="{name}.html" width="800"></iframe>' for name in ("credit", "hostile"))
    (folder / "frames.html").write_text(f"<body>{frames}<script>{MEASURE}</script>")
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking"
    flags += " disable-component-update disable-sync allow-file-access-from-files dump-dom"
    flags += " no-sandbox" * (hasattr(os, "geteuid") and os.geteuid() == 0)
    command = [chromium, *(f"--{flag}" for flag in flags.split()), f"--user-data-dir={folder / 'profile'}"]
    done = subprocess.run(
        [*command, (folder / "frames.html").as_uri()], capture_output=True, check=True, timeout=120
    )
    return json.loads(html.unescape(re.search("<body>(.*)</body>", done.stdout.decode(), re.DOTALL)[1]))


def test_the_verdict_comes_first_and_then_the_file(rendered):
    text, model = rendered[0]["text"], treedump.load(EXAMPLES / "credit-forest.pkl")
    parts = ["Fail", model.provenance.sha256, "scikit-learn", model.provenance.version, "Findings"]
    assert sorted(parts, key=text.index) == parts


def test_every_section_is_there_and_fits(rendered):
    for page in rendered:
        assert (page["sections"], page["overflowing"], page["cut"]) == (SECTIONS, 0, [])


def test_names_stay_text_and_nothing_is_fetched(rendered):
    assert MARKUP in rendered[1]["text"]
    assert [page["foreign"] for page in rendered] == [0, 0]


@pytest.mark.parametrize(
    "case",
    cases("*-dumptext", "*-reg-linear-*", "*-leaf-text", "*-max-*", "*-ada-diabetes-*", "*-multilabel-*"),
    ids=str,
)
def test_a_page_says_which_parts_its_file_does_not_allow(case, tmp_path):
    model = treedump.load(case.path)
    write_page(model, blank_report(model), tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text(encoding="utf-8")
    has_effects, says_why = "Effects of the top" in page, "<th>Effects</th>" in page
    assert has_effects != says_why or not len(model.trees.splits)
    assert not re.search(r"\b(nan|None)\b", page.replace(case.name, ""))


def test_data_supplies_the_statistics_that_a_file_lacks(tmp_path):
    model = treedump.load(EXAMPLES / "credit.onnx")
    write_page(
        model, blank_report(model), tmp_path / "page.html", data=EXAMPLES / "credit.csv", target="default"
    )
    page = (tmp_path / "page.html").read_text(encoding="utf-8")
    assert re.findall("<h2>(.*)</h2>", page) == SECTIONS
    assert "recomputed" in page


def test_an_effect_says_which_side_a_threshold_is_on():
    model = with_statistics(sketch([Split(0, 1.5, 0.0, Split(0, 4.0, 2.0, 1.5))]))
    chart = effect_chart(model, 0)
    assert chart.caption == "2 thresholds. Largest steps: +2 above 1.5; -0.5 above 4."
    first, second, third = (float(y) for y in re.findall(r"V([\d.]+)", chart.paths[0]))
    assert (first - third) / (first - second) == pytest.approx(0.75, abs=0.01)
    strict = with_statistics(sketch([Split(0, np.nextafter(1.5, 0), 0.0, 2.0)]))
    assert "+2 from 1.5" in effect_chart(strict, 0).caption


def test_a_page_needs_the_report_of_its_own_model(tmp_path):
    report = treedump.audit(EXAMPLES / "iris-forest.pkl")
    with pytest.raises(treedump.UsageError, match="report"):
        treedump.write_page(EXAMPLES / "credit.onnx", report, tmp_path / "page.html")


def test_notebook_displays_are_fragments_in_which_names_stay_text():
    model, report = hostile()
    other = replace(model, trees=rebuild_trees(model.trees, value=2 * model.trees.value))
    for shown, word in ((model, "total_gain"), (report, "Fail"), (treedump.diff(model, other), "Different")):
        fragment = shown._repr_html_()
        assert fragment.startswith('<div class="treedump">')
        assert word in fragment
        assert "&lt;script&gt;" in fragment
        assert "<script" not in fragment
