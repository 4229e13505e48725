"""A stack's base models as a skops archive, which names types and holds no code."""

from __future__ import annotations

import copy
import io
import shlex
import warnings
import zipfile
from collections.abc import Collection, Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np

MANIFEST = "manifest.json"

# Parts of scikit-learn's classifiers that not every release of skops trusts by itself.
_TRUSTED = frozenset(
    {
        "numpy.dtype",
        "numpy.mean",
        "scipy._lib.array_api_compat.numpy._aliases.asarray",
        "scipy.interpolate._bsplines.BSpline",
        "scipy.interpolate._bsplines._BSpline",
        "scipy.sparse._csc.csc_array",
        "scipy.sparse._csc.csc_matrix",
        "scipy.sparse._csr.csr_array",
        "scipy.sparse._csr.csr_matrix",
        "sklearn._loss._loss.CyExponentialLoss",
        "sklearn._loss._loss.CyHalfBinomialLoss",
        "sklearn._loss.link.HalfLogitLink",
        "sklearn._loss.link.Interval",
        "sklearn._loss.link.LogitLink",
        "sklearn._loss.loss.ExponentialLoss",
        "sklearn._loss.loss.HalfBinomialLoss",
        "sklearn.calibration._CalibratedClassifier",
        "sklearn.calibration._SigmoidCalibration",
        "sklearn.calibration._TemperatureScaling",
        "sklearn.compose._column_transformer._RemainderColsList",
        "sklearn.compose._column_transformer.make_column_selector",
        "sklearn.ensemble._hist_gradient_boosting.binning._BinMapper",
        "sklearn.ensemble._hist_gradient_boosting.predictor.TreePredictor",
        "sklearn.metrics._dist_metrics.EuclideanDistance64",
        "sklearn.metrics._dist_metrics.ManhattanDistance64",
        "sklearn.multiclass._ConstantPredictor",
        "sklearn.neighbors._ball_tree.BallTree",
        "sklearn.neighbors._kd_tree.KDTree",
        "sklearn.neural_network._stochastic_optimizers.AdamOptimizer",
        "sklearn.neural_network._stochastic_optimizers.SGDOptimizer",
        "sklearn.tree._tree.Tree",
        "sklearn.utils._bunch.Bunch",
        "sklearn.utils.validation.check_array",
    }
    # What searches, feature selectors and Gaussian processes keep from their fit.
    | {
        f"sklearn.{module}.{name}"
        for module, names in {
            "feature_selection._mutual_info": "mutual_info_classif",
            "feature_selection._univariate_selection": "chi2 f_classif",
            "gaussian_process._gpc": "_BinaryGaussianProcessClassifierLaplace",
            "gaussian_process.kernels": "ConstantKernel DotProduct Exponentiation ExpSineSquared "
            "Matern Product RationalQuadratic RBF Sum WhiteKernel",
            "metrics._classification": "accuracy_score balanced_accuracy_score brier_score_loss "
            "f1_score log_loss precision_score recall_score",
            "metrics._ranking": "average_precision_score roc_auc_score",
            "metrics._scorer": "_CurveScorer _MultimetricScorer _PassthroughScorer _Scorer",
            "model_selection._split": "GroupKFold KFold RepeatedStratifiedKFold ShuffleSplit "
            "StratifiedGroupKFold StratifiedKFold StratifiedShuffleSplit TimeSeriesSplit",
        }.items()
        for name in names.split()
    }
)


def dump(models: Mapping[str, Any]) -> bytes:
    import skops.io

    try:
        if any(_has_requests(part) or _has_partial(part) for part in _parts(models, set())):
            models = copy.deepcopy(models)
            for part in list(_parts(models, set())):
                _simplify(part)
        return skops.io.dumps(dict(models))
    except Exception as error:  # skops passes on whatever an object's own methods raise
        raise ValueError(f"skops cannot store the base models ({error}). Use pickle.") from error


def _has_requests(part: Any) -> bool:
    return "_metadata_request" in vars(part)


def _has_partial(part: Any) -> bool:
    """Tell whether an estimator transforms by a function with keywords, as boosting can."""
    from sklearn.preprocessing import FunctionTransformer

    return type(part) is FunctionTransformer and type(part.func) is partial and not part.func.args


def _simplify(part: Any) -> None:
    """Restate an estimator so that it predicts the same, and skops can store and trust it.

    Routing requests serve only a fit, and are cyclic. A ``partial`` is not trusted, since it
    would let a forged file choose all the arguments of any function that is.
    """
    if _has_requests(part):
        del part._metadata_request
    if _has_partial(part):
        part.func, part.kw_args = part.func.func, part.func.keywords | (part.kw_args or {})


