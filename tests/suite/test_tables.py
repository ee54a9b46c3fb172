import datetime
import gzip

import numpy as np
import openpyxl
import pandas as pd
import pytest

from jaxbandits import InputError
from jaxbandits.suite.sources.tables import read_table

CLEAN = "arm,unit outcome\nNA,1.5\n007,-2\nGröße,1250\n"
NOTED = CLEAN.replace("outcome", "outcome,note")


def read(tmp_path, content):
    path = tmp_path / "data.csv"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    table = read_table(path, ["arm", "unit_outcome"], labels=["arm"])
    return list(table.text("arm")), list(table.numbers("unit_outcome"))


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , "),
        CLEAN.replace("arm,unit outcome", '"ARM","Unit-Outcome"'),
        "Spring test, final\n\n" + CLEAN.replace("\n", "\n,\n\n"),
        CLEAN.replace("\n", ',"a note\nover two lines"\n').replace(
            '"a note\nover two lines"', "note", 1
        ),
        CLEAN.replace("1250", "1.25E+03"),
        CLEAN.replace("1250", '"1,250.00"'),
        CLEAN.replace(",", ";").replace(".", ",").replace("1250", "1.250"),
        CLEAN.replace(",", ";").replace(".", ",").replace("1250", "1\u202f250"),
        CLEAN.replace("1250", "1'250.00"),
        CLEAN.replace("1.5", "150%").replace("-2", "-200.0 %").replace("1250", "125000%"),
        CLEAN.replace("007", "\ufeffarm,unit outcome\n007"),
        CLEAN.replace("007", "arm,unit outcome\n007"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", ",\n").replace(",\n", "\n", 1),
        CLEAN.replace("-2", "-2,,"),
        CLEAN.replace("NA", "NA\0"),
        NOTED.replace("-2", '-2,5" banner').replace("1.5", '1.5,"Big" week'),
        NOTED.replace("1250", '1250,"never closed'),
        NOTED.replace("-2", '-2,"Well,\nyes and no, really\n"'),
        pytest.param(NOTED.replace("-2", "-2," + "x" * 200_000), id="long note"),
    ],
)
def test_files_as_people_save_them(tmp_path, content):
    assert read(tmp_path, content) == (["NA", "007", "Größe"], [1.5, -2, 1250])


@pytest.mark.parametrize(
    ("content", "as_count", "as_measure"),
    [
        ("n\tx\n2.000\t0,25\n", 2000, None),
        ("n;x\n2.000;0,25\n", 2000, None),
        ("n;x\n2.000;0.25\n", 2, 2),
        ("n;x\n2.000;7\n", 2000, None),
        ("n;x\n2,000;7\n", 2, 2),
        ("n;x\n2,000;7\n950;7\n", 2, None),
        ("n;x\n2,000;230.0\n", 2000, None),
        ('n,x\n"2,000",0.25\n', 2000, None),
        ('n,x\n"2,000","0,25"\n', 2, 2),
        ('n,x\n2.000,"up, not significant"\n', 2, 2),
        ("n\tx\n2.000\t800\n", None, 2),
        ("n\tx\n2.000\t1\n1.000.000\t1\n", 2000, 2000),
        ("n,x\n200%,1\n0,1\n", None, 2),
        ("n,x\n200%,1\n11.33,1\n", None, None),
    ],
)
def test_marks_that_could_be_either_are_settled_or_refused(tmp_path, content, as_count, as_measure):
    (tmp_path / "data.csv").write_text(content)
    table = read_table(tmp_path / "data.csv", ["n", "x"])
    for whole, expected in ((True, as_count), (False, as_measure)):
        if expected is None:
            with pytest.raises(InputError, match="column 'n'"):
                table.numbers("n", whole=whole)
        else:
            assert table.numbers("n", whole=whole)[0] == expected


def test_a_row_like_a_header_of_scores_is_kept(tmp_path):
    (tmp_path / "data.csv").write_text("1,2\n1,2\n5,0\n")
    assert read_table(tmp_path / "data.csv", ["1", "2"]).numbers("2").tolist() == [2, 0]


