"""The published answers for the Bureau's FactFinder downloads, and for extracts made from its files."""

import csv
from collections import Counter
from pathlib import Path

import pytest

import daskmr as mr

from .helpers import balanced, for_sale, leaders, rank, read, total, values

TRACTS = "aff-dp1-2010-tracts"
STATES = "aff/dp1-2010-states/aff_download_2010_dp1_states.zip"
CALIFORNIA = "aff/dp1-2010-ca-counties"
BALTIMORE = "aff/sf1-2010-baltimore-block-groups"
COMPARISON = "aff/gctph1-2010-us-counties"
DERIVED = "derived/county_vacancy_2010_partial.csv"
KINDS = ["for_rent", "rented_not_occupied", "for_sale", "sold_not_occupied", "seasonal", "all_other_vacant"]
HOUSING = ["housing_units", "occupied", "vacant", *KINDS]

# Each state's tracts, counties and units for sale.
BY_STATE = """AK 167 29 2876, AL 1181 67 35903, AR 686 75 18500, AZ 1526 15 64407, CO 1249 64 32673,
CT 833 8 15564, DE 218 3 5985, GA 1969 159 83852, HI 351 5 4277, IA 825 99 18405, ID 298 44 12814,
IN 1511 92 46410, KS 770 105 16286, KY 1115 120 27286, LA 1148 64 21480, MA 1478 14 25038, MD 1406 24 32883,
ME 358 16 9711, MN 1338 87 30726, MO 1393 115 44200, MS 664 82 16886, MT 271 56 5964, NC 2195 100 71693,
ND 205 53 2734, NE 532 93 9167, NH 295 10 7521, NJ 2010 21 39260, NM 499 33 11050, NV 687 17 32949,
OK 1046 77 22671, OR 834 36 24191, RI 244 5 5171, SC 1103 46 36523, SD 222 66 3696, TN 1497 95 47274,
UT 588 29 14580, VA 1907 134 44881, VT 184 14 3598, WA 1458 39 41417, WI 1409 72 34219, WV 484 55 10381,
WY 132 23 3376"""


def test_the_tracts_of_42_states_give_the_county_ranking(real):
    ranking = for_sale(real / TRACTS)
    assert ranking.counters["Job Counters"] == {"CountiesReviewed": 2361, "CountiesAdded": 2355}
    assert balanced(ranking.counters) == {"used": 38286}
    assert total(ranking) == 1_038_478
    assert [(entry.code, entry.value) for entry in ranking.entries[:6]] == [
        ("04013", 39090),
        ("32003", 26963),
        ("53033", 12750),
        ("13121", 11267),
        ("04019", 7531),
        ("37119", 7530),
    ]
    assert str(ranking.coverage) == "2,361 of 3,143 counties; none from CA, DC, FL, IL, MI, NY, OH, PA, TX"


def test_every_tract_is_consistent_and_each_state_has_its_published_sum(real):
    tracts = read(real / TRACTS, HOUSING, "tract")[0].values()
    assert all(tract["housing_units"] == tract["occupied"] + tract["vacant"] for tract in tracts)
    assert all(tract["vacant"] == sum(tract[kind] for kind in KINDS) for tract in tracts)
    first, second = sorted(tracts, key=lambda tract: -tract["for_sale"])[:2]
    assert (first.name, first["for_sale"], second["for_sale"]) == (
        "Census Tract 67, Clark County, Nevada",
        6254,
        770,
    )
    published = {
        state.state: state["for_sale"] for state in read(real / STATES, "for_sale", "state")[0].values()
    }
    for state, *counts in map(str.split, BY_STATE.split(",")):
        own = [tract for tract in tracts if tract.state == state]
        found = len(own), len({tract.code[:5] for tract in own}), sum(tract["for_sale"] for tract in own)
        assert found == tuple(map(int, counts))
        assert found[2] == published[state]


def test_tracts_and_counties_add_up_to_every_housing_count_of_the_state_rows(real):
    summed, _ = read([real / TRACTS, real / CALIFORNIA], HOUSING, "state")
    published, _ = read(real / STATES, HOUSING, "state")
    assert len(summed) == 43
    for code, state in summed.items():
        assert (state.values, state.bounds, state.summed) == (published[code].values, {}, True)


