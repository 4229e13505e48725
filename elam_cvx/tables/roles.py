"""What the user says about a file's columns."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Roles:
    """The columns that the user named, by the flag that names each."""

    target: str | None  # a LIBSVM file needs none
    pos_label: str | None = None
    id: str | None = None
    sample_weight: str | None = None
    fold: str | None = None
    group: str | None = None
    time: str | None = None
    strata: str | None = None
    segment: str | None = None
    ignore: Sequence[str] = ()
    use: Sequence[str] = ()  # if any, the only models or features
    drop_unlabelled: bool = False
    targets: Sequence[str] = ()  # several binary labels, in place of ``target``
    classes_by: str | None = None  # what may show several classes: "columns", "counts" or "model"
    model_classes: Sequence[object] = ()  # of a saved model of several, which the rows must have
    fills: bool = False  # whether a model may lack scores
    reverse: Sequence[str] = ()  # models in which a high score stands for the negative class
    graded: bool = False  # whether ``target`` holds grades
    event: str | None = None  # with it, ``target`` holds survival times

    @property
    def is_ordered(self) -> bool:
        return self.graded or self.event is not None

    @property
    def is_raw(self) -> bool:
        """Tell whether the other columns may be features, and not scores."""
        return self.classes_by == "counts"

    def named(self) -> dict[str, str]:
        """Return the column of each role that one column has."""
        roles = ("target", "id", "sample_weight", "fold", "group", "time", "strata", "segment")
        return {
            role: name for role in (*roles, "event") if (name := getattr(self, role)) is not None
        }

    def label_column(self, path: str) -> str:
        if self.target is None:
            raise ValueError(f"--target is required: name the column of labels in {path}.")
        return self.target

    def by_flag(self) -> dict[str, str]:
        """Return the column of each role, keyed by the flag that messages name."""
        flags = {"sample_weight": "--sample-weight", "event": "--survival"}
        return {flags.get(role, f"--{role}"): name for role, name in self.named().items()}
