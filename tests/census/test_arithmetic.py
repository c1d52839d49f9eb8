"""Nothing counts twice, nothing missing is zero, and only counts are summed."""

import math
import random

import pytest

import daskmr as mr
from daskmr_census.geography.counties import counties_in
from daskmr_census.geography.levels import BLOCK
from daskmr_census.geography.names import area_name, tidy

from .helpers import for_sale, rank, read, values

LEVELS = {2: "040", 5: "050", 11: "140", 12: "150", 15: "100"}


def table(write, name, rows, columns="B25004_004E,B25004_004M"):
    """A file from {code: cells}."""
    lines = (f"{LEVELS[len(code)]}0000US{code},{cells}" for code, cells in dict(rows).items())
    return write(name, f"GEO_ID,{columns}", *lines)


# The tracts of three small counties in 2020, each with its number of block groups.
BLOCK_GROUPS = {"15005031900": 1, "30069000100": 1, "30001000100": 2, "30001000200": 4, "30001000300": 4}


def all_parts(code):
    """The areas that an area is made of; None if there is no list of them."""
    if len(code) == 2:
        return [county for county in counties_in(2020) if county.startswith(code)]
    if len(code) == 5:
        return [tract for tract in BLOCK_GROUPS if tract.startswith(code)]
    return [f"{code}{group + 1}" for group in range(BLOCK_GROUPS[code])] if len(code) == 11 else None


def naive_leaves(rows, code):
    """The rows that stand for an area: its own if it has a number, else those for each area inside it."""
    if rows.get(code, (None,))[0] is not None:
        return [rows[code]]
    inside = all_parts(code) if len(code) < 12 else sorted(c for c in rows if c[:12] == code != c)
    if not any(other.startswith(code) and other != code for other in rows):
        return [(None, None)]
    return [row for part in inside for row in naive_leaves(rows, part)]


