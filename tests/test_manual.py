"""The code in the README, the docs and the examples runs, and the docs' links lead somewhere.

A page's `python` and `sh` blocks run in order, in an empty folder. Every other `elam-cvx` command,
in a `text` block or in a sentence, runs alone on the files of `write_stand_ins`.
"""

import pkgutil
import re
import runpy
import shlex
import sys
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace

import pandas as pd
import pytest

from elam_cvx.cli import main
from elam_cvx.studies.runner import run_units
from solvers import races
from solvers.instances import generated
from tests.support.manual import PAGES, ROOT, other_commands, steps, write_stand_ins


def printed(is_ours):
    found = {shlex.join(words): words for page in PAGES for words in other_commands(page)}
    return [
        pytest.param(words, id=line[:90], marks=[pytest.mark.slow] if is_long(words) else [])
        for line, words in found.items()
        if (words[0] == "elam-cvx") == is_ours
    ]


def is_long(words):
    return words[1:2] == ["study"] and "--help" not in words


def pages_with_code():
    return [
        pytest.param(page, id=page.name, marks=[pytest.mark.slow] if "guides" in page.parts else [])
        for page in PAGES
        if any(steps(page))
    ]


@pytest.mark.parametrize("page", pages_with_code())
def test_the_code_on_a_page_runs(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "page"}
    for step in steps(page):
        if isinstance(step, str):
            if "import torch" in step:
                pytest.importorskip("torch")
            exec(compile(step, page.name, "exec", dont_inherit=True), namespace)
        else:
            assert main(step[1:]) == 0, shlex.join(step)


@pytest.fixture
def scheduler():
    distributed = pytest.importorskip("distributed")
    with distributed.LocalCluster(
        n_workers=1, processes=False, protocol="tcp://", host="127.0.0.1", dashboard_address=None
    ) as cluster:
        yield cluster.scheduler_address


@pytest.fixture
def _short_studies(monkeypatch):
    """A study checks all its settings, but runs each solver once, and one split of a data set."""

    def run_some(run, units, **options):
        first = {(unit.get("solver"), unit.get("dataset")): unit for unit in reversed(units)}
        return run_units(run, list(first.values()), **options)

    for study in ("solver_study", "loss_study"):
        monkeypatch.setattr(f"elam_cvx.studies.{study}.study.run_units", run_some)


@pytest.mark.usefixtures("_no_drawing", "_short_studies")
@pytest.mark.parametrize("words", printed(is_ours=True))
def test_any_other_command_runs(words, request, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    write_stand_ins(words)
    words = ["blend" if word == "COMMAND" else word for word in words[1:]]
    # No command may reach beyond the test's own folder and cluster.
    words = [Path(word).name if word.startswith("/") else word for word in words]
    if "--scheduler" in words:
        words[words.index("--scheduler") + 1] = request.getfixturevalue("scheduler")
    assert [word for word in words if "://" in word and "://127.0.0.1:" not in word] == []
    if words[:2] == ["study", "paper"] and "--help" not in words:
        words += ["--data-dir", str(request.getfixturevalue("uci_folder"))]
    if is_long(["elam-cvx", *words]):
        words += ["--repeats", "1", "--jobs", "1"]
    assert main(words) == 0
    # A study reports a run that broke, and still succeeds.
    for path in [*Path().glob("*/solvers.csv"), *Path().glob("*/losses.csv")]:
        assert not pd.read_csv(path)["status"].isin(["failed", "crashed"]).any()


@pytest.fixture
def _tiny_benchmarks(monkeypatch):
    """The programs in `solvers` run whole, but on few rows, and the races in this process."""

    def few(n_rows, n_models, out=None):
        return generated(min(n_rows, 500), min(n_models, 5))

    def in_a_thread(*_, **__):
        return ThreadPoolExecutor(1)

    for name, value in {
        "__main__.ProcessPoolExecutor": in_a_thread,
        "races.rivals.ProcessPoolExecutor": in_a_thread,
        "races.rivals.real": lambda name: few(30, 3),
        "races.rivals._REPEATS": 1,
        "races.large.generated": few,
        "scaling.generated": few,
        "measure._BLAS_SPINS": 0,
        "paper_differences.main.__defaults__": (2, 1),
    }.items():
        monkeypatch.setattr(f"solvers.{name}", value)


@pytest.mark.slow
@pytest.mark.usefixtures("_no_drawing", "_short_studies", "_tiny_benchmarks")
@pytest.mark.parametrize("words", printed(is_ours=False))
def test_a_benchmark_runs(words, request, monkeypatch, capsys):
    module, *arguments = words[2:]
    if (module, arguments) == ("solvers", []):
        # Some races start clusters and programs, and cannot be made quick. They are only imported.
        every = list(pkgutil.iter_modules(races.__path__))
        assert all(callable(import_module(f"solvers.races.{race.name}").run) for race in every)
        quick = SimpleNamespace(iter_modules=lambda _: [r for r in every if r.name == "large"])
        monkeypatch.setattr("solvers.__main__.pkgutil", quick)
    if module == "solvers.paper_differences":
        request.getfixturevalue("uci_folder")
    write_stand_ins(words)
    arguments = ["." if word == "FOLDER" else Path(word).name for word in arguments]
    monkeypatch.setattr(sys, "argv", [module, *arguments])
    if module == "solvers":
        import_module("solvers.__main__").main()
    else:
        import_module(module).main(*arguments)
    printed = capsys.readouterr().out
    assert re.search(r"\d\.\d", printed)
    assert "not run" not in printed


def test_commands_are_found_wherever_they_are_printed():
    page = Path("page.md")
    page.write_text(
        "Run `elam-cvx blend\na.csv`, or `elam-cvx fit`.\n"
        "```sh\ncd x && .venv/bin/elam-cvx demo  # quick\n```\n"
        "```text\nnot a user's command\nelam-cvx check \\\n  'b c.csv'\n```\n"
    )
    assert list(steps(page)) == [["elam-cvx", "demo"]]
    assert [words[1:] for words in other_commands(page)] == [
        ["check", "b c.csv"],
        ["blend", "a.csv"],
        ["fit", "--help"],
    ]


@pytest.mark.parametrize("example", sorted((ROOT / "examples").glob("*.py")), ids=lambda p: p.name)
def test_an_example_runs(example, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.argv", [example.name])
    runpy.run_path(str(example), run_name="__main__")
    printed = capsys.readouterr().out
    assert printed
    assert not re.search(r"\bnan\b|above tol", printed)


@pytest.mark.parametrize("page", PAGES, ids=lambda p: p.name)
def test_links(page):
    text = page.read_text(encoding="utf-8")
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(encoding="utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]
    if ROOT / "docs" in page.parents and page.name != "index.md":
        index = page.parent if page.parent.name == "reference" else ROOT / "docs"
        assert f"({page.relative_to(index).as_posix()})" in (index / "index.md").read_text("utf-8")