def test_the_demo_table_is_what_the_tract_and_county_files_add_up_to(real):
    demo = Path(__file__).parents[2] / "examples" / "data" / "counties-2010.csv"
    measures = ["population", "housing_units", "vacant", "for_rent", "for_sale", "seasonal"]
    sources = (demo, [real / TRACTS, real / CALIFORNIA])
    table, summed = ({c: (a.name, a.values) for c, a in read(s, measures)[0].items()} for s in sources)
    assert table == summed


def test_the_nation_keeps_its_first_published_counts(real):
    source = real / "aff/dp1-2010-us"
    [nation] = read(source, ["housing_units", "occupied", "vacant", "for_sale"], "nation")[0].values()
    assert (nation.name, *nation.values.values()) == (
        "United States",
        131_704_730,
        116_716_292,
        14_988_438,
        1_896_796,
    )
    rate = rank(source, "for_sale", per="owner_occupied + for_sale + sold_not_occupied", level="nation")
    assert round(100 * total(rate), 2) == 2.42
    assert total(rank(source, "homeowner_vacancy_rate", level="nation")) == 2.4


def test_the_downloaded_zip_of_states_names_puerto_rico_and_the_nation_leaves_it_out(real):
    states = rank(real / STATES, "for_sale", level="state")
    assert total(states) == 1_924_978
    assert leaders(states) == [("Florida", 198_232), ("California", 154_775), ("Texas", 121_430)]
    assert str(states.coverage) == "51 of 51 states (with DC); also Puerto Rico"
    assert values(real / STATES, level="state", state="PR") == {"72": 28_182}
    nation = rank(real / STATES, "for_sale", level="nation")
    assert (total(nation), nation.entries[0].bound) == (1_896_796, None)
    assert balanced(nation.counters) == {"used": 51, "not in the national total": 1}


def test_geographic_components_are_dropped(real):
    states = rank(real / "aff/dp1-2010-state-components", "for_sale", level="state")
    assert total(states) == 1_924_978
    assert balanced(states.counters) == {"used": 52, "geographic component": 936}


def test_a_downloaded_folder_is_read_with_its_metadata_and_notes(real):
    ranking = for_sale(real / CALIFORNIA)
    assert (len(ranking.entries), total(ranking)) == (58, 154_775)
    assert leaders(ranking) == [
        ("Los Angeles County, California", 26_808),
        ("Riverside County, California", 18_417),
        ("San Bernardino County, California", 12_138),
    ]
    assert str(ranking.coverage) == "58 of 3,143 counties; only from CA"


def test_new_mexico_is_latin_1_and_counts_once_when_given_twice(real):
    ranking = for_sale([real / "aff/dp1-2010-nm-tracts", *(real / TRACTS).glob("NM_*")])
    assert (len(ranking.entries), total(ranking)) == (33, 11_050)
    assert [entry.value for entry in ranking.entries[:3]] == [3294, 1150, 894]
    assert "Doña Ana County, New Mexico" in {entry.name for entry in ranking.entries}
    assert balanced(ranking.counters) == {"used": 499, "duplicate": 499}


def test_baltimore_block_groups_by_code_and_by_name(real):
    vacancy = real / BALTIMORE / "DEC_10_SF1_H5_with_ann.csv"
    expected = [46_782, 15_764, 962, 5211, 979, 1065, 6, 22_795]
    for measures in ([f"D00{n}" for n in range(1, 9)], ["vacant", *KINDS[:5], "migrant", "other_vacant"]):
        [city] = read(vacancy, measures)[0].values()
        assert (city.name, [*city.values.values()]) == ("Baltimore city, Maryland", expected)
    groups = rank(vacancy, "for_sale", level="block_group")
    assert (len(groups.entries), [entry.value for entry in groups.entries[:3]]) == (653, [162, 154, 133])


def test_three_tables_of_one_product_are_joined_and_agree_with_the_profile(real):
    joined = read(real / BALTIMORE, HOUSING)[0]["24510"]
    assert [joined[name] for name in HOUSING[:3]] == [296_685, 249_903, 46_782]
    assert joined.values == read([*(real / TRACTS).glob("MD_*")], HOUSING)[0]["24510"].values
    assert values(real / BALTIMORE / "DEC_10_SF1_H1_with_ann.csv", "housing_units") == {"24510": 296_685}
    assert total(for_sale(real / BALTIMORE)) == 5211
    with pytest.raises(mr.InputError, match="D001 is not known to mean the same"):
        values(real / BALTIMORE, "D001")


