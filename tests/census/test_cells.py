"""Cells that are not plain numbers."""

import pytest

import daskmr as mr

from .helpers import rank, read, values

HEADER = "GEO_ID,NAME,B25004_004E,B25004_004M"


def county(cell, margin="5"):
    return f'0500000US01001,"Autauga County, Alabama","{cell}","{margin}"'


@pytest.mark.parametrize(
    ("cells", "reason"),
    [
        (["(X)", " ( X ) ", "-888888888", "-888888888.0"], "not applicable"),
        (["-", "-666666666", "-222222222"], "too few observations"),
        (["N", "-999999999"], "too few cases to show"),
        (["", "null", "NaN"], "empty"),
    ],
)
def test_a_symbol_or_sentinel_is_missing_with_its_reason(write, cells, reason):
    for cell in cells:
        areas, rows = read(write("acs.csv", HEADER, county(cell)), "for_sale")
        assert (areas["01001"].values, areas["01001"].missing) == ({"for_sale": None}, {"for_sale": reason})
        assert rows == {f"no value ({reason})": 1}


def test_marks_and_separators_are_dropped(write):
    cells = ["12345(r678)", "12,345", "12\u00a0345", " 12345 ", "12345.0", "+12345", "1.2345E+04", "0012345"]
    path = write("a.csv", "fips,for_sale", *(f'{1001 + 2 * i},"{cell}"' for i, cell in enumerate(cells)))
    assert list(values(path).values()) == [12345] * len(cells)


def test_digits_of_every_length_are_read_exactly(write):
    numbers = [int("987654321098765"[:length]) for length in range(1, 16)]
    path = write("a.csv", "fips,for_sale", *(f"{1001 + 2 * i},{n}" for i, n in enumerate(numbers)))
    assert list(values(path).values()) == numbers


@pytest.mark.parametrize(
    ("cell", "problem"),
    [
        ("12 or so", "neither a number"),
        ("1,23", "neither a number"),
        ("0x1F", "neither a number"),
        ("inf", "neither a number"),
        ("-5", "not a count"),
        ("2.5", "not a count"),
        ("1.000", "dot separates thousands"),
        ("1.2E+06", "rounded by a spreadsheet"),
        ("9" * 17, "too large"),
    ],
)
def test_an_unreadable_cell_is_an_error_with_its_file_line_and_column(write, cell, problem):
    path = write("acs.csv", HEADER, "Geography,Name,Estimate!!For sale only,Margin", "", county(cell))
    with pytest.raises(mr.InputError, match=rf"acs\.csv, line 4, column B25004_004E: .*{problem}"):
        values(path)


def test_an_unreadable_margin_names_the_margins_column(write):
    with pytest.raises(mr.InputError, match="line 2, column B25004_004M: 'wide'"):
        values(write("acs.csv", HEADER, county(7, "wide")))


@pytest.mark.parametrize(("cell", "margin"), [("*****", 0), ("-555555555", 0), ("**", None), ("±231", 231)])
def test_margins(write, cell, margin):
    assert read(write("acs.csv", HEADER, county(7, cell)), "for_sale")[0]["01001"].margins == {
        "for_sale": margin
    }


def test_the_apis_numbers_for_open_ended_medians_are_bounds(write):
    rows = ["250001,-333333333,01,001", "2499,-333333333,01,003", "50001,900,01,005", '"250,000+",***,01,007']
    ranking = rank(write("api.csv", "B19013_001E,B19013_001M,state,county", *rows), "B19013_001E")
    assert [entry.text for entry in ranking.entries] == ["250000+", "250000+", "50001", "2500-"]
