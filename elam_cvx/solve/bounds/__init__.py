"""The lower bound, and every remedy for ends of the box that are far or open. It knows no solver.

A plane under the risk, plus a minorant of the penalty, is least at a corner of the box, and that
least value is a bound (`record`). The last digits of the plane's slope are multiplied by the
distance to that corner, so a far end spoils the bound and an open end destroys it. The remedies,
in the order in which they apply:

1. Before a solve, `ranges` derives a finite range for each variable from the constraints and the
   penalty. Those of CVXPY's auxiliary variables are narrowed as the objective falls (`best`).
2. A ridge's curvature enters the bound. Under a lasso, dual scaling shrinks the plane's slope until
   it is no steeper than the lasso (`record`).
3. If only one end of a variable is far, the solver's objective is tilted, so that the last tangent
   rises toward that end for certain (`best`).
4. If both ends are far, the logistic or exponential risk's own `growth` bounds it on all of space.
5. After a solve, `enclosure` proves that the optimum lies in a box near the weights.

`relaxation` applies the first two, and the last, to a cone program in which variables stand for
several risks.
"""