def test_a_comparison_table_counts_each_level_once(real):
    counties = rank(real / COMPARISON, "housing_units")
    assert total(counties) == 133_341_676
    assert leaders(counties) == [
        ("Los Angeles County, California", 3_445_076),
        ("Cook County, Illinois", 2_180_359),
        ("Maricopa County, Arizona", 1_639_279),
    ]
    assert str(counties.coverage) == "3,143 of 3,143 counties; also 78 in Puerto Rico"
    assert balanced(counties.counters) == {"used": 3221, "other level": 53}
    assert sum(entry.value for entry in counties.entries if entry.state != "PR") == 131_704_730
    [nation] = read(real / COMPARISON, ["HD02", "population"], "nation")[0].values()
    assert nation.values == {"HD02": 131_704_730, "population": 308_745_538}


def test_a_book_authors_extract_keeps_thirty_washington_counties_apart(real):
    source = real / "county-extract"
    vacant = rank(source, "vacant")
    assert (total(vacant), total(rank(source, "housing_units"))) == (14_988_438, 131_704_730)
    assert [entry.value for entry in vacant.entries[:3]] == [227_696, 214_003, 203_872]
    assert len({entry.name for entry in vacant.entries if entry.name.startswith("Washington County,")}) == 30
    assert "Doña Ana County, New Mexico" in {entry.name for entry in vacant.entries}
    assert str(vacant.coverage) == "3,143 of 3,143 counties"
    with pytest.raises(
        mr.InputError, match=r"no measure 'for_sale'.*population, housing_units, occupied, vacant"
    ):
        for_sale(source)


def test_empty_cells_of_the_partial_county_table_are_not_zero(real):
    ranking = rank(real / DERIVED, "for_sale")
    assert balanced(ranking.counters) == {"used": 2420, "no value (empty)": 723}
    assert (total(ranking), Counter(entry.value for entry in ranking.entries)[0]) == (1_197_183, 6)
    assert [(entry.code, entry.value) for entry in for_sale(real / DERIVED, top=10).entries] == [
        ("04013", 39090),
        ("32003", 26963),
        ("06037", 26808),
        ("06065", 18417),
        ("53033", 12750),
        ("06071", 12138),
        ("06073", 11682),
        ("13121", 11267),
        ("06059", 8434),
        ("06067", 7714),
    ]
    assert str(ranking.coverage) == "2,420 of 3,143 counties; none from FL, IL, MI, NY, OH, PA, TX"
    assert rank(real / DERIVED, "for_sale", level="nation").entries[0].text == "1197183+"
    published = values(real / STATES, level="state")
    lacking = [code for code, value in values(real / DERIVED, level="state").items() if value is None]
    assert sum(published[code] for code in lacking) == 699_613


def test_the_partial_table_agrees_with_the_redistricting_counts(real):
    # Any difference would be an error, so being counted as duplicates is the proof.
    _, rows = read(
        [real / DERIVED, real / "county-extract"], ["housing_units", "occupied", "vacant", "population"]
    )
    assert rows == {"used": 3143, "duplicate": 3143}


@pytest.mark.parametrize(
    ("name", "year", "counties"),
    [
        ("Gaz_counties_national.txt", 2010, "3,143"),
        ("2016_Gaz_counties_national.txt", 2016, "3,142"),
        ("county_gazetteer_2022_or_later.txt", 2023, "3,144"),
    ],
)
def test_each_years_gazetteer_is_a_whole_list_of_counties(real, name, year, counties):
    for stated in (year, None):
        ranking = rank(real / "gazetteer" / name, "ALAND", year=stated)
        assert str(ranking.coverage) == f"{counties} of {counties} counties; also 78 in Puerto Rico"
    assert "Doña Ana County, New Mexico" in {entry.name for entry in ranking.entries}


def test_codes_alone_get_the_gazetteers_names(real, write):
    with open(real / "gazetteer/Gaz_counties_national.txt", encoding="latin-1") as file:
        listed = {row["GEOID"]: row["NAME"] for row in csv.DictReader(file, delimiter="\t")}
    areas, _ = read(write("codes.csv", "fips,vacant", *(f"{int(code)},1" for code in listed)), "vacant")
    renamed = {code for code, name in listed.items() if not areas[code].name.startswith(f"{name}, ")}
    assert renamed == {"02195", "22059"}  # Petersburg became a borough, and La Salle lost its space.
