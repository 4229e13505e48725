"""A folder with a proof, its data and its checker."""

from __future__ import annotations

import json
import math
import warnings
from importlib.resources import files
from pathlib import Path
from typing import Any

import numpy as np

from elam_cvx import __version__
from elam_cvx.errors import BlendWarning
from elam_cvx.files.atomic import StrPath, atomic_path, check_outputs
from elam_cvx.files.content import sha256
from elam_cvx.plain import to_plain
from elam_cvx.problem.core import Problem
from elam_cvx.proofs import verify
from elam_cvx.proofs.statement import Claim, arrays_of, describe_loss, refusal
from elam_cvx.proofs.witness import find_witness
from elam_cvx.threads import serial_blas

_FILES = ("data.npz", "verify.py", "proof.json")


def write_proof(problem: Problem, folder: StrPath, weights: Any = None) -> Path:
    """Write a proof of the weights' gap, which NumPy alone can check.

    The folder gets ``proof.json``, ``data.npz`` and the checker, ``verify.py``.

    Parameters
    ----------
    problem : PairwiseProblem
        The problem that the proof is about.
    folder : str or path
        The folder to write to. Only the files of an earlier proof may be replaced.
    weights : array of shape (n_models,), or mapping by name, optional
        Any feasible weights, whose gap is then proven. The default is the optimum. Weights that
        meet a constraint only to the tolerance of ``certify`` are first moved onto it.

    Returns
    -------
    Path
        The folder.

    Raises
    ------
    ValueError
        If the checker does not cover the problem. The message says why, and nothing is written.

    Examples
    --------
    >>> from elam_cvx import PairwiseProblem
    >>> from elam_cvx.io import write_proof
    >>> problem = PairwiseProblem([[0.9], [0.3], [0.6], [0.2]], [1, 1, 0, 0])
    >>> sorted(path.name for path in write_proof(problem, "proof").iterdir())
    ['data.npz', 'proof.json', 'verify.py']
    """
    if not isinstance(problem, Problem):
        raise ValueError(f"problem must be a PairwiseProblem, not {type(problem).__name__}.")
    data_path, checker_path, proof_path = check_folder(folder)
    job = problem.job()
    statement = Claim.of(problem.options, problem.names, job.region)
    loss = describe_loss(problem.loss)
    arrays = arrays_of(problem.pairs)
    has_floor = all(low <= 0 <= high for _, low, high, _ in loss.get("terms", ()))
    with serial_blas():
        optimum = problem.reference(job)
        certificate = problem.certify(optimum.point.w if weights is None else weights)
        if not certificate.feasible:
            raise refusal(f"the weights are not feasible. {certificate.reason.rstrip('.')}")
        if not _is_strictly_feasible(certificate.weights, statement, arrays):
            certificate = problem.certify(job.region.project(certificate.weights))
        if not _is_strictly_feasible(certificate.weights, statement, arrays):
            raise refusal("the weights do not meet the constraints as closely as the checker asks")
        floor = loss.get("constant", 0.0) if has_floor else None
        witness = find_witness(job, statement, optimum, floor)
    objective = certificate.objective + job.risk.at(certificate.weights).value_error
    objective += 1e-12 * (1 + abs(objective))  # room for the checker's own rounding
    _check_strength(optimum.objective - witness.lower_bound, optimum.gap, statement)

    with atomic_path(data_path) as temporary:
        np.savez_compressed(temporary, **arrays)  # type: ignore[arg-type]
    with atomic_path(checker_path) as temporary:
        temporary.write_bytes(files("elam_cvx.proofs").joinpath("verify.py").read_bytes())
    risk = {"loss": loss, "max_fpr": problem.max_fpr, "aggregate": problem.aggregate}
    document = {
        "format": "elam-cvx proof",
        "version": 2,
        "written_by": __version__,
        "objective": objective,
        "lower_bound": witness.lower_bound,
        "models": problem.names,
        "weights": certificate.weights,
        "data_sha256": sha256([data_path]),
        "problem": risk | statement.to_dict(),
        "cuts": witness.cuts,
        "multipliers": witness.multipliers,
        "residuals": witness.residuals,
    }
    if witness.basis is not None:
        document["basis"] = witness.basis
    with atomic_path(proof_path) as temporary:
        temporary.write_text(json.dumps(to_plain(document), indent=1) + "\n", encoding="utf-8")
    return Path(folder)


def _is_strictly_feasible(w: np.ndarray, statement: Claim, arrays: dict[str, np.ndarray]) -> bool:
    """Apply the checker's own test, which is stricter than that of ``certify``."""
    size = verify.Scores(arrays, len(w)).size
    return verify.violation(statement.to_dict() | {"weights": w}, size) <= verify.FEASIBLE


def check_folder(folder: StrPath) -> list[Path]:
    """Return a proof's three paths, and refuse to replace anything but an earlier proof."""
    paths = [Path(folder, name) for name in _FILES]
    check_outputs(paths, ())
    taken = [path for path in paths if path.exists()]
    if taken and not (paths[-1] in taken and b'"elam-cvx proof"' in paths[-1].read_bytes()):
        raise ValueError(
            f"{taken[0]} is not part of a proof, and would be lost. Name another folder."
        )
    return paths


def _check_strength(gap: float, certified: float, statement: Claim) -> None:
    """Check the proof's gap against the solver's own, which are both gaps of the optimum."""
    confined = statement.box.is_finite or statement.ridge or statement.lasso
    if not math.isfinite(gap) or (gap > 1e-5 and not confined):
        raise refusal(
            "the checker cannot confine these weights. Add finite bounds, a Ridge or a Lasso"
        )
    if gap > max(1e-7, 3 * certified):
        message = f"The proof's bound is {gap:.1e} below the optimum, and ours {certified:.1e}."
        warnings.warn(message, BlendWarning, stacklevel=3)
