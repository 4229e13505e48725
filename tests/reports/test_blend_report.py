import hashlib
import re
import warnings

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import RepeatedStratifiedKFold
from sklearn.naive_bayes import GaussianNB

from elam_cvx import ELAMBlender, ELAMClassifier
from elam_cvx.reports import plot_comparison, write_report
from elam_cvx.studies import evaluate
from tests.support.commands import run
from tests.support.pages import Page
from tests.support.samples import graded_frame

pytestmark = pytest.mark.filterwarnings("ignore::elam_cvx.errors.BlendWarning")
NAMES = ["<script>x</script>", r"$\nosuch{$", "_private"]
X, y = graded_frame(0, 150, 3)
X.columns = NAMES


def test_the_page_has_the_weights_the_certificate_and_the_comparison(tmp_path):
    labels = np.array(["<i>no", "<i>yes"])[y]
    model = ELAMBlender().fit(X, labels)
    table, _ = evaluation = evaluate(model, X, labels, cv=3, return_predictions=True)
    page = Page(write_report(tmp_path / "r.html", model, X, labels, evaluation=evaluation))
    assert not page.tags & {"script", "i"}
    assert all(link.startswith(("#", "data:")) for link in page.links)
    for name, weight, share in zip(NAMES, model.weights_, model.normalized_weights_, strict=True):
        assert [name, f"{weight:.4g}", f"{share:.1%}"] in page.rows
    shown, certificate = dict(cells for cells in page.rows if len(cells) == 2), model.certificate_
    assert certificate.gap <= float(shown["Gap over all pairs"]) <= 1.01 * certificate.gap
    assert 0 <= certificate.lower_bound - float(shown["Lower bound"]) < 1e-9
    assert f"{model.training_auc_:.4f} on the rows that chose the weights" in page.text
    for row in table.itertuples():
        assert [row.method, row.kind, f"{row.auc:.4f}"] in [cells[:3] for cells in page.rows]
    assert table.attrs["summary"] in page.text
    _, precision, roc, reliability, cost, weights, _ = page.figures
    assert all(name in weights for name in NAMES)
    assert f"{y.mean():.1%} are positive" in precision
    assert f"blend: AUC {table['auc'][0]:.4f}" in roc
    assert "Reliability" in reliability
    assert "Error at cost 0.5" in cost


def test_every_curve_of_the_training_rows_says_so(tmp_path):
    blend = ELAMBlender(cost=0.2).fit(X, y).blend_
    page = Page(write_report(tmp_path / "r.html", blend, X, y, frozen=True))
    assert len(page.figures) == 6
    assert all("the rows that chose the weights" in figure for figure in page.figures[:-1])
    assert f"In use: t = {blend.threshold:.4g}" in page.figures[-2]


def test_an_unfinished_solve_is_not_passed_off_as_optimal(tmp_path):
    with pytest.warns(ConvergenceWarning):
        model = ELAMBlender(max_iter=1, n_pairs=500).fit(X, y)
    page = Page(write_report(tmp_path / "r.html", model, X[:100], y[:100], frozen=True))
    assert ["Status", "limit on a sample of the pairs"] in page.rows
    assert "not proven optimal" in page.text


def test_a_blend_of_nothing_has_a_page(tmp_path):
    model = ELAMBlender().fit(1 - X, y)
    page = Page(write_report(tmp_path / "r.html", model, 1 - X, y, cv=2))
    assert "Every weight is 0" in page.text
    assert "The blend loses to logistic stacker" in page.text


def test_a_weighted_stack_on_repeated_folds_has_a_page(tmp_path):
    weight = np.arange(150) % 4
    model = ELAMClassifier([("nb", GaussianNB())], cv=2).fit(X, y, weight)
    cv = RepeatedStratifiedKFold(n_splits=2, n_repeats=2, random_state=0)
    page = Page(write_report(tmp_path / "r.html", model, X, y, sample_weight=weight, cv=cv))
    assert "4 held-out folds (nested)" in page.text


