"""However a table was saved, it gives the clean table's values, or a message with the cause."""

import gzip
import re
import zipfile
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest

from elam_cvx.errors import BlendWarning, TooLargeError
from elam_cvx.tables.cases import read_cases
from elam_cvx.tables.columns import read_times
from elam_cvx.tables.labels import read_labels
from elam_cvx.tables.opening import read_table
from elam_cvx.tables.options import FileOptions
from elam_cvx.tables.read import text as text_reader
from elam_cvx.tables.roles import Roles
from elam_cvx.tables.scores import read_scores
from elam_cvx.tables.spelling import parse_number
from tests.support.commands import run

CLEAN = "id,y,modèle,b\n007,1,0.91,1234.5\n008,0,0.2,-0.5\n1.10,1,0.605,2.25\nNA,0,0.07,3.5\n"
IDS = ["007", "008", "1.10", "NA"]
SCORES = [[0.91, 1234.5], [0.2, -0.5], [0.605, 2.25], [0.07, 3.5]]
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",").replace("1,10", "1.10")


def cells(change):
    return re.sub(r"[^,\n]+", lambda cell: change(cell[0]), CLEAN)


def write(content, name="t.csv"):
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return name


def read(path, **options):
    cases = read_cases([path], Roles("y", id="id"), options=FileOptions(**options))
    return cases, read_scores(cases)


def assert_clean(path, **options):
    cases, scores = read(path, **options)
    (table,) = cases.tables
    assert table.text(table.find("id", "")).to_pylist() == IDS
    assert cases.y.tolist() == [1, 0, 1, 0]
    assert [name.lower() for name in scores] == ["modèle", "b"]
    assert scores.to_numpy().tolist() == SCORES


