"""Carry stored decision trees across scikit-learn 1.10, which gave them categorical splits.

Only the archive's data is rewritten. The caller then checks that the models predict as they did.
"""

from __future__ import annotations

import io
import json
import zipfile
from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.tree import DecisionTreeClassifier

# What a tree or a forest without categorical features holds, from 1.10 on.
_NEW_ATTRIBUTES = (
    "categorical_features",
    "is_categorical_",
    "_categorical_counts",
    "_categorical_encoder",
    "_preprocessor",
)


def migrate_archive(data: bytes) -> bytes:
    """Return the skops archive, with its trees in the installed release's layout."""
    with zipfile.ZipFile(io.BytesIO(data)) as source:
        schema = json.loads(source.read("schema.json"))
        trees = list(_trees(schema))
        if not trees:
            return data
        _, arguments, state = DecisionTreeClassifier().fit([[0], [1]], [0, 1]).tree_.__reduce__()
        trees = [tree for tree in trees if len(_arguments(tree)) != len(arguments)]
        if not trees:
            return data
        members = {name: source.read(name) for name in source.namelist()}
    for tree in trees:
        name = tree["content"]["content"]["nodes"]["file"]
        members[name] = _saved(_converted(_loaded(members[name]), state["nodes"].dtype))
        stored = _arguments(tree)
        if len(stored) == 3:  # the fourth counts each feature's categories; -1 is a number
            n_features = int(json.loads(stored[0]["content"]))
            members[f"counts-{name}"] = _saved(np.broadcast_to(np.intp(-1), min(n_features, 10**7)))
            stored.append({**stored[1], "file": f"counts-{name}", "__id__": None})
        elif (_loaded(members[stored.pop()["file"]]) != -1).any():
            raise ValueError("a tree has categorical features")
    members["schema.json"] = json.dumps(schema).encode()
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for name, member in members.items():
            archive.writestr(name, member)
    return packed.getvalue()


def complete(estimator: Any) -> None:
    """Give a tree or a forest the attributes that its release did not have."""
    if (
        "criterion" in vars(estimator)
        and "categorical_features" in type(estimator)._get_param_names()
    ):
        for name in _NEW_ATTRIBUTES:
            vars(estimator).setdefault(name, None)


def _trees(node: Any) -> Iterator[dict[str, Any]]:
    if isinstance(node, dict) and node.get("__loader__") == "TreeNode":
        yield node
    elif isinstance(node, dict | list):
        for child in node.values() if isinstance(node, dict) else node:
            yield from _trees(child)


def _arguments(tree: dict[str, Any]) -> list[dict[str, Any]]:
    return tree["__reduce__"]["args"]["content"]


def _converted(nodes: np.ndarray, dtype: np.dtype) -> np.ndarray:
    old, new = nodes.dtype.names or (), dtype.names or ()
    converted = np.zeros(len(nodes), dtype)
    for field in set(old) & set(new):
        converted[field] = nodes[field]
    if "split_kind" in new and "split_kind" not in old:
        converted["split_kind"][nodes["left_child"] == -1] = -1  # a leaf; 0 is a threshold
    return converted


def _loaded(member: bytes) -> np.ndarray:
    return np.load(io.BytesIO(member), allow_pickle=False)


def _saved(array: np.ndarray) -> bytes:
    stream = io.BytesIO()
    np.save(stream, array, allow_pickle=False)
    return stream.getvalue()