def test_the_comparison_plot_draws_each_paired_interval():
    table = evaluate(ELAMBlender(), X, y, cv=2)
    lines = plot_comparison(table).axes[0].collections
    drawn = sorted((s[0, 1], *s[:, 0]) for part in lines for s in part.get_segments())
    np.testing.assert_allclose(
        np.array(drawn)[:, 1:], table[["difference_low", "difference_high"]][1:]
    )


def test_a_far_weaker_model_goes_off_the_scale_with_its_figure():
    table = evaluate(ELAMBlender(), X.assign(backwards=1 - X.mean(axis=1)), y, cv=2)
    ax, difference = plot_comparison(table).axes[0], table["difference"].max()
    assert ax.get_xlim()[1] < difference
    assert f"{difference:+.3f} →" in [text.get_text() for text in ax.texts]


def test_bad_input_writes_nothing(tmp_path):
    path, model = tmp_path / "r.html", ELAMBlender().fit(X, y)
    with pytest.raises(ValueError, match="not fitted"):
        write_report(path, ELAMBlender(), X, y)
    with pytest.raises(ValueError, match="return_predictions"):
        write_report(path, model, X, y, evaluation=evaluate(model, X, y, cv=2))
    assert not path.exists()


def test_it_opens_with_advice_and_ends_with_what_repeats_it(tmp_path):
    warnings.simplefilter("always")
    rng = np.random.default_rng(0)
    rare = rng.random(3000) < 0.02
    scores = pd.DataFrame(
        expit(1.0 * rare[:, None] - 5 + rng.normal(size=(3000, 2))), columns=["a", "b"]
    )
    scores.assign(y=rare, site=np.arange(3000) % 2, note="x").to_csv("t.csv", index=False)
    assert (
        run(
            "blend t.csv --target y --segment site --cv 2 --bootstrap 10 --seed 7 --report r.html"
        ).status
        == 0
    )
    page = Page(tmp_path / "r.html")
    titles = re.findall(r"<h2[^>]*>(.*?)</h2>", (tmp_path / "r.html").read_text(encoding="utf-8"))
    assert titles[:3] == ["Recommendation", "Warnings", "Comparison"]
    assert titles[-2:] == ["Certificate", "To repeat it"]
    assert {"Segments", "Gains", "Models", "Fewer models", "Confusion matrix"} <= set(titles)
    for text in (
        "Use the blend",
        "choose an operating point",
        "left out the column 'note'",
    ):
        assert text in page.text
    assert [
        "SHA-256 of t.csv",
        hashlib.sha256((tmp_path / "t.csv").read_bytes()).hexdigest(),
    ] in page.rows
    assert ["Seed of the fit", "7"] in page.rows
    assert ["100.0%", "100.0%", f"{rare.mean():.1%}", "1.00"] in page.rows


@pytest.mark.parametrize(
    ("options", "how", "advice"),
    [
        ({"bounds": (0, dict.fromkeys(NAMES[:2], 0))}, {"cv": 2}, "Do not use this blend"),
        ({}, {"frozen": True}, "Judge this blend on other rows"),
        ({"max_models": 1}, {"cv": 2}, "not clearly better than|Do not use"),
    ],
)
def test_the_advice_follows_the_evaluation(options, how, advice, tmp_path):
    model = ELAMBlender(**options).fit(X, y)
    assert re.search(advice, Page(write_report("r.html", model, X, y, n_bootstrap=0, **how)).text)


def test_a_notebook_shows_tables():
    model = ELAMBlender()
    assert '<table class="tex2jax' not in model._repr_html_()
    model.fit(X, y)
    for html in (
        model._repr_html_(),
        model._repr_mimebundle_()["text/html"],
        model.solution_._repr_html_(),
    ):
        assert "<td>&lt;script&gt;x&lt;/script&gt;</td>" in html
        assert f"{model.certificate_.objective:.10g}" in html
