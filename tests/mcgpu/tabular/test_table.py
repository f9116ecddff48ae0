import numpy as np
import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mcgpu import InputError
from mcgpu.tabular import read_table


@pytest.fixture
def table(tmp_path):
    def read(text):
        (tmp_path / "table.csv").write_bytes(text.encode())
        return read_table(tmp_path / "table.csv")

    return read


@pytest.mark.parametrize(
    "text",
    [
        "mua,musp\n0.5,12\n1.25,8.5\n",
        "\ufeffMUA ,MUSP \r\n0.5, 12\r\n\r\n1.25, 8.5\r\n,\r\n",
        "μa;μs′;\r0,5;12;\r1,25;8,5;",
        '"mua","musp"\n"0,5","12"\n"1,25","8,5"\n',
        "Phantoms, batch 3\n\nname\tmus'\tmu_a\nmilk 1\t12\t0.5\nmilk 2\t8.5\t1.25\nend of data\n",
        "# mua musp\n  0.5   12\n# the second\n 1.25  8.5\n",
        "mua (1/mm)  musp (1/cm)\n0,05 12\n0,125 8,5\n",
        "mua_per_mm,musp [mm⁻¹]\n5e-2,1.2\n0.125,0.85\n",
        "sep=;\nOptical;\nmua;musp\n1/m;1/cm\n50;12\n125;8.5\n",
        '"mua\n(1/mm)",musp,note\n0.05,12,"two\nlines"\n0.125,8.5,2" cuvette\n',
        "musp, mua\n12, 0.5\n8.5, 1.25\n",
        "Operator,Ann\nRuns,2\nmua,musp\n0.5,12\n1.25,8.5\n",
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(table, text):
    found = table(text)
    np.testing.assert_allclose(found.numbers(found.require("mua"), "1/cm"), [0.5, 1.25])
    np.testing.assert_allclose(found.numbers(found.require("musp"), "1/cm"), [12, 8.5])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "no table of numbers"),
        ("a,b\n", "no table of numbers"),
        ("a,b\nabout 1,2\n3,4\n5,6\n", "line 2, column 'a': 'about 1' is not a number"),
        ("a,b\n,2\n3,4\n5,6\n", "line 2, column 'a': a number is missing"),
        ("a,b\n1,2\n3,4\n5\n", "line 4, column 'b': a number is missing"),
        ("a,b\n1,2\n3,#DIV/0!\n5,6\n", "line 3, column 'b': a number is missing"),
        ("a,b\n1,2\na,b\n3,4\n", "line 3, column 'a': 'a' is not a number"),
        ("a,b\n1,5,2,5\n3,5,4,5\n", "decimal commas"),
        ("a;b\n1,5;2,5\n3,5;1.234\n", "line 3, column 'b': '1.234' is ambiguous"),
        ("a\tb\n450\t1,234\n451\t987\n", "decimals or thousands"),
        ("a,b,b\n1,2,3\n", "2 columns named 'b'"),
        ("a,c\n1,2\n", "no column 'b'"),
        ("a,b (OD)\n1,2\n", "cannot convert 'OD' to 1/cm"),
    ],
)
def test_what_cannot_be_read_safely_is_refused_with_its_cause(table, text, cause):
    with pytest.raises(InputError, match=cause):
        found = table(text)
        found.numbers(found.require("a"))
        found.numbers(found.require("b"), "1/cm")


def test_a_single_column_and_labels_that_look_like_numbers(table):
    assert table("mua\n0.5\n2\n").numbers(0).tolist() == [0.5, 2]
    assert table("id,mua\n007,0.5\n1.10,2\n").text(0) == ["007", "1.10"]


def test_a_workbook_gives_its_one_table_or_the_sheet_asked_for(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Notes on the measurement"])
    rows = [["Batch 3"], [], [None, "mua", "musp"], [None, 0.1 + 0.2, 12], [None, 1e-7, 8.5]]
    data = book.create_sheet("data")
    for row in rows:
        data.append(row)
    book.save(tmp_path / "book.xlsx")
    found = read_table(tmp_path / "book.xlsx")
    assert found.numbers(found.require("mua")) == pytest.approx([0.3, 1e-7], rel=1e-14)
    assert found.lines == [4, 5]

    book.copy_worksheet(data)
    book.save(tmp_path / "book.xlsx")
    with pytest.raises(InputError, match="choose one"):
        read_table(tmp_path / "book.xlsx")
    assert len(read_table(tmp_path / "book.xlsx", sheet="data")) == 2


@given(
    rows=st.lists(st.tuples(*[st.floats(-1e9, 1e9)] * 3), min_size=1, max_size=20),
    style=st.sampled_from([",.", ";.", ";,", "\t.", "\t,", " .", " ,"]),
    title=st.sampled_from(["", "Run 7\n\n", "# saved 2024-01-02\n"]),
)
def test_numbers_survive_any_separator_and_decimal_mark(tmp_path_factory, rows, style, title):
    lines = [style[0].join(f"{x:.16e}".replace(".", style[1]) for x in row) for row in rows]
    path = tmp_path_factory.mktemp("table") / "table.txt"
    path.write_text(title + "\n".join([style[0].join("xyz"), *lines]))
    found = read_table(path)
    assert list(zip(*(found.numbers(found.require(name)) for name in "xyz"), strict=True)) == rows