SAME = {
    "clean": CLEAN,
    **{f"separator {s!r}": CLEAN.replace(",", s) for s in (";", "\t", "|", ":", " ", "   ", ", ")},
    **{f"line end {end!r}": CLEAN.replace("\n", end) for end in ("\r\n", "\r", "\n\n", ",\n")},
    **{code: CLEAN.encode(code) for code in ("utf-8-sig", "utf-16")},
    "gzip": gzip.compress(EUROPEAN.encode("utf-16")),
    "no last line end": CLEAN.strip(),
    "decimal commas": EUROPEAN,
    "thousands points": EUROPEAN.replace("1234", "1.234"),
    "thousands spaces": EUROPEAN.replace("1234", "1\u00a0234"),
    "thousands commas": CLEAN.replace("1234.5", '"1,234.5"'),
    "quoted decimal commas": re.sub(r"(?<=,)(-?\d+)\.(\d+)", r'"\1,\2"', CLEAN),
    "percentages": re.sub(r"(?<=,[01],)[\d.]+", lambda m: f"{float(m[0]) * 100:g}%", CLEAN),
    "one percentage": CLEAN.replace("0.91", "91 %"),
    "minus sign": CLEAN.replace("-", "\u2212"),
    "brackets": CLEAN.replace("-0.5", "(0.5)"),
    "capitals": CLEAN.upper(),
    "stray spaces": cells(lambda cell: f" {cell} "),
    "quotes": cells(lambda cell: f'"{cell}"'),
    "space before quotes": cells(lambda cell: f' "{cell}"'),
    "title": "Scores, March\n\n" + CLEAN,
    "padded title": "Scores,,,\n,,,\n" + CLEAN + ",,,\n",
    "export details": "Target:,y\nRows:,4\n" + CLEAN,
    "group names": "Case,Case,Models,Models\n" + CLEAN,
    "separator line": "sep=;\n" + EUROPEAN,
    "code fence": f"```csv\n{CLEAN}```\n",
    "NumPy's header": "# " + CLEAN,
    "blank row": CLEAN.replace("008", ",,,\n  \n008"),
    "labels with a point": CLEAN.replace(",1,", ",1.0,", 1),
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", SAME)
def test_text_as_people_save_it(name):
    assert_clean(write(SAME[name]))


@pytest.mark.parametrize("stray", [False, True])
def test_a_guessed_encoding_is_named_with_its_flag(stray):
    path = write(CLEAN.encode().replace(b"007", b"\xe907") if stray else CLEAN.encode("cp1252"))
    with pytest.warns(BlendWarning, match="read as windows-1252.*--encoding") as caught:
        read(path) if stray else assert_clean(path)
    assert len(caught) == 1


def test_both_parsers_give_the_same_cells(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(text_reader.csv, "reader", _only_the_head(text_reader.csv.reader))
        fast = read_table(write("a,b\n" + "0.25,x\n" * 500))
    slow = read_table(write("a,b\n" + '0.25, "x"\n' * 500))
    for table in (fast, slow):
        assert table.numbers("a").tolist() == [0.25] * 500
        assert table.text("b").to_pylist() == ["x"] * 500


def _only_the_head(reader):
    """Python's parser, failing if it is given a whole file that Arrow's could have read."""

    class Watched:
        def __init__(self, *arguments, **options):
            self._rows = reader(*arguments, **options)

        line_num = property(lambda self: self._rows.line_num)

        def __iter__(self):
            return self

        def __next__(self):
            assert self.line_num < 400
            return next(self._rows)

    return Watched


@pytest.mark.parametrize("style", ["yyyy-mm-dd", "[h]:mm:ss", "yyyy-mm-dd hh:mm:ss", "hh:mm"])
@pytest.mark.parametrize("value", [3e6, 1e12, -1e9, -1e12, -5.5])
def test_a_workbook_with_an_impossible_date_or_duration(style, value, capfd):
    book = openpyxl.Workbook()
    for row in [["y", "a"], [0, 0.1], [1, value], [1, 0.7]]:
        book.active.append(row)
    book.active["B3"].number_format = style
    book.save("t.xlsx")
    result = run("blend t.xlsx --target y")
    if result.status:
        result.assert_refused("t.xlsx")
    assert capfd.readouterr().err == ""


def test_a_large_file_is_checked_beyond_its_first_rows(monkeypatch):
    monkeypatch.setattr(text_reader, "_HEAD_CHARACTERS", 100)
    rows = "id,a\n" + "".join(f"{k},0.{k}\n" for k in range(1, 1000))
    for last, value in (("0.25", 0.25), ("25%", 0.25), ("NA", np.nan)):
        table = read_table(write(f"{rows}1000,{last}\n"))
        np.testing.assert_equal(table.numbers("a", missing=True)[-2:], [0.999, value])
    with pytest.raises(ValueError, match="row 1001, column 'a': 'x' is not a number"):
        read_table(write(rows + "1000,x\n")).numbers("a")


def test_symbols_do_not_pass_for_another_encoding():
    assert read_table(write("Title\nid,6℃µ№\n1,0.5\n2,0.1\n")).names == ("id", "6℃µ№")


def test_options_settle_what_cannot_be_told():
    assert_clean(write(CLEAN.replace(",", "¦")), separator="¦")
    assert_clean(write(CLEAN.encode("utf-16-le")), encoding="utf-16-le")
    cyrillic = write(CLEAN.replace("modèle", "модель").encode("cp1251"))
    assert "модель" in read(cyrillic, encoding="cp1251")[1]
    path = write('a,b\n"1,234",x\n"2,500",y\n')
    with pytest.raises(ValueError, match=r"row 2, column 'a': '1,234'.*--decimal"):
        read_table(path).numbers("a")
    for mark, expected in ((".", [1234, 2500]), (",", [1.234, 2.5])):
        assert read_table(path, options=FileOptions(decimal=mark)).numbers("a").tolist() == expected


def test_other_columns_tell_thousands_from_decimals():
    assert read_table(write("a;b\n1.234;0,5\n980;1,25\n")).numbers("a").tolist() == [1234, 980]
    assert read_table(write("a;b\n1.234;0.5\n980;1.25\n")).numbers("a").tolist() == [1.234, 980]


def test_numbers_read_back_exactly_in_every_spelling():
    rng = np.random.default_rng(0)
    for value in np.round(rng.normal(size=200) * 10.0 ** rng.integers(0, 8, 200), 2).tolist():
        english = f"{value:,.2f}"
        assert parse_number(english, ".") == value
        assert parse_number(english.translate(str.maketrans(".,", ",.")), ",") == value
        assert parse_number(f"{value:.17e}", ".") == value
    for text in ("", "-", "e5", "1.2.3", "1,23", "12 34", "1_000", "0x10", "2024-01-31", "5%%"):
        assert parse_number(text, ".") is None


def clean_frame():
    return pd.read_csv(write(CLEAN), dtype={"id": str}, keep_default_na=False)


def test_parquet_zip_and_workbook():
    clean_frame().astype({"y": bool}).to_parquet("t.parquet")
    assert_clean("t.parquet")
    clean_frame().to_csv("t.csv.zip", index=False)
    assert_clean("t.csv.zip")
    with pd.ExcelWriter("t.xlsx") as book:
        pd.DataFrame({"Notes": ["see next"]}).to_excel(book, sheet_name="About")
        clean_frame().to_excel(book, sheet_name="Data", index=False, startrow=2, startcol=1)
    assert_clean("t.xlsx")


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("kind", ["parquet", "xlsx", "csv"])
def test_any_damage_is_reported_with_the_file_name(kind):
    writer = getattr(clean_frame(), "to_excel" if kind == "xlsx" else f"to_{kind}")
    writer(f"sound.{kind}", index=False)
    sound, rng, messages = Path(f"sound.{kind}").read_bytes(), np.random.default_rng(0), []
    for _ in range(100):
        damaged = bytearray(sound)
        damaged[rng.integers(len(sound))] = rng.integers(256)
        try:
            read(write(bytes(damaged), "damaged"))
        except ValueError as error:
            messages.append(str(error))
    assert len(messages) > 10
    assert [message for message in messages if not message.startswith("damaged")] == []


def test_ids_that_parquet_keeps_as_a_range():
    pd.DataFrame({"a": [0.5, 0.2]}, pd.RangeIndex(5, 7, name="id")).to_parquet("t.parquet")
    assert read_table("t.parquet").text("id").to_pylist() == ["5", "6"]


def test_two_likely_sheets_need_a_choice():
    with pd.ExcelWriter("t.xlsx") as book:
        clean_frame().assign(b=0.5).to_excel(book, sheet_name="Old", index=False)
        clean_frame().to_excel(book, sheet_name="New", index=False)
    with pytest.raises(ValueError, match=r"'Old', 'New'.*--sheet"):
        read("t.xlsx")
    assert_clean("t.xlsx", sheet="new")


def test_rules_and_totals_are_left_out_aloud():
    with pytest.warns(BlendWarning, match="row 2, which has only dashes"):
        assert_clean(write(CLEAN.replace("007", ",-,%,---\n007")))
    with pytest.warns(BlendWarning, match="row 6.*'Total'"):
        assert_clean(write(CLEAN + "Total,2,1.785,1239.75\n"))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("id,y,a\n", "no rows"),
        (CLEAN.partition("\n")[2], "no header"),
        (CLEAN.replace(",b", ",modèle"), "two columns named 'modèle'"),
        (CLEAN.replace("0.2", "about 0.2"), "row 3, column 'modèle': 'about 0.2' is not a number"),
        ("Title\n\n" + CLEAN.replace("0.2", "n/a"), "row 5, column 'modèle'.*missing"),
        (CLEAN.replace("008", "\n008").replace("0.2", ""), "row 4, column 'modèle'.*missing"),
        (CLEAN.replace("0.2", "inf"), "row 3, column 'modèle'.*infinite"),
        (CLEAN.replace("0.2", '"0,2"'), "row 3, column 'modèle'.*decimal mark"),
        (CLEAN.replace("0.2", "20").replace("0.91", "91%"), "row 3.*among percentages"),
        (CLEAN.replace(",-0.5", ""), "row 3 has 3 cells"),
        (CLEAN.replace("0.2", "0,2"), "row 3 has 5 cells"),
        (CLEAN.replace("-0.5", '"-0.5'), "row 3: a quote is never closed"),
        (CLEAN.replace("008,0", "008,2"), "row 3, column 'y'.*more than two labels"),
        (CLEAN.replace("008,0", "008,?"), "row 3, column 'y': the label is missing"),
        (CLEAN.replace(",0,", ",1,"), "every label is '1'"),
        (CLEAN.replace(",0,", ",2,"), "'1' and '2'.*--positive"),
        (CLEAN.replace("id,y", "id,yy"), "no column 'y'.*Did you mean 'yy'"),
        (gzip.compress(CLEAN.encode())[:-12], "damaged or cut short"),
        (b"PK\x03\x04 and no more", "damaged or cut short"),
        (b"PAR1\x00 and no more", "damaged Parquet"),
        (bytes(range(256)) * 4, "is not"),
    ],
)
def test_faults_are_named(content, message):
    with pytest.raises(ValueError, match=f"^t.csv.*{message}"):
        read(write(content))


