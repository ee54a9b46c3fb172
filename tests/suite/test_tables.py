import numpy as np
import pandas as pd
import pytest

from jaxbandits import InputError
from jaxbandits.suite.sources.tables import read_table

CLEAN = "arm,unit outcome\nNA,1.5\n007,-2\nGröße,1250\n"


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
    monkeypatch.setattr("jaxbandits.suite.sources.tables.MAX_PARQUET_ROWS", 1)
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
        (CLEAN.replace("1.5", "1,5"), "cannot be read.*fields"),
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
