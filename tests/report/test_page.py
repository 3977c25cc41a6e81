import hashlib
import html
import json
import os
import re
import shutil
import subprocess
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import treedump
from tests.support.corpus import cases
from tests.support.sketches import Split, sketch
from treedump.auditing.findings import Finding, Report, Unchecked
from treedump.data.dataset import Dataset
from treedump.report.drivers import model_sections
from treedump.report.page import write_diff_page, write_page
from treedump.schema import Categories, Features, rebuild_trees

EXAMPLES = Path(__file__).parents[2] / "examples"
MARKUP = '</td></svg><script>document.title="run"</script><img src=x>{{7*7}}'
FROM_THE_FILE = ["What drives the model", "Effects of the main features", "Appendix"]
WITH_ROWS = ["Performance", "Outcomes by group", "Stability", *FROM_THE_FILE]
PAGES = {
    "lending": WITH_ROWS,
    "hostile": FROM_THE_FILE,
    "hostile rows": WITH_ROWS,
    "challenge": ["Performance", "Decisions", "What changed"],
}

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
    foreign: all("script, img, link, iframe, [src], [href]").length
      + all("image").filter(image => !image.href.baseVal.startsWith("data:")).length,
    wide: all("html").filter(box => box.scrollWidth > box.clientWidth + 1).length,
    overflowing: all("html, .scroll").filter(box => box.scrollWidth > box.clientWidth + 1).length,
    cut: all("figure [role=img] text").filter(sticksOut).map(text => text.textContent),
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


def hostile_with_rows():
    """Markup as a feature, a class, a protected column and one of its groups."""
    features = Features(count=1, names=(MARKUP,))
    model = with_statistics(
        sketch([Split(0, 0.0, -1.0, 1.0)], features, link="sigmoid", classes=(("no", MARKUP),))
    )
    values = np.random.default_rng(0).normal(size=200)
    rows = pd.DataFrame({MARKUP: values, f"{MARKUP}2": np.where(values > 1, MARKUP, "b")})
    target, policy = np.where(values > 0.3, MARKUP, "no"), {"protected": [f"{MARKUP}2"], "favourable": "no"}
    return model, treedump.audit(model, data=rows, target=target, baseline=rows, policy=policy)


@pytest.fixture(scope="module")
def rendered(tmp_path_factory):
    """What Chromium makes of each page, at the width of a sheet of paper and then of a phone."""
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not on PATH")
    folder, lending = tmp_path_factory.mktemp("pages"), EXAMPLES / "lending"
    model = treedump.load(lending / "champion.pkl")
    given = {"data": lending / "holdout.csv", "target": "default", "policy": lending / "policy.toml"}
    write_page(
        model, treedump.audit(model, baseline=lending / "training.csv", **given), folder / "lending.html"
    )
    write_page(*hostile(), folder / "hostile.html")
    write_page(*hostile_with_rows(), folder / "hostile rows.html")
    write_diff_page(treedump.diff(model, lending / "challenger.cbm", **given), folder / "challenge.html")
    frames = "".join(
        f'<iframe src="{name}.html" width="{width}"></iframe>' for width in (800, 360) for name in PAGES
    )
    (folder / "frames.html").write_text(f"<body>{frames}<script>{MEASURE}</script>")
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking"
    flags += " disable-component-update disable-sync allow-file-access-from-files dump-dom"
    flags += " no-sandbox" * (hasattr(os, "geteuid") and os.geteuid() == 0)
    command = [chromium, *(f"--{flag}" for flag in flags.split()), f"--user-data-dir={folder / 'profile'}"]
    done = subprocess.run(
        [*command, (folder / "frames.html").as_uri()], capture_output=True, check=True, timeout=120
    )
    return json.loads(html.unescape(re.search("<body>(.*)</body>", done.stdout.decode(), re.DOTALL)[1]))


def test_the_page_starts_with_what_the_model_is_and_the_verdict_and_ends_with_the_evidence(rendered):
    digest = hashlib.sha256((EXAMPLES / "lending" / "holdout.csv").read_bytes()).hexdigest()
    parts = [
        "how likely 'default'",
        "Review",
        "'under 25'",
        "ROC curve",
        "Appendix",
        digest,
        "Made by treedump",
    ]
    assert sorted(parts, key=rendered[0]["text"].index) == parts


def test_every_section_is_there_and_fits(rendered):
    for page, sections in zip(rendered, PAGES.values(), strict=False):
        assert (page["sections"], page["overflowing"], page["cut"]) == (sections, 0, [])
    assert not any(page["wide"] for page in rendered)


def test_names_stay_text_and_nothing_is_fetched(rendered):
    assert MARKUP in rendered[1]["text"]
    assert MARKUP in rendered[2]["text"]
    assert not any(page["foreign"] for page in rendered)


@pytest.mark.parametrize(
    "case",
    cases("*-dumptext", "*-reg-linear-*", "*-leaf-text", "*-max-*", "*-ada-diabetes-*", "*-multilabel-*"),
    ids=str,
)
def test_a_page_says_which_parts_its_file_does_not_allow(case, tmp_path):
    model = treedump.load(case.path)
    write_page(model, blank_report(model), tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text(encoding="utf-8")
    has_effects, says_why = "Effects of the main" in page, "<b>Effects:</b>" in page
    assert has_effects != says_why or not len(model.trees.splits)
    assert not re.search(r"\b(nan|None)\b", page.replace(case.name, ""))


def test_data_supplies_the_statistics_that_a_file_lacks(tmp_path):
    model = treedump.load(EXAMPLES / "credit.onnx")
    write_page(
        model, blank_report(model), tmp_path / "page.html", data=EXAMPLES / "credit.csv", target="default"
    )
    page = (tmp_path / "page.html").read_text(encoding="utf-8")
    assert re.findall("<h2.*>(.*)</h2>", page) == FROM_THE_FILE
    assert "recomputed" in page


def test_without_rows_effects_are_in_the_scores_units_too(tmp_path):
    model = treedump.load(EXAMPLES / "credit-lightgbm.txt")
    write_page(model, blank_report(model), tmp_path / "page.html")
    effects = (tmp_path / "page.html").read_text(encoding="utf-8").split("Effects of the main")[1]
    assert "The probability as one feature is set" in effects
    assert effects.count("score of the mean weighted by covers") == 6


def test_without_gains_the_page_does_not_rank_by_the_count_of_splits(tmp_path):
    model = treedump.load(EXAMPLES / "lending" / "challenger.cbm")
    write_page(model, blank_report(model), tmp_path / "page.html")
    drivers = (tmp_path / "page.html").read_text(encoding="utf-8").split("Appendix")[0]
    assert "<th>prediction_change</th>" in drivers
    assert "Effects of the main" in drivers  # Though counters hide those of its labels.


def test_the_drivers_of_three_classes_are_not_those_of_the_last(tmp_path):
    trees = [Split(0, 0.0, -3.0, 3.0), Split(0, 0.0, 3.0, -3.0), Split(1, 0.0, 0.0, 1.0)]
    options = {"base": [0] * 3, "output": np.arange(3), "link": "softmax", "classes": (("a", "b", "c"),)}
    model = with_statistics(sketch(trees, Features(count=2, names=("wide", "slight")), **options))
    rows = np.random.default_rng(0).normal(size=(50, 2))
    ranking = model_sections(model, Dataset(model.read_rows(rows)))["ranking"].rows
    sizes = abs(treedump.explain(model, rows, output="score").values).mean(axis=(0, 2))
    assert [ranking[name][0][0] for name in ("wide", "slight")] == pytest.approx(sizes)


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