@pytest.mark.parametrize(
    ("labels", "positive", "classes"),
    [
        ("1 0 1", None, [0, 1]),
        ("+1 -1 1.0", None, [-1, 1]),
        ("TRUE false True", None, ["false", "TRUE"]),
        ("Yes no YES.", None, ["no", "Yes"]),
        ("+ - +", None, ["-", "+"]),
        ("Bad good BAD", "bad", ["good", "Bad"]),
        ("0 1 0", "0", [1, 0]),
        ("true false true", "1", ["false", "true"]),
    ],
)
def test_labels(labels, positive, classes):
    table = read_table(write("y\n" + labels.replace(" ", "\n")), wanted=["y"])
    y, found = read_labels(table, "y", positive)
    assert (y.tolist(), found) == ([1, 0, 1], classes)


@pytest.mark.parametrize(
    "times",
    [
        "2024-02-01|2024-01-13|2024-03-01 10:00",
        "01/02/2024|13/01/2024|01/03/2024",
        "2/1/2024|1/13/2024|3/1/2024",
        "1 Feb 2024|13 Jan 2024|1 Mar 2024",
        "10|9|11.5",
    ],
)
def test_times_are_put_in_order(times):
    table = read_table(write("t,a\n" + times.replace("|", ",x\n") + ",x"), wanted=["t"])
    assert read_times(table, "t").tolist() == [1, 0, 2]


