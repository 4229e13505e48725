"""The matrix of an affine CVXPY expression, and other readings of an expression's tree."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import cvxpy as cp
import numpy as np
from scipy import sparse

from elam_cvx.expressions import rewrite


def substituted(node: Any, stand_ins: Mapping[int, cp.Expression]) -> Any:
    """Return the expression or constraint with the variables of these ids replaced."""
    return rewrite(node, lambda n: stand_ins.get(n.id, n) if isinstance(n, cp.Variable) else n)


def affine_map(
    expression: cp.Expression, variables: Sequence[cp.Variable]
) -> tuple[sparse.csr_array, np.ndarray]:
    """Return M and c, where the expression is ``M z + c`` for the real ``variables`` stacked in z.

    Matrices are flattened by columns, as CVXPY does.
    """
    zeros = {v.id: cp.Variable(v.shape, value=np.zeros(v.shape)) for v in variables}
    at_zero = substituted(expression, zeros)
    slopes, size = at_zero.grad, expression.size
    blocks = [slopes.get(zero, (zero.size, size)) for zero in zeros.values()]
    blocks = [[[b]] if isinstance(b, float | int) else b for b in blocks]  # a scalar's is a number
    matrix = sparse.csr_array(sparse.vstack([sparse.csr_array(b) for b in blocks]).T)
    matrix.eliminate_zeros()
    constant = at_zero.value.toarray() if sparse.issparse(at_zero.value) else at_zero.value
    return matrix, np.ravel(constant, order="F").astype(float)


def summands(node: cp.Expression, factor: float = 1.0) -> Iterator[tuple[float, cp.Expression]]:
    """Yield a scalar expression as a sum of constant factors times other expressions."""
    kind, args = type(node).__name__, node.args
    if node.is_constant() or any(arg.size != 1 for arg in args):
        yield factor, node
    elif kind in ("AddExpression", "NegExpression"):
        for arg in args:
            yield from summands(arg, -factor if kind == "NegExpression" else factor)
    elif kind == "multiply":
        constant, other = args if args[0].is_constant() else args[::-1]
        yield from summands(other, factor * np.asarray(constant.value).item())
    elif kind == "DivExpression":
        yield from summands(args[0], factor / np.asarray(args[1].value).item())
    else:
        yield factor, node


def nodes(node: Any) -> Iterator[Any]:
    """Yield every node of a tree, those inside a perspective or an inner problem too."""
    yield node
    inner = [node.f] if type(node).__name__ == "PerspectiveAtom" else []
    for arg in [*getattr(node, "args", ()), *inner]:
        for part in arg if isinstance(arg, list) else [arg]:
            yield from nodes(part)


def is_opaque(node: Any) -> bool:
    """Tell whether the node holds a function that `rewrite` cannot enter."""
    return type(node).__name__ in ("PerspectiveAtom", "PartialProblem")
