"""Guesses are made only in ``infer``, as frozen records, and a table never changes."""

import ast
import dataclasses
import inspect
import re
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest

from elam_cvx.tables.opening import read_table
from tests.test_layers import PACKAGE, imported

TABLES = PACKAGE / "tables"
SHARED = {"lines", "options", "roles", "spelling"}  # they know of no page
MAY_IMPORT = {
    "page": {"page", *SHARED},
    "infer": {"infer", "page", *SHARED},
    # Bytes cannot be split without the two guesses about their layout.
    "read": {"read", "infer.layout", "infer.libsvm", "page.grid", "page.cells", "notes", *SHARED},
}
MUTABLE = re.compile(r"\b(list|dict|set|Counter|ndarray)\b")


def nodes(path):
    return ast.walk(ast.parse(path.read_text(encoding="utf-8")))


def defined_in(folder):
    for path in (TABLES / folder).glob("[a-z]*.py"):
        module = import_module(f"elam_cvx.tables.{folder}.{path.stem}")
        for name, item in vars(module).items():
            if getattr(item, "__module__", None) == module.__name__:
                yield name, item


@pytest.mark.parametrize("folder", MAY_IMPORT)
def test_imports_point_from_read_to_infer_to_page(folder):
    allowed = tuple(f"elam_cvx.tables.{name}." for name in MAY_IMPORT[folder])
    used = {name for path in (TABLES / folder).glob("*.py") for name in imported(path)}
    own = {name for name in used if name.startswith("elam_cvx.tables.")}
    assert own
    assert not {name for name in own if not name.startswith(allowed)}


def test_a_guess_neither_warns_nor_reads():
    for path in (TABLES / "infer").glob("*.py"):
        assert not [name for name in imported(path) if name.startswith(("elam_cvx.files", "os"))]
        calls = {ast.unparse(node.func) for node in nodes(path) if isinstance(node, ast.Call)}
        assert not calls & {"open", "print", "warn", "warnings.warn"}, path


def test_only_infer_makes_a_schema_or_weighs_its_evidence():
    for path in PACKAGE.rglob("*.py"):
        if path.parent == TABLES / "infer":
            continue
        names = {name.rpartition(".")[2] for name in imported(path) if ".tables." in name}
        assert not names & {"words", "decimal_mark", "has_fractions", "bookkeeping"}, path
        for node in nodes(path):
            assert getattr(node, "attr", "") not in ("number_share", "has_fractions"), path
            assert not (isinstance(node, ast.Call) and ast.unparse(node.func) == "Schema"), path


@pytest.mark.parametrize("folder", ["infer", "page"])
def test_every_record_is_frozen(folder):
    records = [item for _, item in defined_in(folder) if inspect.isclass(item)]
    assert records
    for record in records:
        assert issubclass(record, tuple) or record.__dataclass_params__.frozen, record
        for name, kind in inspect.get_annotations(record).items():
            assert name.startswith("_") or not MUTABLE.search(str(kind)), (record, name)


def test_no_guess_returns_what_could_be_changed():
    results = {
        name: item.__annotations__["return"]
        for name, item in defined_in("infer")
        if inspect.isfunction(item) and not name.startswith("_")
    }
    assert results["infer_schema"] == "Schema"
    assert not {name for name, kind in results.items() if MUTABLE.search(kind)}


def test_operations_leave_a_table_as_it_was():
    Path("t.csv").write_text("id,a\nx,10%\ny,20%\nz,30%\n")
    table = read_table("t.csv")
    assert table.numbers("a").tolist() == [0.1, 0.2, 0.3]
    taken, sliced = table.take(np.array([2, 0])), table.sliced(1)
    assert (taken.numbers("a").tolist(), list(taken.rows)) == ([0.3, 0.1], [4, 2])
    assert (sliced.numbers("a").tolist(), list(sliced.rows)) == ([0.2, 0.3], [3, 4])
    swapped = table.renamed({"a": "id", "id": "a"})
    assert swapped.numbers("id").tolist() == [0.1, 0.2, 0.3]
    assert table.with_numbers({"b": np.arange(3)}).numbers("b").tolist() == [0, 1, 2]
    assert (table.names, tuple(table.schema.columns)) == (("id", "a"), ("id", "a"))
    assert (table.numbers("a").tolist(), list(table.rows)) == ([0.1, 0.2, 0.3], [2, 3, 4])
    with pytest.raises(dataclasses.FrozenInstanceError):
        table.rows = ()
    for mapping in (table.columns, table.schema.columns):
        with pytest.raises(TypeError):
            mapping["b"] = None
    with pytest.raises(ValueError, match="read-only"):
        table.numbers("a")[0] = 1
