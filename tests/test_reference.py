"""The reference lists every public name, and the examples in the docstrings run."""

import doctest
import inspect
import re
from importlib import import_module
from pkgutil import resolve_name

import pytest

from tests.support.manual import ROOT

LISTED = [
    name
    for page in sorted((ROOT / "docs" / "reference").glob("*.md"))
    for name in re.findall(r"^::: (\S+)", page.read_text(encoding="utf-8"), re.M)
]
WITH_EXAMPLES = [
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")
    for path in sorted((ROOT / "elam_cvx").rglob("*.py"))
    if ">>> " in path.read_text(encoding="utf-8")
]


def load(name):
    if ".torch" in name:
        pytest.importorskip("torch")
    return resolve_name(name)


@pytest.mark.parametrize(
    "module",
    ["", "atoms", "constraints", "decisions", "errors", "io", "labels", "losses", "metrics",
     "reports", "solution", "stacking", "studies"],
)  # fmt: skip
def test_the_reference_lists_every_public_name(module):
    package = import_module(f"elam_cvx.{module}".rstrip("."))
    listed = [resolve_name(name) for name in LISTED if ".torch" not in name]
    for name in package.__all__:
        item = getattr(package, name)
        if getattr(item, "__module__", "").startswith("elam_cvx"):
            assert item in listed, name


@pytest.mark.parametrize("name", LISTED)
def test_a_public_function_or_a_class_that_users_build_has_an_example(name):
    item = load(name)
    is_result = re.search(r"\.(solution|errors)\.|(Result|Interval|Comparison|SavedModel)$", name)
    assert inspect.getdoc(item).split("\n\n")[0].endswith(".")
    assert is_result or ">>> " in item.__doc__


@pytest.mark.usefixtures("_no_drawing")
@pytest.mark.parametrize("module", WITH_EXAMPLES)
def test_the_examples_in_docstrings_run(module):
    result = doctest.testmod(load(module), optionflags=doctest.NORMALIZE_WHITESPACE)
    assert (result.failed, result.attempted > 0) == (0, True)
