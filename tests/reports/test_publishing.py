"""The studies' figures, and LaTeX tables."""

import shutil
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from elam_cvx.reports import latex_table, plot_convergence, plot_profiles, plot_scaling
from elam_cvx.reports.loss_plots import plot_model_shares
from elam_cvx.reports.style import line_style


def table_of(gaps_by_seed):
    rows = [
        {"seed": seed, "passes": 10.0**k, "gap": gap, "final": k == len(gaps) - 1}
        for seed, gaps in enumerate(gaps_by_seed)
        for k, gap in enumerate(gaps)
    ]
    return pd.DataFrame(rows).assign(instance="i", solver="s", n_pairs=np.nan, tol=1e-8)


def test_a_method_is_one_median_line_in_a_band():
    table = table_of([[1, 0.1, 0.01], [2, 0.4, 0.001], [9, 0.2]])
    (ax,) = plot_convergence(table, x="passes").axes
    (line,) = ax.lines
    np.testing.assert_allclose(line.get_xydata(), [[1, 2], [10, 0.2], [100, 0.01]])
    band = ax.collections[0].get_paths()[0].vertices
    np.testing.assert_allclose(sorted(set(band[band[:, 0] == 100, 1])), [0.001, 0.2])


def test_the_median_ends_where_most_seeds_have_diverged():
    table = table_of([[1, 0.1, np.inf], [1, 0.2, np.inf], [1, np.inf, np.inf]])
    line = plot_convergence(table, x="passes").axes[0].lines[0]
    np.testing.assert_allclose(line.get_ydata(), [1, 0.2, np.nan])
    with pytest.raises(ValueError, match="x must be one of"):
        plot_convergence(table, x="epochs")


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("gap", [0.0, 1e-8, 1e-5, 0.01])
def test_gaps_that_are_all_equal_get_an_axis_around_them(gap):
    low, high = plot_convergence(table_of([[gap] * 3]), x="passes").axes[0].get_ylim()
    assert 1.5 * low < max(gap, 1e-11) < high / 1.5


def test_a_search_is_drawn_with_no_gain_between_its_finds():
    table = table_of([[1, 0.01], [1, 0.01]]).assign(max_models=2, passes=[1, 100, 1, 10])
    line = plot_convergence(table, x="passes").axes[0].lines[0]
    np.testing.assert_allclose(line.get_xydata(), [[1, 1], [10, 0.505], [100, 0.01]])
    assert line.get_drawstyle() == "steps-post"


def test_any_number_of_methods_differ_without_colour():
    assert len({(line_style(k)["linestyle"], line_style(k)["marker"]) for k in range(200)}) == 200


def test_a_latex_table_keeps_text_as_text():
    frame = pd.DataFrame(
        {"a_b": [r"\input{x} 5% & $<", "[1]"], "gap": [3.21e-9, np.inf], "n": [12345, 2]}
    )
    assert latex_table(frame.assign(t=[-0.25, np.nan])).splitlines() == [
        r"\begin{tabular}{lrrr}",
        r"\toprule",
        r"a\_b & Gap & n & t \\",
        r"\midrule",
        r"\textbackslash{}input\{x\} 5\% \& \$\textless{} & {\boldmath$3.2 \times 10^{-9}$} & $12{,}345$ & $-0.250$ \\",  # noqa: E501
        r"{[}1] & $\infty$ & $2$ & -- \\",
        r"\bottomrule",
        r"\end{tabular}",
    ]


RUNS = pd.DataFrame(
    [
        ("a", "gave up", "limit", 1e-2, 0.001),
        ("a", "quick", "optimal", 1e-9, 0.5),
        ("a", "slow", "optimal", 1e-12, 12.0),
        ("b", "quick", "limit", 1e-3, 60.0),
        ("b", "slow", "limit", 0.2, 61.0),
    ],
    columns=["instance", "method", "status", "gap", "seconds"],
)