@pytest.mark.parametrize("seed", range(10))
def test_any_mix_of_levels_copies_and_gaps_matches_a_naive_sum(write, monkeypatch, seed):
    monkeypatch.setattr(mr, "pack_splits", lambda parts, weight: [[part] for part in parts])
    chance = random.Random(seed)
    rows = {}
    for _ in range(chance.choice([15, 60])):
        block = chance.choice(all_parts(chance.choice([*BLOCK_GROUPS]))) + chance.choice(
            ["000", "001", "999"]
        )
        code = block[: chance.choices(list(LEVELS), [1, 2, 8, 30, 100])[0]]
        rows[code] = chance.choice([None, 0, 0, *range(1, 20)]), chance.randrange(30)
    shares = [chance.sample(sorted(rows), len(rows) // 2) for _ in range(2)]
    shares.append([code for code in rows if code not in shares[0]])
    cells = {code: "-,**" if value is None else f"{value},{margin}" for code, (value, margin) in rows.items()}
    files = [
        table(write, f"{i}.csv", {code: cells[code] for code in share}) for i, share in enumerate(shares)
    ]
    for level, length in (("state", 2), ("county", 5), ("tract", 11), ("block_group", 12)):
        areas, _ = read(files, "for_sale", level, year=2020)
        assert list(areas) == sorted({code[:length] for code in rows if len(code) >= length})
        for code, area in areas.items():
            leaves = naive_leaves(rows, code)
            known = [leaf for leaf in leaves if leaf[0] is not None]
            if not known:
                assert area["for_sale"] is None
                continue
            largest_zero = max((margin for value, margin in known if value == 0), default=0)
            assert area["for_sale"] == sum(value for value, _ in known)
            assert area.margins["for_sale"] == pytest.approx(
                math.hypot(largest_zero, *(m for v, m in known if v))
            )
            assert bool(area.bounds) == (len(known) < len(leaves))


@pytest.mark.parametrize("per", [None, "vacant"])
def test_the_largest_blocks_are_the_head_of_the_whole_ranking(write, per):
    chance = random.Random(2)
    cells = [*map(str, range(6)), "N", "3+"]
    counties = ["01001", "01003", "01999", "02000", "02013"]
    rows = {f"{c}020100{1000 + i}": ",".join(chance.choices(cells, k=2)) for c in counties for i in range(40)}
    path = table(write, "a.csv", rows, "for_sale,vacant")
    whole, top, by_state = (
        rank(path, "for_sale", per=per, level="block", **cut)
        for cut in ({}, {"top": 7}, {"top_per_state": 3})
    )
    assert top.entries == whole.entries[:7]
    assert by_state.entries == [
        e for s in ("AK", "AL") for e in [e for e in whole.entries if e.state == s][:3]
    ]
    for group in ("Census Rows", "Census Areas", "Census Areas by State"):
        assert top.counters[group] == by_state.counters[group] == whole.counters[group]


def test_blocks_named_many_at_a_time_have_the_names_that_each_would_get_alone(write):
    chance = random.Random(4)
    forms = [
        "",
        "Block {n}",
        "Block {n}, Block Group {g}, Census Tract 1, Doña Ana County, New Mexico",
        "Block {n}; Block Group {g}; Census Tract 1; DoÃ±a Ana County; New Mexico",
        "Block 9, Somewhere, Else County, NM",
        "x",
    ]
    given = {f"35013000100{n}": chance.choice(forms).format(n=n, g=n // 1000) for n in range(1950, 2050)}
    path = table(write, "a.csv", {code: f'"{name}",1' for code, name in given.items()}, "NAME,for_sale")
    expected = [area_name(BLOCK, code, tidy(name.encode()), own=True) for code, name in given.items()]
    assert [area.name for area in read(path, "for_sale", "block")[0].values()] == expected


@pytest.mark.parametrize("county", ["Doña Ana County", "Dona Ana Co."])
def test_a_county_of_blocks_has_the_name_that_they_give_it(write, county):
    rows = {"350130001001000": f'"Block 1000, Block Group 1, Census Tract 1, {county}, New Mexico",1'}
    assert for_sale(table(write, "a.csv", rows, "NAME,for_sale")).entries[0].name == f"{county}, New Mexico"


def test_a_sum_with_a_missing_part_is_a_lower_bound(write):
    path = table(write, "a.csv", {"01001020100": "40,3", "01001020200": "N,N", "01003010100": "N,N"})
    ranking = for_sale(path)
    assert [entry.text for entry in ranking.entries] == ["40+"]
    assert ranking.counters["Job Counters"] == {"CountiesReviewed": 2, "CountiesAdded": 1}
    assert "no value, which is not zero: 1 of the counties" in ranking.notes[1]


def test_a_state_is_whole_only_with_all_its_counties(write):
    path = table(write, "a.csv", dict.fromkeys(["10001", "10003", "10005", "44001"], "1,1"))
    assert [(e.name, e.text) for e in rank(path, "for_sale", level="state").entries] == [
        ("Delaware", "3"),
        ("Rhode Island", "1+"),
    ]
    assert str(rank(path, "for_sale", state=["de", "Rhode Island", "4"]).coverage) == (
        "4 of 23 counties; none from AZ; some missing in RI"
    )


@pytest.mark.parametrize(
    ("again", "shown"), [("6,2", "6 ± 2"), ("5,3", "5 ± 3"), ("(X),(X)", "not applicable")]
)
def test_an_area_that_comes_twice_must_say_the_same(write, again, shown):
    files = [
        table(write, name, {"01001020100": cells}) for name, cells in [("a.csv", "5,2"), ("b.csv", again)]
    ]
    message = rf"Census Tract 201, Autauga County, Alabama .* is 5 ± 2 in .*a.csv but {shown} in .*b.csv"
    with pytest.raises(mr.InputError, match=message):
        values(files)


def test_an_area_twice_in_one_file(write):
    assert read(write("a.csv", "fips,for_sale", "01001,5", "01003,1", "1001,5"), "for_sale")[1] == {
        "used": 2,
        "duplicate": 1,
    }
    with pytest.raises(mr.InputError, match="more than once with different values"):
        values(write("a.csv", "fips,for_sale", "01001,5", "01001,6"))


@pytest.mark.parametrize(
    "files",
    [
        {"ACSDT5Y2022.B25004-Data.csv": "B25004_004E", "ACSDT5Y2023.B25004-Data.csv": "B25004_004E"},
        {"ACSDT1Y2023.B25004-Data.csv": "B25004_004E", "ACSDT5Y2023.B25004-Data.csv": "B25004_004E"},
        {"DEC_10_SF1_H5.csv": "D004", "DEC_10_DP_DPDP1.csv": "HD01_S174"},
        {"a.csv": "HD01_S174", "b.csv": "DP1_0152C"},
        {"a.csv": "H0050004", "b.csv": "B25004_004E"},
        {"a.csv": "H0050004", "b.csv": "H5_004N"},
        {"a.csv": "for_sale", "b.csv": "DP1_0152C"},
        {"vacancy_2010.csv": "for_sale", "vacancy_2020.csv": "for_sale"},
    ],
)
def test_mixed_years_or_products_are_refused(write, files):
    paths = [
        table(write, name, {f"0100{i}": 1}, column)
        for i, (name, column) in zip("13", files.items(), strict=True)
    ]
    with pytest.raises(mr.InputError, match="different years or products"):
        values(paths)


def test_a_column_of_years_must_hold_one_year(write):
    with pytest.raises(mr.InputError, match=r"line 3, column year: .* from 2010, this one from '2020'"):
        values(write("a.csv", "fips,year,for_sale", "01001,2010,5", "01003,2020,6"))


def test_the_same_code_means_another_line_in_2000(write):
    cells = {"01001": "3,4"}, "H005003,H005004"
    assert values(table(write, "DECENNIALSF12000.H005-Data.csv", *cells)) == {"01001": 3}
    unnamed = table(write, "a.csv", *cells)
    assert (values(unnamed, year=2010), values(unnamed, year=2000)) == ({"01001": 4}, {"01001": 3})
    with pytest.raises(mr.InputError, match=r"does not state its year.*Pass --year"):
        values(unnamed)
    labels = 'Geography,Total!!For sale only,"Total!!Rented or sold, not occupied"'
    assert values(write("b.csv", "GEO_ID,H005003,H005004", labels, "0500000US01001,3,4")) == {"01001": 3}


def test_areas_that_do_not_nest_are_ranked_only_as_they_are(write):
    rows = ["1600000US0100124,7", "310M600US10100,8", "5001800US01ZZ,9", "860Z200US01001,10"]
    path = write("a.csv", "GEO_ID,for_sale", *rows)
    with pytest.raises(mr.InputError, match=r"do not add up to counties.*--level place"):
        values(path)
    found = [values(path, level=level) for level in ("place", "cbsa", "500", "zcta")]
    assert found == [{"0100124": 7}, {"10100": 8}, {"01ZZ": 9}, {"01001": 10}]
    areas, counted = read([path, table(write, "b.csv", {"01001": 1}, "for_sale")], "for_sale")
    assert (areas["01001"]["for_sale"], counted) == (1, {"used": 1, "other level": 4})


def test_towns_add_up_to_their_county_but_not_together_with_its_tracts(write):
    towns = ["0600000US2502300170,4", "0600000US2502308085,5", "0600000US2500103690,2"]
    areas, counted = read(write("a.csv", "GEO_ID,for_sale", *towns, "1400000US25023500101,9"), "for_sale")
    assert {code: area["for_sale"] for code, area in areas.items()} == {"25001": 2, "25023": 9}
    assert counted == {"used": 2, "inside a published row": 2}


@pytest.mark.parametrize(
    "column",
    [
        "B19013_001E",
        "B25077_001E",
        "B19013A_001E",
        "B25138_001E",
        "B15013_002E",
        "P053001",
        "P013001",
        "HD01_S178",
        "HD02_S174",
        "DP1_0152P",
        "DP04_0003PE",
        "B25004_004M",
        "median_rent",
        "pctVacant",
        "vacancy_rate",
        "avg size",
        "INTPTLAT",
    ],
)
def test_statistics_are_never_summed(write, column):
    path = table(write, "a.csv", {"01001020100": 5, "01001020200": 6}, column)
    with pytest.raises(mr.InputError, match="cannot be summed from tracts to counties"):
        values(path, column, summable=True)
    assert list(values(path, column, "tract").values()) == [5, 6]


def test_a_published_median_is_used_and_its_tracts_are_not(write):
    path = table(write, "a.csv", {"01001": 50, "01001020100": 5, "01003010100": 6}, "B19013_001E")
    areas, counted = read(path, "median_household_income")
    assert [area["median_household_income"] for area in areas.values()] == [50, None]
    assert counted == {"used": 1, "other level": 2}


@pytest.mark.parametrize(
    ("column", "cell", "message"),
    [
        ("DP04_0089E", 5, "whether DP04_0089E is a count"),
        ("HH_inc", 5, "whether HH_inc is a count"),
        ("households", 2.5, "has decimals"),
    ],
)
def test_a_column_of_unknown_kind_is_summed_only_when_vouched_for(write, column, cell, message):
    path = table(write, "a.csv", {"01001020100": cell, "01001020200": 1}, column)
    with pytest.raises(mr.InputError, match=f"{message}.*--summable"):
        values(path, column)
    assert values(path, column, summable=True) == {"01001": cell + 1}


def test_tables_are_joined_by_area_and_a_gap_in_one_makes_a_bound(write):
    tracts = ["30007000100", "30007000200"]
    vacancy = table(write, "DEC_10_SF1_H5.csv", {tracts[0]: "1,2,3"}, "D004,D007,D008")
    table(write, "DEC_10_SF1_H3.csv", dict.fromkeys(tracts, 50), "D001")
    [county] = read(vacancy.parent, ["all_other_vacant", "housing_units"])[0].values()
    assert (county.values, county.bounds) == (
        {"all_other_vacant": 5, "housing_units": 100},
        {"all_other_vacant": "at least"},
    )
    assert "DEC_10_SF1_H3.csv" in for_sale(vacancy.parent).notes[1]


def test_an_extract_that_lacks_the_measure_is_not_passed_over(write):
    files = write("a.csv", "fips,for_sale", "01001,5"), write("b.csv", "fips,for_rent", "04013,5")
    with pytest.raises(mr.InputError, match=r"b.csv has no measure 'for_sale'"):
        values(files)


def test_an_unknown_measure_lists_what_there_is(write):
    path = table(write, "a.csv", {"01001": "1,2"})
    with pytest.raises(mr.InputError, match=r"Did you mean for_sale\? .*measures are for_sale.*B25004_004E"):
        values(path, "for_sail")
