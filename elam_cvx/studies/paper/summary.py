"""From the table of repeats to means with standard errors, and the comparison with the paper."""

import numpy as np
import pandas as pd
from scipy.special import ndtr, stdtrit

from elam_cvx.studies.paper import published

SIGMAS = 3  # some 260 figures are compared, so two would flag a dozen by chance
LEAST_REPEATS = 20  # with fewer, nearly anything would agree

_CASE = ["experiment", "n", "c"]


def summarize(results: pd.DataFrame) -> pd.DataFrame:
    """Return the means over the repeats, with standard errors, for each case and method.

    ``ratio`` is the method's mean risk over ELAM's, and ``reduction`` is by how many percent
    ELAM's is the lower. Their errors are paired by repeat, through the delta method.
    """
    rows = []
    for case, table in results.groupby(_CASE, dropna=False, sort=False):
        risks = table.pivot(index="repeat", columns="method", values="auc_risk")
        for method, own in table.groupby("method", sort=False):
            ratio, ratio_se = ratio_of_means(risks[method], risks["ELAM"])
            inverse, inverse_se = ratio_of_means(risks["ELAM"], risks[method])
            rows.append(
                {
                    **dict(zip(_CASE, case, strict=True)),
                    "method": method,
                    "repeats": len(own),
                    "auc_risk": own["auc_risk"].mean(),
                    "auc_risk_se": own["auc_risk"].sem(),
                    "ratio": ratio,
                    "ratio_se": ratio_se,
                    "reduction": 100 * (1 - inverse),
                    "reduction_se": 100 * inverse_se,
                    "full_share": own["full_share"].mean(),
                    "full_share_se": own["full_share"].sem(),
                }
            )
    return pd.DataFrame(rows).astype({"n": "Int64", "c": float})


def ratio_of_means(top: pd.Series, bottom: pd.Series) -> tuple[float, float]:
    """Return the ratio of two paired samples' means, and its standard error."""
    if not bottom.any():  # a few repeats on 30 test rows can all rank perfectly
        return np.nan, np.nan
    ratio = top.mean() / bottom.mean()
    return float(ratio), float((top - ratio * bottom).sem() / bottom.mean())


def compare_with_paper(summary: pd.DataFrame) -> pd.DataFrame:
    """Return our figure beside the paper's, for each baseline on the data and in simulation 2.

    The verdict is ``"differs"`` beyond three standard errors of the difference. The paper gives
    none, so its repeats are taken to vary as ours do. All forms of ME meet the paper's one.
    """
    rows = []
    for row in summary.to_dict("records"):
        measure, paper, rounding = _published(row)
        if measure is None:
            continue
        ours, error, repeats = row[measure], row[f"{measure}_se"], row["repeats"]
        verdict = "not in the paper" if np.isnan(paper) else "too few repeats"
        if repeats >= LEAST_REPEATS and np.isfinite(paper + error):
            allowed = stdtrit(repeats - 1, ndtr(SIGMAS)) * error
            allowed *= np.sqrt(1 + repeats / published.REPEATS)
            verdict = "differs" if abs(ours - paper) > allowed + rounding else "agrees"
        keys = {key: row[key] for key in [*_CASE, "method"]}
        rows.append([*keys.values(), measure, ours, error, paper, verdict])
    columns = [*_CASE, "method", "measure", "ours", "se", "paper", "verdict"]
    return pd.DataFrame(rows, columns=columns).astype({"n": "Int64", "c": float})


def _published(row: dict) -> tuple[str | None, float, float]:
    """Return the paper's measure for a summary's row, its figure, and that figure's rounding."""
    name, method = row["experiment"], row["method"].partition("-")[0]
    figures: tuple[float, ...]
    if name in published.REDUCTIONS and method != "ELAM":
        measure, figures, rounding = "reduction", published.REDUCTIONS[name], 0.005
    elif name in published.RATIOS and method != "ELAM":
        measure, figures, rounding = "ratio", published.RATIOS[name][row["c"]], 0.00005
    elif name == "simulation-1" and method == "ELAM" and (row["n"], row["c"]) in published.SHARES:
        return "full_share", published.SHARES[row["n"], row["c"]], 0.005
    else:
        return None, np.nan, np.nan
    by_method = dict(zip(published.BASELINES, figures, strict=True))
    return measure, by_method.get(method, np.nan), rounding
