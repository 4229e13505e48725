"""What each base model's ``fit`` gets besides X and y: weights, groups and the user's arguments."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from inspect import signature
from typing import Any

from sklearn import config_context, get_config
from sklearn.base import BaseEstimator, is_classifier
from sklearn.feature_selection import RFECV
from sklearn.frozen import FrozenEstimator
from sklearn.metrics import get_scorer
from sklearn.pipeline import Pipeline
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping, get_routing_for_object
from sklearn.utils.validation import has_fit_parameter

from elam_cvx.validation.rows import Rows, count_rows, take

# These hand weights on by metadata routing, and in no other way.
_ROUTING_ONLY = {
    "BaseThresholdClassifier",
    "OneVsOneClassifier",
    "OneVsRestClassifier",
    "OutputCodeClassifier",
    "RFECV",
    "SelfTrainingClassifier",
    "SequentialFeatureSelector",
}


@dataclass(frozen=True, eq=False)
class Given:
    """The arguments that the user gave for one model, by its name or at its request."""

    addressed: dict[str, Any] = field(default_factory=dict)
    routed: dict[str, Any] = field(default_factory=dict)

    def take(self, positions: Any, n_rows: int) -> Given:
        """Return the arguments for the rows at ``positions``.

        As in scikit-learn, whatever is as long as X has one value a row.
        """

        def some(arguments: dict[str, Any]) -> dict[str, Any]:
            return {
                key: take(value, positions) if _length(value) == n_rows else value
                for key, value in arguments.items()
            }

        return Given(some(self.addressed), some(self.routed))


def _length(value: Any) -> int | None:
    is_array = isinstance(value, list | tuple) or len(getattr(value, "shape", ())) > 0
    return count_rows(value) if is_array else None


def share_out(
    arguments: Mapping[str, Any], models: Mapping[str, Any], dropped: Collection[str] = ()
) -> dict[str, Given]:
    """Divide the arguments of ``fit`` among the models.

    ``name__argument`` goes to that model, and any other argument to those that request it.
    """
    given = {name: Given() for name in models}
    for key, value in arguments.items():
        name, _, argument = key.partition("__")
        if argument and name in models:
            given[name].addressed[argument] = value
        elif takers := [name for name, model in models.items() if _requests(model, key)]:
            for name in takers:
                given[name].routed[key] = value
        elif not (argument and name in dropped):
            raise ValueError(
                f"fit got the argument {key!r}, which no base model takes. Write it as "
                f"name__argument, for one of {list(models)}; or request it by metadata routing."
            )
    return given


def router(owner: Any, models: Mapping[str, Any]) -> MetadataRouter:
    routing = MetadataRouter(owner=type(owner).__name__)
    for name, model in models.items():
        mapping = MethodMapping().add(caller="fit", callee="fit")
        routing.add(method_mapping=mapping, **{f"model_{name}": model})
    return routing


def arguments_for(model: Any, rows: Rows, given: Given) -> tuple[dict[str, Any], bool]:
    """Return the arguments for ``model.fit``, and whether they need metadata routing.

    ``model`` may gain requests.
    """
    offered = {"sample_weight": rows.weight, "groups": rows.groups} | given.routed
    by_routing = rows.weight is not None and _needs_routing(model, rows, given)
    routing = by_routing or get_config()["enable_metadata_routing"]
    with config_context(enable_metadata_routing=routing):
        if by_routing:
            _ask_for_weights(model)
        routed = {k: v for k, v in offered.items() if v is not None and _requests(model, k)}
    direct = dict(given.addressed)
    if rows.weight is not None and "sample_weight" not in routed and not by_routing:
        direct = dict.fromkeys(_weight_keys(model) or (), rows.weight) | direct
    if not routed:
        return direct, routing and not direct
    if isinstance(get_routing_for_object(model), MetadataRouter):
        return routed | direct, True
    with config_context(enable_metadata_routing=True):  # from the requests' names to fit's own
        named = router(model, {"": model}).route_params(caller="fit", params=routed)
    return dict(named["model_"]["fit"]) | direct, True


def can_be_weighted(model: Any) -> bool:
    """Tell whether the model takes sample weights, or has declared that it wants none."""
    return _requests(model, "sample_weight") or _weight_keys(model) is not None


def _requests(model: Any, key: str) -> bool:
    if not get_config()["enable_metadata_routing"] or isinstance(model, FrozenEstimator):
        return False
    inner = getattr(model, "estimator", None)
    if key == "sample_weight" and inner is not None and hasattr(model, "scoring"):
        model = inner  # from scikit-learn 1.10 a search's scorer asks for weights unbidden
    return bool(get_routing_for_object(model).consumes("fit", [key]))


def _parts(model: Any) -> Iterator[Any]:
    """Yield the model, and every estimator within it that will be fitted."""
    if isinstance(model, BaseEstimator) and not isinstance(model, FrozenEstimator):
        yield model
        for value in model.get_params(deep=False).values():
            yield from _parts(value)
    elif isinstance(model, list | tuple):
        for item in model:
            yield from _parts(item)


def _own_request(model: Any, method: str = "fit") -> Any:
    """Return the model's metadata request for ``sample_weight``, or None if it made none."""
    request = getattr(vars(model).get("_metadata_request"), method, None)
    return None if request is None else request.requests.get("sample_weight")


def _declines(model: Any) -> bool:
    """Tell whether the model declines our sample weights.

    A request under another name is for other weights.
    """
    return _own_request(model) not in (None, True, "sample_weight")


def _needs_routing(model: Any, rows: Rows, given: Given) -> bool:
    """Tell whether plain arguments would lose the weights, or reach a part that declined."""
    parts = list(_parts(model))
    if given.routed or (rows.groups is not None and _requests(model, "groups")):
        return True
    if any(kind.__name__ in _ROUTING_ONLY for part in parts for kind in type(part).__mro__):
        return True
    return any(map(_declines, parts[1:])) and not _declines(model)


def _ask_for_weights(model: Any) -> None:
    """Request sample weights for every part and scorer that takes them and has no request."""
    for part in _parts(model):
        for method in ("fit", "score"):
            takes = "sample_weight" in signature(getattr(part, method, id)).parameters
            setter = getattr(part, f"set_{method}_request", None)
            if takes and setter and _own_request(part, method) is None:
                setter(sample_weight=True)
        scoring = getattr(part, "scoring", None) or (
            "accuracy" if isinstance(part, RFECV) else None
        )
        if isinstance(scoring, str) and hasattr(part, "estimator"):
            part.scoring = get_scorer(scoring).set_score_request(sample_weight=True)


def _weight_keys(model: Any) -> list[str] | None:
    """Return the arguments of ``fit`` that carry weights to the learner, or else None."""
    if isinstance(model, FrozenEstimator) or _declines(model):
        return []
    if isinstance(model, Pipeline):
        keys = [_weight_keys(step) if hasattr(step, "fit") else None for _, step in model.steps]
        if keys[-1] is None:
            return None
        steps = zip(model.steps, keys, strict=True)
        return [f"{name}__{key}" for (name, _), found in steps for key in found or ()]
    if has_fit_parameter(model, "sample_weight"):
        return ["sample_weight"]
    # Wrappers, such as searches, hand their keyword arguments on to what they wrap.
    if not any(has_fit_parameter(model, name) for name in ("params", "fit_params", "kwargs")):
        return None
    if hasattr(getattr(model, "estimator", None), "fit"):
        return _weight_keys(model.estimator)
    return None if hasattr(model, "transform") and not is_classifier(model) else ["sample_weight"]
