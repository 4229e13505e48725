"""An instance with its scores on one of a blend's scales."""

from __future__ import annotations

from dataclasses import replace

from elam_cvx.blend.options import BlendOptions
from elam_cvx.blend.scale_choice import find_scale, scaled
from elam_cvx.studies.solver_study.instances import Instance
from elam_cvx.studies.solver_study.judge import held_out_rows
from elam_cvx.validation.rows import Rows


def on_scale(instance: Instance, scale: str) -> Instance:
    """Return the instance that a blend with this ``scale`` would solve, with its test rows."""
    rows = Rows.of_scores(
        instance.scores,
        instance.y,
        instance.sample_weight,
        names=instance.names,
        strata=instance.strata,
        pos_label=instance.pos_label,
    )
    _, transforms = find_scale(rows, BlendOptions.of(instance, scale=scale, random_state=0), rows)
    test = held_out_rows(instance, instance.problem())
    return replace(
        instance,
        scores=scaled(rows, transforms).X,
        names=rows.names,
        test_scores=None if test is None else scaled(test, transforms).X,
    )
