"""An instance with its scores as a blend's weights see them: on a scale, and with no gaps."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from elam_cvx.blend.fill import filled
from elam_cvx.blend.kinds import kind_of
from elam_cvx.blend.options import BlendOptions
from elam_cvx.blend.scale_choice import find_scale, scaled, transformed
from elam_cvx.studies.solver_study.instances import Instance, rows_of
from elam_cvx.studies.solver_study.judge import held_out_rows
from elam_cvx.validation.rows import Rows


def on_scale(instance: Instance, scale: str, **more: Any) -> Instance:
    """Return the instance that a blend would solve, with its test rows.

    ``scale`` and ``more``, such as ``missing``, are options of that blend.
    """
    options = BlendOptions.of(instance, scale=scale, **more)
    options.check()
    rows, test = rows_of(instance, options.fills), held_out_rows(instance, options.fills)
    kind_of(rows).check(options)
    _, transforms = find_scale(rows, options, rows.flat())
    rows, fill = filled(transformed(rows, transforms))

    def scores(some: Rows) -> Any:
        if some.X.ndim == 2:
            return some.X
        # By name, so that as many models as classes leave no doubt about the axes.
        return dict(zip(rows.names, np.moveaxis(some.X, -1, 0), strict=True))

    return replace(
        instance,
        scores=scores(rows),
        names=rows.names,
        test_scores=None if test is None else scores(scaled(test, transforms, fill)),
    )