def _parts(item: Any, seen: set[int]) -> Iterator[Any]:
    """Yield every estimator within ``item``."""
    if id(item) in seen:
        return
    seen.add(id(item))
    is_part = hasattr(item, "get_metadata_routing") and not isinstance(item, type)
    if is_part:
        yield item
    inner = vars(item) if is_part or type(item).__name__ == "_CalibratedClassifier" else item
    if isinstance(inner, dict | list | tuple):
        for part in dict.values(inner) if isinstance(inner, dict) else inner:
            yield from _parts(part, seen)


def pack(content: bytes, manifest: bytes) -> bytes:
    """Return one zip file with the members that `dump` gave, and our manifest beside them."""
    packed = io.BytesIO()
    with (
        zipfile.ZipFile(io.BytesIO(content)) as source,
        zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as archive,
    ):
        archive.writestr(MANIFEST, manifest)
        for name in source.namelist():
            member = source.read(name)
            if name == "schema.json":
                member = _portable(member)
            archive.writestr(name, member)
    return packed.getvalue()


def _portable(schema: bytes) -> bytes:
    if b'"__module__": "elam_cvx.' in schema:
        raise ValueError(
            "A base model contains one of this package's own estimators, which cannot be stored. "
            "Give a family to the stack directly, and not inside a pipeline."
        )
    # scikit-learn 1.6 gives its boosting losses a module name that later releases do not have.
    return schema.replace(b'"__module__": "_loss"', b'"__module__": "sklearn._loss._loss"')


def untrusted_types(data: bytes, trusted: Collection[str]) -> list[str]:
    import skops.io

    found = skops.io.get_untrusted_types(data=data)
    return [name for name in found if name not in _TRUSTED and name not in trusted]


def trust(types: list[str]) -> str:
    """Return the argument and the flag that trust these types, ready to be copied."""
    return f"trusted={types!r} in Python, or --trust {shlex.quote(','.join(types))}"


def refusal(path: str, untrusted: list[str]) -> ValueError:
    return ValueError(
        f"{path} uses types that could run any code. If you trust the file, add {trust(untrusted)}."
    )


def unpack(data: bytes, trusted: Collection[str]) -> dict[str, Any]:
    import skops.io
    from sklearn.exceptions import InconsistentVersionWarning

    from elam_cvx.io.tree_migration import complete, migrate_archive

    with warnings.catch_warnings():
        warnings.simplefilter("ignore", InconsistentVersionWarning)  # the caller tests instead
        models = skops.io.loads(migrate_archive(data), trusted=[*_TRUSTED, *trusted])
    for estimator in _checked_estimators(models, 0, set()):
        complete(estimator)
    return dict(models)


def _checked_estimators(item: Any, n_features: int, seen: set[tuple[int, int]]) -> Iterator[Any]:
    """Yield every estimator within ``item``, and check each.

    Trees with indices out of range, which compiled code would follow unchecked, are refused.
    """
    if (id(item), n_features) in seen:
        return
    seen.add((id(item), n_features))
    kind = type(item).__name__
    if kind == "Tree" and hasattr(item, "children_left"):
        if item.node_count > item.capacity:
            raise ValueError("a tree has too few nodes")
        leaf = item.children_left == -1
        _check_nodes(item.children_left, item.children_right, item.feature, leaf, n_features)
    elif kind == "TreePredictor":
        nodes = item.nodes
        leaf = nodes["is_leaf"] != 0
        _check_nodes(nodes["left"], nodes["right"], nodes["feature_idx"], leaf, n_features)
    elif isinstance(item, dict | list | tuple) or getattr(item, "dtype", None) == np.dtype(object):
        parts = item.values() if isinstance(item, dict) else getattr(item, "flat", item)
        for part in parts:
            yield from _checked_estimators(part, n_features, seen)
    elif hasattr(item, "get_params") or kind == "_CalibratedClassifier":
        own = vars(item).get("n_features_in_", n_features)
        # An ensemble hands its own input to its trees, whatever width they claim.
        is_member = "tree_" in vars(item) and n_features > 0
        is_ensemble = "criterion" in vars(item) or "_predictors" in vars(item)
        inner = min(own, n_features) if is_member else own if is_ensemble else 0
        yield from _checked_estimators(vars(item), inner, seen)
        yield item


def _check_nodes(
    left: np.ndarray, right: np.ndarray, feature: np.ndarray, leaf: np.ndarray, n_features: int
) -> None:
    inner = np.flatnonzero(~leaf)
    children = np.stack([left[inner], right[inner]])
    forward = ((children > inner) & (children < len(leaf))).all()
    if not (
        len(leaf) and forward and ((feature[inner] >= 0) & (feature[inner] < n_features)).all()
    ):
        raise ValueError("a tree points outside its own nodes or features")
