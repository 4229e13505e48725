"""The program around the commands: start-up, output, writing and the demo."""

import io
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

from elam_cvx.cli import demo, output
from elam_cvx.files.atomic import atomic_path, check_outputs
from elam_cvx.tables.writing import write_table
from tests.support.commands import run

COMMANDS = ["", "demo", "blend", "fit", "predict", "check", "evaluate", "study"]


def imported_by(commands):
    program = (
        f"import sys; sys.path[:] = {sys.path!r}\n"
        "from elam_cvx.cli import main\n"
        f"assert all(main(command.split()) == 0 for command in {commands!r})\n"
        "print(*sys.modules, file=sys.stderr)"
    )
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return set(done.stderr.split())


def test_help_imports_nothing_heavy():
    modules = imported_by([f"{command} --help" for command in COMMANDS])
    assert not modules & {"numpy", "pandas", "pyarrow", "scipy", "sklearn", "cvxpy"}


def test_blend_and_predict_import_only_what_they_need(oof):
    modules = imported_by(["blend oof.csv --target y --id id --save b.json"])
    assert not modules & {"cvxpy", "matplotlib", "skops", "dask", "jinja2", "sklearn.ensemble"}
    assert "sqlglot" not in modules
    modules = imported_by(["predict b.json oof.csv --out p.csv", "export b.json --to python"])
    assert not modules & {"sklearn", "cvxpy", "sqlglot"}


def test_demo():
    found = run("demo --json").json
    assert found["status"] == "optimal"
    assert found["gap"] <= 1e-8
    assert found["cross_check"]["difference"] < 1e-6
    assert found["held_out_auc"]["stack"] > 0.97
    text = run("demo").out
    assert all(f"{auc:.4f}" in text for auc in found["held_out_auc"].values())


def test_an_interrupt_is_no_traceback(monkeypatch):
    def interrupt(seed):
        raise KeyboardInterrupt

    monkeypatch.setattr(demo, "_stack", interrupt)
    result = run("demo")
    assert (result.status, result.err) == (130, "elam-cvx: interrupted\n")


@pytest.mark.parametrize("terminal", [True, False])
def test_progress_is_for_terminals(monkeypatch, terminal):
    stream = io.StringIO()
    stream.isatty = lambda: terminal
    monkeypatch.setattr(sys, "stderr", stream)
    with output.progress("Solving"):
        assert ("Solving" in stream.getvalue()) == terminal


def test_a_narrow_encoding_does_not_stop_the_output(monkeypatch):
    stream = io.TextIOWrapper(io.BytesIO(), "ascii", newline="", write_through=True)
    monkeypatch.setattr(sys, "stdout", stream)
    output.say("é\u202e")
    assert stream.buffer.getvalue() == b"\\xe9\\u202e\n"


def test_no_cell_is_a_live_formula():
    live = ["=A1", "+A1", "-1+2", "@SUM(1)", " =1", "\t1", "\uff1d1"]
    plain = ["+", "-", "-1.5e-3", "+2", "007", "a=b"]
    write_table(pd.DataFrame({"=name": [*live, *plain, "a\r=1"], "x": -1.5}), "t.csv")
    found = pd.read_csv("t.csv", dtype=str)
    assert found["'=name"].tolist() == [*("'" + cell for cell in live), *plain, "a\n=1"]
    assert set(found["x"]) == {"-1.5"}


def test_a_failed_write_leaves_the_old_file():
    def write_half():
        with atomic_path("out.txt") as temporary:
            temporary.write_text("half")
            raise OSError(28, "No space left on device")

    Path("out.txt").write_text("old")
    with pytest.raises(OSError, match=r"out\.txt"):
        write_half()
    assert {path.name: path.read_text() for path in Path().iterdir()} == {"out.txt": "old"}


def test_an_input_is_protected_under_any_name(oof):
    Path("twin.csv").hardlink_to("oof.csv")
    for name in ("twin.csv", Path("oof.csv").absolute(), "new/../oof.csv"):
        with pytest.raises(ValueError, match="would change the input"):
            check_outputs([name], ["oof.csv"])


@pytest.mark.parametrize("name", ["p.zip", "p.csv.zip", "p.csv.gz", "p.tsv.gz", "p.parquet"])
def test_the_output_has_the_format_that_its_name_states(oof, name):
    for out in ("plain.csv", name):
        assert run("blend oof.csv --target y --apply oof.csv --out", out).status == 0
    if name.endswith("parquet"):
        table = pd.read_parquet(name).astype({"id": int})
    else:
        table = pd.read_csv(name, sep="\t" if "tsv" in name else ",")
    pd.testing.assert_frame_equal(table, pd.read_csv("plain.csv"), check_dtype=False)
    assert b"part" not in Path(name).read_bytes()[:80]


def test_an_output_format_that_is_not_written_is_refused_before_the_fit(oof):
    run("blend oof.csv --target y --save b.json --apply oof.csv --out p.xlsx").assert_refused(
        "xlsx"
    )
    assert not Path("b.json").exists()


@pytest.mark.skipif(sys.platform == "win32", reason="needs /dev/stdout")
def test_a_log_that_standard_output_appends_to_keeps_its_content(oof):
    Path("log").write_text("earlier\n")
    command = "-m elam_cvx blend oof.csv --target y --apply oof.csv --out /dev/stdout"
    with open("log", "a") as log:
        subprocess.run([sys.executable, *command.split()], stdout=log, check=True)
    lines = Path("log").read_text().splitlines()
    assert lines[0] == "earlier"
    assert [line.partition(",")[0] for line in lines[1:82]] == ["id", *oof["id"]]


@pytest.mark.parametrize("name", ["p.parquet.gz", "p.parquet.zip", "p.xlsx.zip"])
def test_a_packed_format_that_is_not_written(oof, name):
    run(f"blend oof.csv --target y --id id --apply oof.csv --out {name}").assert_refused(name[1:])


def test_a_mistake_after_another_command_ends_with_its_own_status(oof):
    program = (
        f"import sys; sys.path[:] = {sys.path!r}\n"
        "from elam_cvx.cli import main\n"
        "main('blend oof.csv --target y --id id'.split())\n"
        "sys.exit(main('blend oof.csv --target z'.split()))"
    )
    assert subprocess.run([sys.executable, "-c", program], capture_output=True).returncode == 2


@pytest.mark.parametrize("command", ["blend", "fit"])
def test_help_starts_with_an_example_and_the_common_flags(command):
    text = run(f"{command} --help").out
    first_screen = "\n".join(text.splitlines()[:28])
    assert all(words in first_screen for words in (f"elam-cvx {command} ", "example:", "--apply"))
    assert text.count("\n  --apply") == text.count("\n  --ridge") == 1


def test_a_summary_leads_with_the_result_and_a_warning_is_printed_once(oof):
    model = oof.columns.drop(["id", "y", "fold"], errors="ignore")[0]
    oof.assign(**{model: 1 - oof[model]}).to_csv("oof.csv", index=False)
    result = run("blend oof.csv --target y")
    assert result.out.startswith("Optimal blend of ")
    assert (result.out + result.err).count("looks reversed") == 1