def test_dates_of_unknown_order_are_refused():
    with pytest.raises(ValueError, match=r"row 2.*day first or month first"):
        read_times(read_table(write("t,a\n01/02/2024,1\n02/01/2024,2\n")), "t")


def test_size_is_checked_before_unpacking(monkeypatch):
    large = "a,b\n" + "0,1\n" * 50_000
    pd.read_csv(write(large)).to_parquet("t.parquet")
    with zipfile.ZipFile("t.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("t.csv", large)
    book = openpyxl.Workbook()
    book.active["A1"] = book.active["ZZ900"] = "far apart"
    book.save("t.xlsx")
    monkeypatch.setenv("ELAM_CVX_MAX_BYTES", "1e5")
    for path in ("t.csv", write(gzip.compress(large.encode()), "t.gz"), "t.zip", "t.parquet"):
        with pytest.raises(TooLargeError, match=r"100,000 bytes.*ELAM_CVX_MAX_BYTES"):
            read_table(path)
    with pytest.raises(TooLargeError):
        read_table("t.xlsx")


def test_too_many_columns():
    names = ",".join(f"m{k}" for k in range(20_001))
    with pytest.raises(TooLargeError, match="20,001 columns"):
        read_table(write(names + "\n"))


@pytest.mark.parametrize(
    ("late", "has_fractions"),
    [("7", False), ("-7.0", False), ("NA", False), ("0,5", True), ("5e-1", True), ("5%", True)],
)
def test_the_schema_looks_beyond_the_first_rows(late, has_fractions):
    table = read_table(write("id;a\n" + "x;1\n" * 3_000 + f"x;{late}\n"))
    assert table.schema.columns["a"].has_fractions == has_fractions
    assert (table.numbers("a", missing=True)[-1] == 0.5) == (late in ("0,5", "5e-1"))
