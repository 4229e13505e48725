"""What is said of a fit is what was fitted."""

import pytest

from elam_cvx import ELAMBlender, PairwiseProblem
from elam_cvx.io import load_model, save_model
from elam_cvx.reports import plot_weights, write_report
from elam_cvx.studies import evaluate
from tests.support.samples import graded_frame

FRAME, Y = graded_frame(0, 150, 3)


def test_options_set_after_a_fit_do_not_describe_it():
    model = ELAMBlender().fit(FRAME, Y)
    table, summary = evaluate(model, FRAME, Y, cv=2), model.summary()
    model.set_params(C=0.5, loss="hinge", tol=1e-30, max_models=1, n_pairs=5, scale="auto")
    assert model.summary() == summary
    save_model(model.set_params(cost=0.2), "blend.json")
    saved = load_model("blend.json")
    assert [saved.settings[key] for key in ("C", "loss", "cost")] == [10, "logistic", 0.2]
    assert saved.certificate["status"] == "optimal"
    assert saved.threshold_ == model.threshold_ != 0.5
    page = write_report("page.html", model, FRAME, Y, cv=2, n_bootstrap=2).read_text()
    assert "Logistic(), C = 10" in page
    assert f"{table['auc'][0]:.4f}" in page
    assert model.loss == "hinge"
    assert "inge" not in page.partition("<img")[0]


def test_a_loaded_model_plots_like_the_fitted_one():
    model = ELAMBlender().fit(FRAME, Y)
    save_model(model, "blend.json")
    bars = plot_weights(load_model("blend.json")).axes[0].patches
    assert [bar.get_width() for bar in bars] == sorted(model.normalized_weights_, reverse=True)


@pytest.mark.parametrize("name", ["C", "loss", "names", "max_models", "n_pairs", "classes"])
def test_a_problem_is_read_only(name):
    with pytest.raises(AttributeError):
        setattr(PairwiseProblem(FRAME, Y), name, 0.01)
