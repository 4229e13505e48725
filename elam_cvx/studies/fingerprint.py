"""A digest of data and of users' code, so that a change in either never reuses old results.

A pickle will not do: it names a class without its code, or holds ids that change every run.
"""

from __future__ import annotations

import copyreg
import hashlib
import sys
import sysconfig
from collections.abc import Iterator
from pathlib import Path
from types import CodeType, FunctionType, MappingProxyType, ModuleType
from typing import Any

import numpy as np
import pandas as pd

from elam_cvx.validation.columns import is_sparse

_ATOMS = (type(None), bool, int, float, complex, str, bytes)
_CLASS_MACHINERY = {"__dict__", "__weakref__", "_abc_impl", "__slotnames__", "__annotations__"}
_STANDARD_LIBRARY = Path(sysconfig.get_path("stdlib"))
_BLOCK_ROWS = 65_536


def fingerprint(value: Any) -> str:
    """Digest the state and code of ``value``; installed libraries count by name and version."""
    digest = hashlib.sha256()
    for piece in _pieces(value, {}):
        digest.update(len(piece).to_bytes(8, "little"))
        digest.update(piece)
    return digest.hexdigest()


def _pieces(value: Any, open_ids: dict[int, int]) -> Iterator[bytes]:
    if type(value) in _ATOMS:
        yield repr(value).encode("utf-8", "backslashreplace")
    elif isinstance(value, np.ndarray) and not value.dtype.hasobject:
        yield f"array {value.dtype} {value.shape}".encode()
        rows = np.atleast_1d(value)
        for start in range(0, len(rows), _BLOCK_ROWS):
            yield rows[start : start + _BLOCK_ROWS].tobytes()
    elif id(value) in open_ids:
        yield f"cycle {open_ids[id(value)]}".encode()
    else:
        open_ids[id(value)] = len(open_ids)
        parts = _parts(value)
        yield f"{type(value).__name__} {len(parts)}".encode()
        for part in parts:
            yield from _pieces(part, open_ids)
        del open_ids[id(value)]


def _parts(value: Any) -> list[Any]:
    if type(value) in (list, tuple):
        return list(value)
    if type(value) in (dict, MappingProxyType):
        return list(value.items())
    if type(value) in (set, frozenset):
        return sorted(value, key=repr)
    if isinstance(value, np.ndarray):
        return [value.shape, value.tolist()]
    if is_sparse(value) and not isinstance(value, type):  # its state has flags that any use may set
        matrix = value.tocsr()
        return [matrix.shape, matrix.data, matrix.indices, matrix.indptr]
    if isinstance(value, pd.DataFrame):
        return [series for _, series in value.items()]
    if isinstance(value, pd.Series):
        return [value.name, str(value.dtype), value.to_numpy()]
    if isinstance(value, CodeType):
        return [value.co_code, value.co_consts, value.co_names]
    if isinstance(value, ModuleType):
        version = _library_version(value.__name__)
        source = getattr(value, "__file__", None)
        own = version is None and source is not None
        return [value.__name__, Path(str(source)).read_bytes() if own else version]
    if isinstance(value, property):
        return [value.fget]
    if isinstance(value, staticmethod | classmethod):
        return [value.__func__]
    if isinstance(value, type | FunctionType):
        return _code_parts(value)
    try:
        reducer = copyreg.dispatch_table.get(type(value))  # type: ignore[attr-defined]
        reduced = reducer(value) if reducer else value.__reduce_ex__(4)
    except TypeError:  # a lock or a descriptor: nothing that a result depends on
        return [type(value)]
    if isinstance(reduced, str):  # a global, perhaps a decorated function
        return [reduced, getattr(value, "__wrapped__", None)]
    return [list(part) if isinstance(part, Iterator) else part for part in reduced]


def _code_parts(value: Any) -> list[Any]:
    version = _library_version(value.__module__)
    if isinstance(value, type):
        if version is not None:
            return [value.__module__, value.__qualname__, version]
        members = {k: v for k, v in vars(value).items() if k not in _CLASS_MACHINERY}
        members.pop("__dataclass_fields__", None)  # the generated __init__ says the same
        return [value.__qualname__, value.__bases__, members]
    cells = [_contents(cell) for cell in value.__closure__ or ()]
    if version is not None:
        return [value.__module__, value.__qualname__, version, cells]
    used = {n: value.__globals__[n] for n in _names(value.__code__) if n in value.__globals__}
    return [value.__code__, value.__defaults__, value.__kwdefaults__, cells, used]


def _contents(cell: Any) -> Any:
    try:
        return cell.cell_contents
    except ValueError:  # not yet assigned
        return None


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)


def _library_version(module_name: str | None) -> str | None:
    """Return the version of an installed library or of Python, or None for a user's module."""
    package = (module_name or "").partition(".")[0]
    module = sys.modules.get(package)
    if module is None or package == "__main__":
        return None
    path = Path(getattr(module, "__file__", None) or "")
    if package == "elam_cvx" or {"site-packages", "dist-packages"} & set(path.parts):
        return str(getattr(module, "__version__", ""))
    if package in sys.stdlib_module_names or _STANDARD_LIBRARY in path.parents:
        return sys.version
    return None
