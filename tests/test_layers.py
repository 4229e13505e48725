"""Imports point one way, and the heavy ones wait until they are needed."""

import ast
import subprocess
import sys
from graphlib import TopologicalSorter
from pathlib import Path

PACKAGE = Path(__file__).parent.parent / "elam_cvx"
LAYERS = [
    ["__main__", "__init__"],
    ["cli"],
    ["reports"],
    ["studies"],
    ["io"],
    ["stacking", "tables", "integrations"],
    ["blend"],
    ["atoms", "proofs"],
    ["decisions", "problem"],
    ["solve"],
    ["feasible", "objective"],
    ["data", "losses", "constraints"],
    ["metrics"],
    ["ranking", "files"],
    ["validation", "labels", "solution", "errors", "expressions", "summation"],
    ["defaults", "lazy", "panics", "parallel", "plain", "text", "threads", "__version__"],
]
DEPTH = {name: depth for depth, names in enumerate(LAYERS) for name in names}


def imported(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.ImportFrom):
            assert not node.level, f"{path} has a relative import"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)
        elif isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)


def test_imports_point_down():
    for path in PACKAGE.rglob("*.py"):
        own = path.relative_to(PACKAGE).parts[0].removesuffix(".py")
        for name in imported(path):
            if name.startswith("elam_cvx."):
                assert DEPTH[name.split(".")[1]] >= DEPTH[own], f"{path} imports {name}"


def test_no_modules_import_each_other():
    """Imports within functions and for type checkers count too."""
    paths = {
        ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts): path
        for path in PACKAGE.rglob("*.py")
        if path.name != "__init__.py"
    }
    graph = {
        module: {home for name in imported(path) for home in (name, name.rpartition(".")[0])}
        & set(paths)
        for module, path in paths.items()
    }
    assert "elam_cvx.solve.ledger" in graph["elam_cvx.solve.methods.newton"]
    TopologicalSorter(graph).prepare()


def test_a_plain_solve_imports_neither_cvxpy_nor_scikit_learn():
    code = (
        "import sys, elam_cvx; assert 'numpy' not in sys.modules;"
        "elam_cvx.PairwiseProblem([[.1], [.6], [.4], [.9]], [0, 0, 1, 1]).solve();"
        "print(sorted({'cvxpy', 'sklearn', 'pandas'} & set(sys.modules)))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"


def test_blend_does_not_import_scikit_learn(tmp_path):
    (tmp_path / "oof.csv").write_text("y,a\n0,0.1\n0,0.6\n1,0.4\n1,0.9\n")
    code = (
        "import sys; from elam_cvx.cli import main;"
        "status = main('blend oof.csv --target y --save b.json'.split());"
        "sys.exit(status or 'sklearn' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True, capture_output=True)


def test_the_sums_know_no_score_matrix():
    used = {name for path in (PACKAGE / "objective/sums").glob("*.py") for name in imported(path)}
    of_rows = {name for name in used if name.startswith("elam_cvx.data.")}
    assert of_rows == {"elam_cvx.data.comparisons.Comparisons"}
    assert not [name for name in used if name.startswith("elam_cvx.objective.linear")]
