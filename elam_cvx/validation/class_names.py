"""Which part of a column's name is a class, as in ``cat``, ``xgb_cat``, ``cat_p`` or ``p0``."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

# How strongly the text before a label says that it is the class, and not a model's number.
_SAYS_CLASS, _STANDS_ALONE, _IS_JOINED, _SAYS_MODEL = 3, 2, 1, 0
_CLASS_WORD = re.compile(r"(.*[\W_])?(class|cls|label)[\W_]?", re.I)
_CLASS_LETTER = re.compile(r"(.*[\W_])?[cp]", re.I)
_MODEL_WORD = re.compile(r"(.*[\W_])?(m|model|clf|learner|fold|seed|run|v|version)[\W_]?", re.I)
_BOUNDARY = r"(?:[\W_]|(?<=[^\W\d])(?=\d))"  # a separator, or where letters turn into digits


class _Reading(NamedTuple):
    place: int  # the class's position
    model: str
    evidence: int


def label_text(label: Any) -> str:
    is_float = isinstance(label, float | np.floating)
    return str(label).removesuffix(".0") if is_float else str(label)


def says_class(name: str) -> bool:
    """Tell whether a column's name has a word such as ``class`` before a number."""
    return any(_CLASS_WORD.fullmatch(name[: found.start()]) for found in re.finditer(r"\d+", name))


def class_columns(names: Sequence[str], classes: Sequence[Any]) -> dict[str, dict[int, str]]:
    """Group the columns that are named after a class by the rest of their names.

    Each group has its columns by the class's position. A name such as ``class_0_model_1`` holds
    two labels, and the words before them decide. If they do not, and both readings give every
    model all its classes, the names are refused.
    """
    at_end = _Matcher(classes, ["()(){}()", rf"(.*?)({_BOUNDARY}){{}}\W?()"])
    at_start = _Matcher(classes, [r"()(){}[\W_](.*)"])
    inside = _Matcher(classes, [rf"(.*?)({_BOUNDARY}){{}}[\W_](.+)"])
    chosen, rivals = {}, {}
    for name, text in zip(names, _without_point_zero(names, classes), strict=True):
        last, first = at_end.read(text), at_start.read(text)
        other = first or inside.read(text)
        if last and other and other.evidence == last.evidence:
            rivals[name] = other
        if last and other:
            chosen[name] = other if other.evidence > last.evidence else last
        elif found := last or first or inside.read(text, only_announced=True):
            chosen[name] = found
    if rivals and _is_complete(rivals.values(), len(classes)):
        unclear = [name for name in rivals if rivals[name].place != chosen[name].place]
        if unclear and len({reading.model for reading in rivals.values()}) > 1:
            name = unclear[0]
            raise ValueError(
                f"In columns such as {name!r}, either {label_text(classes[rivals[name].place])!r} "
                f"or {label_text(classes[chosen[name].place])!r} could be the class. Name them "
                "like 'model_1_class_0'."
            )
    groups: dict[str, dict[int, str]] = {}
    for name, (place, model, _) in chosen.items():
        group = groups.setdefault(model, {})
        if place in group:
            raise ValueError(
                f"Both {group[place]!r} and {name!r} stand for the class"
                f" {label_text(classes[place])!r}."
            )
        group[place] = name
    return groups


def _without_point_zero(names: Sequence[str], classes: Sequence[Any]) -> Sequence[str]:
    """Turn ``a_1.0`` into ``a_1``, for classes that were floats when the columns were named.

    Names stay as they are if the point parts a model from its class, as in ``m1.0`` and ``m1.2``.
    """
    labels = [re.escape(label_text(label)) for label in classes]
    if all(any(re.search(rf"\d\.{label}$", name) for name in names) for label in labels):
        return names
    any_label = "|".join(labels)
    as_float = re.compile(rf"(.*(?<!\d)(?:{any_label}))\.0(?!\d)")
    # In lr_1.0_2 the float belongs to the model, unless all the classes occur as floats.
    all_floats = all(any(re.search(rf"{label}\.0", name) for name in names) for label in labels)
    ends_whole = re.compile(rf".*(?<![\d.])({any_label})\W?")
    return [
        as_float.sub(r"\1", name, count=1) if all_floats or not ends_whole.fullmatch(name) else name
        for name in names
    ]


class _Matcher:
    """A matcher that finds a class in a column's name.

    A form's groups are the text before, a separator, and the rest.
    """

    def __init__(self, classes: Sequence[Any], forms: Sequence[str]) -> None:
        longest_first = sorted(enumerate(map(label_text, classes)), key=lambda pair: -len(pair[1]))
        self._patterns = [
            (place, re.compile(form.format(re.escape(text)), flags))
            for form in forms
            for flags in (0, re.IGNORECASE)
            for place, text in longest_first
        ]

    def read(self, name: str, *, only_announced: bool = False) -> _Reading | None:
        for place, pattern in self._patterns:
            if match := pattern.fullmatch(name):
                before, separator, after = match.groups()
                lead = before + separator
                if only_announced and not (
                    _CLASS_WORD.fullmatch(lead) or _CLASS_LETTER.fullmatch(lead)
                ):
                    continue
                model = "_".join(filter(None, (before, after)))
                return _Reading(place, model, _evidence(lead))
        return None


def _evidence(lead: str) -> int:
    if _CLASS_WORD.fullmatch(lead):
        return _SAYS_CLASS
    if _MODEL_WORD.fullmatch(lead):
        return _SAYS_MODEL
    is_joined = lead[-1:].isalpha() and not _CLASS_LETTER.fullmatch(lead)
    return _IS_JOINED if is_joined else _STANDS_ALONE


def _is_complete(readings: Iterable[_Reading], n_classes: int) -> bool:
    places: dict[str, set[int]] = {}
    for reading in readings:
        places.setdefault(reading.model, set()).add(reading.place)
    return all(len(own) == n_classes for own in places.values())
