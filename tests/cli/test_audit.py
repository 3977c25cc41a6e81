import shutil
from pathlib import Path

import pandas as pd
import pytest

from tests.support.cli import run

EXAMPLES = Path(__file__).parents[2] / "examples"
SOUND, UNSOUND = EXAMPLES / "credit-lightgbm.txt", EXAMPLES / "credit-xgboost.json"
POLICY = ("--policy", EXAMPLES / "policy.toml", "--data", EXAMPLES / "credit.csv")


@pytest.fixture(autouse=True)
def short_search(monkeypatch):
    monkeypatch.setattr("treedump.solver.random_search.ROUNDS", 1)


def test_the_summary_starts_with_the_verdict_and_ends_with_what_was_not_checked():
    result = run("audit", SOUND, *POLICY)
    assert (result.code, result.out.split(":")[0]) == (0, "PASS")
    assert "--target" in result.out.split("Not checked")[1]


def test_an_error_finding_fails_the_gate_and_carries_rows():
    result = run("audit", UNSOUND, *POLICY, "--format", "json")
    first = result.json()["findings"][0]
    assert (result.code, first["severity"], len(first["rows"])) == (1, "error", 2)


def test_fail_on_sets_the_level(tmp_path):
    rows = pd.read_csv(EXAMPLES / "credit.csv")
    rows.assign(income=rows.income * 2).to_csv(tmp_path / "later.csv", index=False)
    shifted = ("audit", SOUND, "--data", tmp_path / "later.csv", "--target", "default")
    assert run(*shifted).code == 0
    assert run(*shifted, "--fail-on", "warning", "-o", tmp_path / "findings.csv").code == 1
    assert pd.read_csv(tmp_path / "findings.csv").loc[0, ["check", "features"]].tolist() == [
        "drift",
        "income",
    ]


@pytest.fixture
def folder(tmp_path):
    for path in (SOUND, UNSOUND, EXAMPLES / "README.md"):
        shutil.copy(path, tmp_path)
    (tmp_path / "broken.txt").write_bytes(SOUND.read_bytes()[:2000])
    return tmp_path


def test_one_bad_file_does_not_stop_the_rest(folder):
    result = run("audit", folder, *POLICY, "--format", "json")
    assert [one["verdict"] for one in result.json()] == ["not audited", "pass", "fail"]
    assert result.code == 2
    assert "broken.txt" in result.err
    assert run("audit", SOUND, UNSOUND, *POLICY).code == 1


def test_a_cluster_gives_the_same_rows(folder):
    distributed = pytest.importorskip("distributed")
    options = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": None}
    with distributed.LocalCluster(n_workers=2, threads_per_worker=1, processes=False, **options) as cluster:
        spread = run("audit", folder, *POLICY, "--format", "csv", "--scheduler", cluster.scheduler_address)
    assert spread.out == run("audit", folder, *POLICY, "--format", "csv").out


def test_the_page_is_for_one_model(tmp_path):
    assert run("audit", SOUND, "--html", tmp_path / "page.html").code == 0
    assert "<svg" in (tmp_path / "page.html").read_text("utf-8")
    assert run("audit", SOUND, UNSOUND, "--html", tmp_path / "two.html").code == 2
