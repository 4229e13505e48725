"""Saved models: a blend is one JSON document, and a stack adds its base models in a zip file."""

from __future__ import annotations

import hashlib
import json
import os
import warnings
from collections.abc import Collection, Iterable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from elam_cvx import __version__
from elam_cvx.blend.frozen_classes import Blend, blend_from_dict
from elam_cvx.errors import BlendWarning
from elam_cvx.files.atomic import StrPath, atomic_path, check_outputs
from elam_cvx.files.content import ARCHIVE_ERRORS, open_archive, parse_json, read_bytes, sha256
from elam_cvx.io import archive
from elam_cvx.io.saved import SavedModel, freeze
from elam_cvx.text import listed

if TYPE_CHECKING:
    from elam_cvx.blend.facts import Fit
    from elam_cvx.stacking.estimator import FitEstimator

__all__ = ["SavedModel", "load_model", "save_model"]

_BLEND, _STACK = "elam-cvx blend", "elam-cvx stack"
# The version of each format that is written. Every earlier one must go on loading.
VERSIONS = {_BLEND: 4, _STACK: 4}
_REMEDY = "Restore it from a copy, or save the model again."


def save_model(
    model: SavedModel | Fit | FitEstimator, path: StrPath, *, inputs: Iterable[StrPath] = ()
) -> None:
    """Write a fitted blend or ranker as JSON, or a fitted stack as a zip file.

    The file appears whole or not at all.

    Parameters
    ----------
    model : ELAMBlender, ELAMClassifier, ELAMRanker or SavedModel
        The fitted model.
    path : str or path
        The file to write.
    inputs : list of paths, optional
        The files that the model was fitted on. Their checksums are recorded, and ``path`` may not
        be one of them.

    Warns
    -----
    BlendWarning
        If loading will need ``trusted=``, with the whole list. Also if the file holds training
        rows, as it must for nearest neighbours and support vector machines.

    Examples
    --------
    >>> from elam_cvx import ELAMBlender
    >>> from elam_cvx.io import load_model, save_model
    >>> save_model(ELAMBlender().fit({"a": [0.9, 0.3, 0.6, 0.2]}, [1, 1, 0, 0]), "blend.json")
    >>> load_model("blend.json").certificate["status"]
    'optimal'
    """
    sources = [inputs] if isinstance(inputs, str | os.PathLike) else list(inputs)
    check_outputs([path], sources)
    saved = freeze(model)
    if sources:
        saved = replace(
            saved, inputs=[{"name": Path(s).name, "sha256": sha256([s])} for s in sources]
        )
    blend, base = saved.blend_, saved.base_models
    kind = _BLEND if base is None else _STACK
    document = {
        "format": kind,
        "version": VERSIONS[kind],
        "written_by": __version__,
        "weights": dict(zip(blend.names, blend.weights.T.tolist(), strict=True)),
        "certificate": saved.certificate,
        "settings": saved.settings,
        "inputs": saved.inputs,
        "columns": saved.columns,
        "blend": blend.to_dict(),
    }
    untrusted: list[str] = []
    if base is None:
        content = _sealed(document)
    else:
        models = archive.dump(base.objects())
        untrusted = archive.untrusted_types(models, ())
        document["base_models"] = base.made_with(untrusted).about(blend)
        content = archive.pack(models, _sealed(document))
    with atomic_path(path) as temporary:
        temporary.write_bytes(content)
    if untrusted:
        message = f"{os.fspath(path)} is saved, but loading it needs {archive.trust(untrusted)}."
        warnings.warn(message, BlendWarning, stacklevel=2)
    if base is not None and (holders := base.holding_rows()):
        message = (
            f"{os.fspath(path)} holds training rows, which {listed(holders)} cannot predict "
            "without. Share it only with those who may see the training data."
        )
        warnings.warn(message, BlendWarning, stacklevel=2)