def test_parquet(tmp_path, monkeypatch):
    pd.DataFrame({"Arm": [3, 4], "x": [0.5, 1]}).to_parquet(tmp_path / "data.parquet")
    table = read_table(tmp_path / "data.parquet", ["arm", "x"])
    assert list(table.text("arm")) == ["3", "4"]
    np.testing.assert_array_equal(table.numbers("x"), [0.5, 1])
    with pytest.raises(InputError, match="name the same column"):
        read_table(tmp_path / "data.parquet", ["x", "X"])
    monkeypatch.setattr("jaxbandits.suite.sources.formats.MAX_PARQUET_ROWS", 1)
    with pytest.raises(InputError, match="has 2 rows; the limit is 1"):
        read_table(tmp_path / "data.parquet", ["x"])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('arm,unit outcome\na,"1,250"\n', "row 2.*'1,250' may have a decimal mark or a thousands"),
        ("arm;unit outcome\na;7\nb;1.250\n", "row 3.*'1.250' may have a decimal mark"),
        (
            "title\n" + CLEAN.replace("-2", "two"),
            "row 4, column 'unit_outcome': 'two' is not a number",
        ),
        ("arm;unit outcome\nv1.1;7\n1.2;1.250\n", "row 3.*'1.250' may have a decimal mark"),
        (CLEAN.replace("-2", ""), "row 3.*is not a number"),
        (CLEAN.replace("-2", "inf"), "row 3.*is not a number"),
        (CLEAN.replace("007", ""), "row 3, column 'arm'.*is empty"),
        (CLEAN.replace("1.5", "1,5"), "cannot be read: row 2 has 3 fields"),
        (NOTED.replace("1.5", "1,5,"), "row 2 has 4 fields"),
        (NOTED.replace("-2", '-2,"big'), "row 3: a quotation mark"),
        (NOTED.replace("1.5", '1.5,"big').replace("-2", '-2,5"'), "row 2: a quotation mark"),
        (NOTED.replace("1.5", '1.5,"big').replace("007", '"007"'), "row 2: a quotation mark"),
        (NOTED.replace("note", '"note').replace("1.5", '1.5,5"'), "row 1: a quotation mark"),
        (CLEAN.replace("NA", '"NA').replace("007", '007"'), "row 2: a quotation mark"),
        ('note,arm,unit outcome\n"big, red,a,yes\n5",b,no\n', "row 2: a quotation mark"),
        (NOTED + ",,see below\n", "row 5, column 'arm'.*is empty"),
        (CLEAN.replace("1.5", "$1.5").replace("-2", "2 €"), "row 3.*another currency"),
        ("arm;unit outcome\na;$7\nb;$1,250\n", "row 3.*may have a decimal mark"),
        (CLEAN.replace("-2", "1$2"), "row 3.*is not a number"),
        (CLEAN.replace("-2", "#DIV/0!"), "row 3.*'#DIV/0!' is not a number"),
        (CLEAN.replace("unit outcome", "reward"), "no header with the column 'unit_outcome'"),
        ("arm,Arm,unit outcome\na,b,1\n", "should have one column 'arm', and has 2"),
        ("arm,unit outcome\n", "no rows"),
        ("", "no header"),
        (CLEAN.encode("latin-1"), "not UTF-8"),
    ],
)
def test_doubtful_files_name_the_cause(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, content)


@pytest.mark.parametrize(
    ("separator", "cells", "expected"),
    [
        (",", ["yes", "No", "Y", "n", "TRUE", "f"], [1, 0, 1, 0, 1, 0]),
        (",", ["$12.50", "-$3", "$-3", "$1,250.00", "0"], [12.5, -3, -3, 1250, 0]),
        (",", ["($3.10)", " $ (3.10)", " $ -   ", "(4)"], [-3.1, -3.1, 0, -4]),
        (",", ["£1,250", "£980"], [1250, 980]),
        (",", ["USD 12.50", "3 USD"], [12.5, 3]),
        (";", ["12,50\xa0€", "1.250,00 €", "-3€"], [12.5, 1250, -3]),
        (";", ["1.250 €", "980 €"], [1250, 980]),
        (";", ["R$ 1 250,5", "R$ 2"], [1250.5, 2]),
        (",", ["#DIV/0!", "#VALUE!", "#N/A", "#NV", "Err:502", "\\N", "2"], [np.nan] * 6 + [2]),
    ],
)
def test_answers_money_and_errors(tmp_path, separator, cells, expected):
    pd.DataFrame({"arm": "a", "x": cells}).to_csv(tmp_path / "a.csv", sep=separator, index=False)
    table = read_table(tmp_path / "a.csv", ["arm", "x"], labels=["arm"])
    np.testing.assert_array_equal(table.numbers("x", may_be_missing=True), expected)


