"""Summary files built to the Bureau's layouts, with the positions written out here a second time."""

import zipfile

import pytest

import daskmr as mr
import daskmr_census as census

from .helpers import SYNC, read, values

# Record number, level, component, county, tract, block, name and units for sale.
RECORDS = [
    (1, "040", "00", "", "", "", "New Mexico", 30),
    (2, "040", "01", "", "", "", "New Mexico", 19),
    (3, "050", "00", "013", "", "", "Doña Ana County", 30),
    (4, "080", "00", "013", "000102", "", "Census Tract 1.02 (part)", 30),
    (5, "101", "00", "013", "000102", "1000", "Block 1000", 12),
    (6, "101", "00", "013", "000102", "1001", "Block 1001", 18),
]


def header_line(file_id, state, number, level, component, county, tract, block, name, _):
    line = [" "] * 500
    start = f"{file_id:6}{state[0]}{level}{component}000  {number:07}48{state[1]}{county}"
    for position, text in [
        (1, start),
        (55, tract),
        (61, block[:1] + block),
        (227, name),
        (319, f"{77:9}{88:9}"),
    ]:
        line[position - 1 : position - 1 + len(text)] = text
    return "".join(line)


def write_state(write, state=("NM", "35"), *, profile=False, times=1, encoding="latin-1"):
    file_id, segment, fields, field = ("DPST", 1, 191, 179) if profile else ("SF1ST", 44, 254, 16)
    rows = []
    for number, *_, for_sale in reversed(RECORDS):
        rows.append([file_id, state[0], "000", f"{segment:02}", f"{number:07}", *["0"] * (fields - 5)])
        rows[-1][field - 1] = str(for_sale * times)
    lines = (header_line(file_id, state, *record) for record in RECORDS)
    geo = write(f"{state[0].lower()}geo2010.sf1", *lines, encoding=encoding, end="\r\n")
    return geo, write(f"{state[0].lower()}000{segment:02}2010.sf1", *map(",".join, rows))


@pytest.mark.parametrize("options", [{}, {"profile": True}, {"encoding": "utf-8"}])
def test_a_header_is_joined_to_its_segment(write, options):
    files = write_state(write, **options)
    areas, rows = read(files, ["for_sale", "POP100"])
    assert (areas["35013"].name, areas["35013"].values) == (
        "Doña Ana County, New Mexico",
        {"for_sale": 30, "POP100": 77},
    )
    assert rows == {"used": 1, "geographic component": 1, "other level": 2, "inside a published row": 2}
    assert values(files, level="block") == {"350130001021000": 12, "350130001021001": 18}


def test_record_numbers_start_again_in_each_state_and_copies_count_once(write, tmp_path):
    files = [*write_state(write), *write_state(write, ("AZ", "04"), times=10)]
    with zipfile.ZipFile(tmp_path / "nm2010.sf1.zip", "w") as archive:
        for path in files[:2]:
            archive.write(path, path.name)
    write("nm2010.sf1.prd.packinglist.txt", "File: Packing list")
    assert values(tmp_path) == {"04013": 300, "35013": 30}


def test_an_extract_keeps_the_levels_that_have_no_name(write, tmp_path):
    files = write_state(write)
    extract = census.convert(files, tmp_path / "extract", **SYNC).path
    for level in ("080", "county", "block"):
        assert read(extract, "for_sale", level)[0] == read(files, "for_sale", level)[0]


def test_a_state_without_its_segment_is_not_passed_over(write):
    files = [*write_state(write), write_state(write, ("AZ", "04"))[0]]
    with pytest.raises(mr.InputError, match=r"azgeo2010.sf1 has no measure 'for_sale'.*segment 44"):
        values(files)
    with pytest.raises(mr.InputError, match=r"together with its geographic header \(nmgeo"):
        values(files[1])


@pytest.mark.parametrize(
    ("cut", "message"), [(0, "record 6 is repeated, or is not in"), (1, "has no record 1")]
)
def test_a_file_that_lost_its_last_line_is_an_error(write, cut, message):
    files = write_state(write)
    files[cut].write_bytes(b"".join(files[cut].read_bytes().splitlines(True)[:-1]))
    with pytest.raises(mr.InputError, match=message):
        values(files)


def test_a_bad_cell_is_placed_in_the_segment(write):
    files = write_state(write)
    files[1].write_text(files[1].read_text().replace(",12,", ",1?,"))
    with pytest.raises(mr.InputError, match=r"nm000442010.sf1, line 2, column H0050004: '1\?'"):
        values(files)


def test_the_2020_layout_with_padded_record_numbers(write):
    header = [""] * 97
    header[:9] = ["PLST", "NM", "050", "00", "00", "000", "00", "0000002", "0500000US35013"]
    header[87], header[90], header[91] = "Doña Ana County", "900", "401"
    segment = ["PLST", "NM", "000", "02", "2", *["0"] * 144, "400", "370", "30"]
    files = write("nmgeo2020.pl", "|".join(header)), write("nm000022020.pl", "|".join(segment))
    [county] = read(files, ["population", "housing_units", "vacant", "H1_002N"])[0].values()
    assert (county.name, *county.values.values()) == ("Doña Ana County, New Mexico", 900, 400, 30, 370)


def test_the_header_of_2000_is_refused(write):
    with pytest.raises(mr.InputError, match="of the kind uSF1"):
        values(write("nmgeo.uf1", header_line("uSF1", ("NM", "35"), *RECORDS[0])))