def load_model(path: StrPath, *, trusted: Collection[str] = ()) -> SavedModel:
    """Read a model that `save_model` or a command wrote, without running any code from the file.

    Parameters
    ----------
    path : str or path
        The saved blend, ranker or stack.
    trusted : list of str, optional
        Further types that a stack may use, such as ``"lightgbm.sklearn.LGBMClassifier"``. The
        error for a stack that needs some names them. scikit-learn's classifiers and usual
        transformers need no listing, and those include splines, Gaussian processes and boosting
        with categories. Other libraries' models, your own classes and a ``FunctionTransformer``'s
        function do. So do a few rare parts of scikit-learn, such as those of ``BisectingKMeans``.

    Returns
    -------
    SavedModel
        A model that predicts as the saved one did.

    Examples
    --------
    >>> from elam_cvx import ELAMBlender
    >>> from elam_cvx.io import load_model, save_model
    >>> save_model(ELAMBlender().fit({"a": [0.9, 0.3, 0.6, 0.2]}, [1, 1, 0, 0]), "blend.json")
    >>> load_model("blend.json").predict({"a": [0.8, 0.1]}).tolist()
    [1, 0]
    """
    name = os.fspath(path)
    data = text = read_bytes(name)
    is_archive = data.startswith(b"PK")
    if is_archive:
        try:
            text = open_archive(name, data).read(archive.MANIFEST)
        except KeyError:
            raise ValueError(_not_a_model(name)) from None
        except (*ARCHIVE_ERRORS, OSError) as error:
            raise ValueError(f"{name} is damaged ({error}). {_REMEDY}") from None
    elif data.startswith(b"\x80"):
        raise ValueError(f"{name} is a pickle, which could run any code. Use save_model or --save.")
    document = _checked(name, parse_json(name, text, _REMEDY))
    try:
        if is_archive != (document["format"] == _STACK):
            raise ValueError("its content is not of the format that it states")
        saved = SavedModel(
            blend_from_dict(document["blend"]),
            dict(document["settings"]),
            dict(document["certificate"]),
            list(document["inputs"]),
            {role: str(column) for role, column in dict(document["columns"]).items()},
        )
    except (KeyError, TypeError, ValueError) as error:
        raise ValueError(f"{name} is damaged ({error}). {_REMEDY}") from None
    if not is_archive:
        return saved
    types = [trusted] if isinstance(trusted, str) else trusted
    return replace(saved, base_models=_load_base_models(name, data, document, saved.blend_, types))


def _load_base_models(
    name: str, data: bytes, document: Any, blend: Blend, trusted: Collection[str]
) -> Any:
    from elam_cvx.io.stack import BaseModels, version_advice, versions_in

    versions: dict[str, str] = {}
    try:
        about = document["base_models"]
        versions = versions_in(about)
        untrusted = archive.untrusted_types(data, trusted)
        if not untrusted:
            models = BaseModels.from_stored(about, archive.unpack(data, trusted))
            return models.verified(name, about["probe"], blend)
    except (*ARCHIVE_ERRORS, OSError) as error:
        raise ValueError(f"{name} is damaged ({error}). {_REMEDY}") from error
    except Exception as error:  # rebuilding another release's objects can fail in any way
        advice = version_advice(versions) or f"The file is damaged. {_REMEDY}"
        advice = "Install what it lacks." if isinstance(error, ImportError) else advice
        raise ValueError(f"{name}: cannot load the base models ({error}). {advice}") from error
    raise archive.refusal(name, untrusted)


def _checked(name: str, document: Any) -> dict[str, Any]:
    if not isinstance(document, dict) or document.get("format") not in list(VERSIONS):
        raise ValueError(_not_a_model(name))
    version, newest = document.get("version"), VERSIONS[document["format"]]
    if isinstance(version, int | float) and version > newest:
        raise ValueError(
            f"{name} has the newer format version {version}, and elam-cvx {__version__} reads up "
            f"to version {newest}. Upgrade elam_cvx."
        )
    if document.pop("checksum", None) != _checksum(document):
        raise ValueError(f"{name} is damaged or was edited: its checksum does not match. {_REMEDY}")
    return document


def _not_a_model(name: str) -> str:
    return f"{name} is not a saved model. Make one with 'blend --save', 'fit --save' or save_model."


def _sealed(document: dict[str, Any]) -> bytes:
    sealed = {**document, "checksum": _checksum(document)}
    return json.dumps(sealed, indent=1, allow_nan=False).encode() + b"\n"


def _checksum(document: dict[str, Any]) -> str:
    """Return the checksum of a document's values.

    JSON tools may change the spacing, the order of keys, and 1.0 to 1, so those do not count.
    """
    values = json.loads(json.dumps(document), parse_int=float)
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()
