"""Parameters within an option, such as ``loss__margin`` and ``penalty__strength``."""

from __future__ import annotations

from dataclasses import fields, is_dataclass, replace
from typing import Any

from elam_cvx.constraints import Term
from elam_cvx.losses import resolve_loss

NESTED = ("loss", "constraints", "penalty")


def parameters_of(option: str, value: Any) -> dict[str, Any]:
    """Return the parameters within an option, under their full names.

    In a list, ``penalty__0__strength`` is the first term's.
    """
    if option == "loss":
        return {f"loss__{key}": v for key, v in resolve_loss(value).get_params().items()}
    terms = _terms(value)
    return {
        f"{option}__{key}": getattr(terms[k], name) for key, (k, name) in _places(value).items()
    }


def with_parameter(option: str, value: Any, key: str, new: Any) -> Any:
    """Return a copy of an option's value with one parameter changed.

    The value itself may be shared by every candidate of a search.
    """
    if option == "loss":
        return resolve_loss(value).set_params(**{key: new})
    if key not in (places := _places(value)):
        known = [f"{option}__{name}" for name in places]
        raise ValueError(
            f"{option} has no parameter {key!r}; it has {known or 'none'}. Only the ready-made "
            f"terms of elam_cvx.constraints have parameters, so set {option}= to one first."
        )
    (k, name), terms = places[key], _terms(value)
    terms[k] = replace(terms[k], **{name: new})
    return type(value)(terms) if isinstance(value, list | tuple) else terms[0]


def _terms(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [value]


def _places(value: Any) -> dict[str, tuple[int, str]]:
    """Return the position and the field of the term that each key names.

    The only term of its kind needs no number.
    """
    found = [
        (k, field.name)
        for k, term in enumerate(_terms(value))
        if isinstance(term, Term) and is_dataclass(term)
        for field in fields(term)
    ]
    names = [name for _, name in found]
    places = {name: (k, name) for k, name in found if names.count(name) == 1}
    if isinstance(value, list | tuple):
        places |= {f"{k}__{name}": (k, name) for k, name in found}
    return places