def test_a_latex_table_has_headings_one_format_a_column_and_the_best_of_each_block_in_bold():
    assert latex_table(RUNS).splitlines()[2:-2] == [
        r"Instance & Method & Status & Gap & Time (s) \\",
        r"\midrule",
        r"a & gave up & limit & $1.0 \times 10^{-2}$ & $0.0010$ \\",
        r" & quick & optimal & {\boldmath$1.0 \times 10^{-9}$} & {\boldmath$0.5000$} \\",
        r" & slow & optimal & {\boldmath$1.0 \times 10^{-12}$} & $12.0000$ \\",
        r"\midrule",
        r"b & quick & limit & {\boldmath$1.0 \times 10^{-3}$} & $60.0000$ \\",
        r" & slow & limit & $2.0 \times 10^{-1}$ & $61.0000$ \\",
    ]
    assert "boldmath" not in latex_table(RUNS, best={})
    own = pd.DataFrame({"hits": [1, 3, 3], "auc_low": [0.5] * 3, "auc_high": [0.75, 0.5, np.nan]})
    assert latex_table(own, headings={"hits": "Hits"}, best={"hits": "max"}).splitlines()[2:7] == [
        r"Hits & 95\% interval \\",
        r"\midrule",
        r"$1$ & ($0.5000$, $0.7500$) \\",
        r"{\boldmath$3$} & -- \\",
        r"{\boldmath$3$} & -- \\",
    ]
    assert latex_table(RUNS[:0]).count(r"\\") == 1
    with pytest.raises(ValueError, match="best names 'time'"):
        latex_table(RUNS, best={"time": "min"})


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_a_latex_table_compiles():
    body = latex_table(
        RUNS.assign(C_binds=0.5, note=r"[\input{x} 5% & $<", wide=[1e-9] + [1e9] * 4)
    )
    start = r"\documentclass{article}\usepackage{booktabs}\begin{document}"
    Path("t.tex").write_text(start + body + r"\end{document}")
    done = subprocess.run(["pdflatex", "-interaction=nonstopmode", "t.tex"], capture_output=True)
    assert done.returncode == 0, done.stdout


def test_a_profile_by_passes_leaves_out_the_solvers_that_count_none():
    runs = {"solver": ["few", "many", "conic"], "passes": [5, 20, np.nan], "seconds": [9, 3, 1]}
    table = pd.DataFrame(runs).assign(instance="i", seed=0, n_pairs=np.nan, gap=0.0, tol=1e-8)
    figure = plot_profiles(table, x="passes")
    assert [text.get_text() for text in figure.legends[0].texts] == ["few", "many"]
    assert [line.get_xdata()[1] for line in figure.axes[-1].lines[::2]] == [1, 4]
    with pytest.raises(ValueError, match="reports its passes"):
        plot_profiles(table[2:], x="passes")


def test_scaling_lines_stay_within_a_family_and_a_problem():
    def joined(rows, **traits):
        table = pd.DataFrame({"n_rows": rows, "instance": range(len(rows)), "seconds": 1.0})
        same = {"solver": "s", "n_pairs": np.nan, "final": True, "status": "optimal", "C": 1.0}
        same |= {"solved": True, "reason": "", "n_models": 3, "loss": "logistic", "gap": 0.0}
        same |= dict.fromkeys(["setup_seconds", "modelling_seconds", "solver_seconds"], 0.0)
        same |= {"extra_mb": 1.0, "positive_rate": 0.5, "collinearity": np.nan}
        axes = plot_scaling(table.assign(**same | traits)).axes[::2]
        lines = [line for ax in axes for line in ax.lines if line.get_linestyle() != "None"]
        return [list(line.get_xdata()) for line in lines]

    rows = [10, 20, 30, 40]
    assert joined(rows, family=None, problem_digest="x") == []
    assert joined(rows, family=["a", "b", "a", None], problem_digest="x") == [[10, 30]]
    assert joined(rows, family="a", problem_digest=list("xxyy")) == [[10, 20], [30, 40]]
    assert joined([10, 10, 20], family="generated", problem_digest="x") == [[10, 20]]
    # A table that was stored without families
    assert joined(rows, collinearity=[0.5, np.nan, 0.5, np.nan]) == [[10, 30]]


def test_the_weights_figure_keeps_signs_and_the_largest_weights():
    weights = {f"m{j}": 2.0 for j in range(20)} | {"reversed": -60.0}
    setting = dict.fromkeys(["C", "folds", "scale", "n_pairs", "positive_rate", "split"], 1)
    table = pd.DataFrame([{"dataset": "d", "loss": "logistic", "weights": weights, **setting}])
    (ax,) = plot_model_shares(table).axes
    assert ax.get_yticklabels()[0].get_text() == "reversed"
    assert [text.get_text() for text in ax.texts[:2]] == ["\N{MINUS SIGN}60%", "2%"]