def test_cells_that_are_not_needed_may_hold_anything():
    table = read_table(pd.DataFrame({"x": ["-", "0.5", "no data"], "y": [np.inf, 2, 0]}), "xy")
    needed = np.array([False, True, False])
    np.testing.assert_array_equal(table.numbers("x", needed=needed), [np.nan, 0.5, np.nan])
    np.testing.assert_array_equal(table.numbers("y", needed=needed), [np.nan, 2, np.nan])


def test_counts_among_text_go_by_the_other_text():
    table = read_table(pd.DataFrame({"n": ["2.000", 900], "x": ["0,5", 0.25], "y": 0.5}), "nxy")
    assert table.numbers("n", whole=True).tolist() == [2000, 900]


def test_users_own_headings(tmp_path):
    (path := tmp_path / "a.csv").write_text("Segment,arm,Spend\na,left,1\nb,left,x\n")
    names = {"arm": "segment", "outcome": "spend"}
    table = read_table(path, ["arm"], ["outcome", "segment"], names=names)
    assert list(table.cells) == ["arm", "outcome"] and list(table.text("arm")) == ["a", "b"]
    with pytest.raises(InputError, match="row 3, column 'spend'"):
        table.numbers("outcome")
    with pytest.raises(InputError, match="no header with the column 'sales'"):
        read_table(path, ["arm"], ["outcome"], names={"outcome": "sales"})
    with pytest.raises(InputError, match="did you mean 'arm'"):
        read_table(path, ["arm"], names={"arms": "segment"})


@pytest.mark.parametrize("ending", ["csv.gz", "CSV.GZ", "csv.bz2", "csv.xz", "zip", "xlsx"])
def test_packed_files_and_their_limit(tmp_path, monkeypatch, ending):
    frame, path = pd.DataFrame({"arm": "NA", "x": [0.5, 2] * 1000}), tmp_path / f"a.{ending}"
    (frame.to_excel if ending == "xlsx" else frame.to_csv)(path, index=False)
    table = read_table(path, ["arm", "x"])
    assert table.numbers("x").sum() == 2500 and set(table.text("arm")) == {"NA"}
    with monkeypatch.context() as patch:
        patch.setattr("jaxbandits.suite.sources.formats.MAX_FILE_BYTES", path.stat().st_size)
        with pytest.raises(InputError, match=r"above the limit.*once unpacked"):
            read_table(path, ["arm", "x"])
    path.write_bytes(path.read_bytes()[:-30])
    with pytest.raises(InputError, match="cannot be read"):
        read_table(path, ["arm", "x"])


def test_a_packed_file_under_a_plain_name_says_so(tmp_path):
    with pytest.raises(InputError, match=r"end its name.*\.csv\.gz"):
        read(tmp_path, gzip.compress(CLEAN.encode()))


def test_workbooks(tmp_path):
    book, path = openpyxl.Workbook(), tmp_path / "a.xlsx"
    book.active.append(["About these data"])
    sheet = book.create_sheet("March")
    day = datetime.date(2025, 3, 3)
    rows = [["007", 1.234, day], [], [3, "0,5", day], ["NA", "#DIV/0!", day], ["b", True, day]]
    for row in [[], ["A title"], ["Arm", "X", 2025], *rows]:
        sheet.append([None, *row])
    book.create_sheet("Template").append(["arm", "x", 2025])
    book.save(path)
    table = read_table(path, ["arm", "x", "2025"])
    assert list(table.text("arm")) == ["007", "3", "NA", "b"]
    assert set(table.text("2025")) == {"2025-03-03"}
    np.testing.assert_array_equal(table.numbers("x", may_be_missing=True), [1.234, 0.5, np.nan, 1])
    with pytest.raises(InputError, match="row 7, column 'x': '#DIV/0!'"):
        table.numbers("x")
    with pytest.raises(InputError, match="no header with the column 'y'"):
        read_table(path, ["arm", "y"])
    book["Template"].append(["c", 1])
    book.save(path)
    with pytest.raises(InputError, match="sheets 'March', 'Template'"):
        read_table(path, ["arm", "x"])
