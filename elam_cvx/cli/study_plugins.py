"""Solvers, losses and other objects as they are named on the command line.

The forms are ``name``, ``module:name`` and ``file.py:name``. Each may end in arguments, which
must be Python literals: ``hinge(margin=0.5)``.
"""

from __future__ import annotations

import argparse
import ast
import os
import re
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

_SPEC = re.compile(
    r"(?:(?P<source>.+?\.py|[\w.]+):)?(?P<name>[\w.-]+)\s*(?P<call>\(.*\))?", re.DOTALL
)


class Spec(NamedTuple):
    """A spec is the parsed form of ``[source:]name[(arguments)]``."""

    text: str
    source: str | None
    name: str
    call: str
    args: tuple[Any, ...]
    kwargs: dict[str, Any]

    def build(self, built_in: Mapping[str, Callable[..., Any]]) -> Any:
        """Find the object; call it if it is a class, or if arguments were written."""
        found = self._built_in(built_in) if self.source is None else self._imported(self.source)
        if not (self.source is None or self.call or isinstance(found, type)):
            return found
        with _users_code(f"Cannot make {self.text}"):
            return found(*self.args, **self.kwargs)

    def _built_in(self, choices: Mapping[str, Any]) -> Any:
        for name, choice in choices.items():
            if _key(name) == _key(self.name):
                return choice
        raise ValueError(
            f"{self.name!r} is unknown. Choose from {', '.join(choices)}, or name your own as "
            "module:name or file.py:name."
        )

    def _imported(self, source: str) -> Any:
        found = _run_file(Path(source)) if source.endswith(".py") else _import(source)
        for part in self.name.split("."):
            if not hasattr(found, part):
                raise ValueError(f"{source} has nothing named {self.name!r}.")
            found = getattr(found, part)
        return found


def parse_spec(text: str) -> Spec:
    match = _SPEC.fullmatch(text.strip())
    if match is None or (match["source"] is None and match["name"].endswith(".py")):
        raise ValueError(f"Cannot read {text!r}. Write name, module:name or file.py:name.")
    call = match["call"] or ""
    try:
        node: Any = ast.parse("f" + (call or "()"), mode="eval").body
        if not isinstance(node.func, ast.Name):
            raise ValueError("more than one call")
        args = tuple(ast.literal_eval(argument) for argument in node.args)
        kwargs = {keyword.arg: ast.literal_eval(keyword.value) for keyword in node.keywords}
    except (SyntaxError, ValueError, TypeError, AttributeError) as error:
        raise ValueError(
            f"Cannot read the arguments in {text!r}. They must be numbers, quoted text or lists, "
            "as in hinge(margin=0.5)."
        ) from error
    return Spec(text, match["source"], match["name"], call, args, kwargs)


def build_loss(text: str) -> Any:
    from elam_cvx.losses import LOSSES, resolve_loss

    return resolve_loss(parse_spec(text).build(LOSSES))


def _key(name: str) -> str:
    return re.sub("[-_]", "", name.lower())


@contextmanager
def _users_code(failure: str) -> Iterator[None]:
    try:
        yield
    except (Exception, SystemExit) as error:
        raise ValueError(f"{failure}: {type(error).__name__}: {error}") from error


def _search(folder: str | Path) -> None:
    # It stays on the path: the study's other processes import from it too.
    if str(folder) not in sys.path:
        sys.path.append(str(folder))


def _import(name: str) -> ModuleType:
    _search(os.getcwd())
    with _users_code(f"Cannot import {name}"):
        return import_module(name)


def _run_file(path: Path) -> ModuleType:
    """Run a file as a module that cannot be imported, so that its objects travel by value."""
    source = path.read_bytes()
    _search(path.resolve().parent)
    module = ModuleType("_elam_cvx_users_file")
    module.__file__ = str(path.resolve())
    sys.modules[module.__name__] = module  # dataclasses look their module up
    try:
        with _users_code(f"Cannot run {path}"):
            exec(compile(source, str(path), "exec", dont_inherit=True), vars(module))
    finally:
        del sys.modules[module.__name__]
    return module


def build_terms(args: argparse.Namespace) -> dict[str, Any]:
    """Return ``constraints`` and ``penalty``, built from the flags of those names."""
    from elam_cvx import constraints

    terms = {}
    for flag, names in (
        ("constraints", ("MaxShare", "MinShare", "Total", "NearShares")),
        ("penalty", ("Ridge", "Lasso", "ShareDistance")),
    ):
        ready = {name: getattr(constraints, name) for name in names}
        terms[flag] = [parse_spec(text).build(ready) for text in getattr(args, flag) or ()] or None
    return terms
