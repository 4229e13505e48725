"""The reproduction from end to end, its standard errors, and its verdicts."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from elam_cvx.cli import main
from elam_cvx.reports.paper_report import findings, reduction_table
from elam_cvx.studies import reproduce_paper
from elam_cvx.studies.paper.experiments import EXPERIMENTS
from elam_cvx.studies.paper.summary import compare_with_paper, ratio_of_means, summarize

METHODS = {"ELAM", "FULL", "AIC", "BIC", "SAIC", "SBIC", "ME", "ME-FOLDS", "AUCW", "SA", "GREEDY"}
NESTED = "simulation-2-nested"


@pytest.fixture
def few_cases(monkeypatch):
    """The simulations on two of their cases each. Only this process sees it."""
    for name, experiment in EXPERIMENTS.items():
        cases = experiment.cases[:1] + experiment.cases[-1:]
        monkeypatch.setitem(EXPERIMENTS, name, replace(experiment, cases=cases))


def study(*words, out):
    return main(["study", "paper", *words, "--out", str(out), "--jobs", "1"])


@pytest.mark.slow
def test_the_command_writes_the_simulations_files(few_cases, tmp_path, capsys):
    names = ["simulation-1", NESTED, "simulation-2-subsets"]
    assert study(*names, "--repeats", "2", "--json", out=tmp_path) == 0
    printed = json.loads(capsys.readouterr().out)
    assert printed["run"] == json.loads((tmp_path / "run.json").read_text())
    assert {"wall_seconds", "cpu", "versions", "seed"} <= set(printed["run"])
    for name in names:
        table = pd.read_csv(tmp_path / f"{name}.csv")
        assert set(table["method"]) >= METHODS
        assert len(table) == 2 * 2 * table["method"].nunique()
        assert table["auc_risk"].between(0, 0.5).all()
        assert set(table["status"].dropna()) == {"optimal"}

    risks = pd.read_csv(tmp_path / f"{NESTED}.csv").pivot_table("auc_risk", "c", "method")
    ratios = pd.read_csv(tmp_path / "table-1.csv", index_col="c")
    np.testing.assert_allclose(ratios["BIC"], risks["BIC"] / risks["ELAM"])
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    for text in ["Figure 2", "Figure 3", "(0.830)", "Table 1", "1.0805", "Table 2", "1.2574"]:
        assert text in page
    assert {path.name for path in tmp_path.glob("figure*")} == {
        f"figure-{number}.{kind}" for number in (2, 3) for kind in ("png", "svg", "pdf")
    }


@pytest.mark.slow
def test_the_command_runs_the_data_sets_with_one_repeat(uci_folder, tmp_path, capsys):
    names = ["mammographic", "spambase", "monk", "credit"]
    assert study(*names, "--repeats", "1", "--data-dir", str(uci_folder), out=tmp_path) == 0
    assert "Spambase: too few repeats" in capsys.readouterr().out
    for name in names:
        table = pd.read_csv(tmp_path / f"{name}.csv")
        assert set(table["method"]) >= METHODS
        assert table["auc_risk"].between(0.01, 0.2).all()
    assert {path.stem for path in tmp_path.glob("*.png")} == {"comparison", "figure-1", "figure-4"}
    assert "Quinlan" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_mammographic_agrees_with_the_paper_but_for_me(uci_folder):
    results = reproduce_paper("mammographic", repeats=20, data_dir=uci_folder, n_jobs=1)
    verdicts = compare_with_paper(summarize(results)).set_index("method")["verdict"]
    assert set(verdicts[["FULL", "AIC", "BIC", "SAIC", "SBIC", "AUCW", "SA"]]) == {"agrees"}
    assert verdicts["ME"] == "differs"


@pytest.mark.slow
def test_workers_change_no_number():
    alone, together = (reproduce_paper(NESTED, repeats=2, n_jobs=n_jobs) for n_jobs in (1, 2))
    pd.testing.assert_frame_equal(alone, together, check_exact=True)
    assert alone["c"].nunique() == 11


def test_repeats_are_reused_only_under_the_same_settings(few_cases, tmp_path):
    def run(repeats, cache_dir=tmp_path, **settings):
        table = reproduce_paper(NESTED, repeats=repeats, cache_dir=cache_dir, n_jobs=1, **settings)
        return table, table.attrs["run"]["resumed_repeats"]

    first, _ = run(1)
    extended, resumed = run(2)
    assert resumed == 1
    assert first.attrs["run"]["earlier_wall_seconds"] == 0
    assert extended.attrs["run"]["earlier_wall_seconds"] > 0
    pd.testing.assert_frame_equal(extended, run(2, cache_dir=None)[0], check_exact=True)
    assert (extended.groupby("repeat")["auc_risk"].sum().diff().dropna() != 0).all()
    for settings in ({"C": 0.5}, {"random_state": 1}):
        changed, resumed = run(1, **settings)
        assert resumed == 0
        assert not changed["auc_risk"].equals(first["auc_risk"])


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["mamo"], "Choose from all, mammographic"),
        ([NESTED, NESTED], "2 times"),
        ([NESTED, "--repeats", "0"], "repeats"),
        ([NESTED, "--C", "-1"], "C must be"),
        ([NESTED, "--seed", "-1"], "random_state"),
        ([NESTED, "credit"], "crx.data is not in"),
    ],
)
def test_a_mistake_is_one_line_before_any_work(words, message, tmp_path, capsys):
    assert study(*words, "--data-dir", str(tmp_path), out=tmp_path / "out") == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
    assert not (tmp_path / "out").exists()


def test_the_paired_standard_error_matches_the_spread_of_many_studies():
    rng = np.random.default_rng(0)
    found = []
    for _ in range(400):
        bottom = pd.Series(rng.normal(0.1, 0.02, 50))
        found.append(ratio_of_means(1.1 * bottom + rng.normal(0, 0.005, 50), bottom))
    ratios, errors = np.transpose(found)
    assert ratios.mean() == pytest.approx(1.1, abs=0.002)
    assert errors.mean() == pytest.approx(ratios.std(), rel=0.1)


def test_the_report_names_what_differs_and_what_loses():
    rng = np.random.default_rng(0)
    elam = rng.normal(0.1, 0.01, 200)
    tables = [
        pd.DataFrame({"method": method, "repeat": range(200), "auc_risk": risk})
        for method, risk in {
            "ELAM": elam,
            "FULL": elam / (1 - 0.1162) + rng.normal(0, 0.003, 200),
            "SA": elam / 0.8,
            "GREEDY": elam / 1.05,
        }.items()
    ]
    results = pd.concat(tables).assign(
        experiment="mammographic", n=np.nan, c=np.nan, full_share=0.0, status="optimal", gap=0.0
    )
    comparison = compare_with_paper(summarize(results))
    assert comparison["verdict"].tolist() == ["agrees", "differs", "not in the paper"]
    assert (
        "1 of 2 comparisons. Different: SA (ours 20.00%, paper 7.99%)."
        in findings(results, comparison)[0]
    )
    assert findings(results, comparison)[0].endswith("than ELAM on average: GREEDY.")
    cells = reduction_table(comparison)["Mammographic Mass"].tolist()
    assert cells[1:] == ["20.00 ± 0.00 (7.99)*", "-5.00 ± 0.00"]
