"""Describe what users' programs can rely on: names, signatures, flags and JSON keys.

To record a release, run ``python -m tests.release.surface FOLDER`` on its commit.
"""

import argparse
import contextlib
import dataclasses
import enum
import inspect
import io
import json
import sys
import tempfile
from importlib import import_module
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd

from elam_cvx.cli import main

EXPORTING = ["", "atoms", "cli", "constraints", "decisions", "errors", "io", "io.datasets",
             "losses", "metrics", "reports", "solution", "stacking", "studies",
             "studies.loss_study", "studies.solver_study"]  # fmt: skip
# Documented, though not in a package's __all__.
OTHERS = [
    "reports.loss_report.write_loss_report",
    "reports.solver_report.write_solver_report",
    "stacking.frozen.FrozenBlend",
]
COMMANDS = ["demo", "blend", "fit", "predict", "check", "evaluate", "export",
            "study solvers", "study losses", "study paper"]  # fmt: skip
_BLEND = "blend oof.csv --target y"
_STACK = "oof.csv --target y --cv 2 --learners logistic naive_bayes"
RUNS = {
    "demo": ["demo"],
    "blend": [_BLEND],
    "blend, sampled": [f"{_BLEND} --n-pairs 200 --max-models 2"],
    "blend, reported": [f"{_BLEND} --cv 2 --report report.html"],
    "fit": [f"fit {_STACK}"],
    "predict": [f"{_BLEND} --save b.json", "predict b.json oof.csv --out p.csv"],
    "check": [f"{_BLEND} --save b.json", "check oof.csv --target y --weights b.json"],
    "evaluate": ["evaluate oof.csv --target y --cv 2"],
    "export": [f"{_BLEND} --save b.json", "export b.json"],
    "study solvers": ["study solvers --rows 30 --n-models 2 --solvers newton"],
    "study solvers, export": ["study solvers --rows 30 --n-models 2 --export out"],
    "study losses": ["study losses oof.csv --target y --cv 2 --losses logistic squared --jobs 1"],
    "study paper": ["study paper simulation-2-nested --repeats 1 --jobs 1"],
}


def public_names():
    for module in EXPORTING:
        exported = import_module(f"elam_cvx.{module}".rstrip(".")).__all__
        yield from (f"{module}.{name}".lstrip(".") for name in exported)
    yield from OTHERS


def describe_name(path):
    module, _, name = f"elam_cvx.{path}".rpartition(".")
    thing = getattr(import_module(module), name)
    if not inspect.isclass(thing):
        return {"parameters": _parameters(thing)}
    if issubclass(thing, enum.Enum):
        return {"members": {member.name: member.value for member in thing}}
    if issubclass(thing, BaseException):
        return {"bases": [base.__name__ for base in thing.__mro__]}
    ours = [base for base in thing.__mro__ if base.__module__.startswith("elam_cvx")]
    members = {name for base in ours for name in [*vars(base), *inspect.get_annotations(base)]}
    if dataclasses.is_dataclass(thing):
        members |= {field.name for field in dataclasses.fields(thing)}
    if hasattr(thing, "fit"):  # options are pinned as parameters, and results by a fit
        members = {name for name in members if callable(getattr(thing, name, None))}
    described = {}
    for name in sorted(name for name in members if not name.startswith("_")):
        member = getattr(thing, name, None)
        if not name.endswith("_request"):  # scikit-learn makes these
            described[name] = _parameters(member) if inspect.isroutine(member) else None
    is_protocol = getattr(thing, "_is_protocol", False)
    return {"parameters": [] if is_protocol else _parameters(thing), "members": described}


def _parameters(function):
    return [
        [p.name, p.kind.name, "required" if p.default is p.empty else repr(p.default)]
        for p in inspect.signature(function).parameters.values()
        if p.name != "self"
    ]


def describe_flags(command):
    """Each flag's default and what it takes; positional arguments are counted from 0."""
    with mock.patch.object(argparse.ArgumentParser, "parse_args", autospec=True) as parse:
        parse.side_effect = SystemExit
        main(command.split())
    parser = parse.call_args.args[0]
    for word in command.split():
        parser = next(a for a in parser._actions if isinstance(a.choices, dict)).choices[word]
    flags, position = {}, 0
    for action in parser._actions:
        for flag in action.option_strings or [str(position)]:
            flags[flag] = {
                "default": repr(action.default),
                "nargs": action.nargs,
                "required": action.required,
                "choices": action.choices and list(action.choices),
            }
        position += not action.option_strings
    return flags


def json_keys(commands):
    """The paths of all keys that the last command prints. It writes in the current folder."""
    rng = np.random.default_rng(0)
    y = np.arange(60) % 2
    scores = 1 / (1 + np.exp(0.5 - y[:, None] + rng.normal(size=(60, 3))))
    pd.DataFrame(scores, columns=list("abc")).assign(y=y).to_csv("oof.csv", index=False)
    for command in commands:
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            assert main([*command.split(), "--json"]) == 0, command
    return sorted(set(_paths(json.loads(printed.getvalue()))))


def _paths(value):
    if isinstance(value, list):
        for item in value:
            yield from _paths(item)
    elif isinstance(value, dict):
        for key, item in value.items():
            yield key
            yield from (f"{key}/{path}" for path in _paths(item))


def record(folder):
    surface = {
        "names": {path: describe_name(path) for path in public_names()},
        "flags": {command: describe_flags(command) for command in COMMANDS},
    }
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        surface["json"] = {name: json_keys(commands) for name, commands in RUNS.items()}
    sections = [
        f'"{section}": {{\n'
        + ",\n".join(f" {json.dumps(key)}: {json.dumps(value)}" for key, value in entries.items())
        + "\n}"
        for section, entries in surface.items()
    ]
    Path(folder, "surface.json").write_text("{\n" + ",\n".join(sections) + "\n}\n")


if __name__ == "__main__":
    record(sys.argv[1])
