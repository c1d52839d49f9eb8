"""`--regions`: the user's own lists of areas, and the Bureau's lists of metro areas."""

import random
from pathlib import Path

import pandas as pd
import pytest

import daskmr as mr

from .helpers import balanced, for_sale, leaders, rank, read, run

DATA = Path(__file__).parents[2] / "examples" / "data"
OLD, NATION = DATA / "counties-2010.csv", DATA / "counties-2017.csv"


def texts(source, regions, measure="for_sale", **options):
    return {entry.name: entry.text for entry in rank(source, measure, regions=regions, **options).entries}


def test_overlapping_regions_match_pandas(write):
    chance, frame = random.Random(3), pd.read_csv(NATION, dtype={"code": str})
    members = pd.DataFrame(
        {"code": chance.choices(frame["code"], k=900), "region": chance.choices("ABCDé", k=900)}
    )
    regions = write("regions.csv", members.to_csv(index=False).encode())
    joined = members.drop_duplicates().merge(frame)
    sums = joined.groupby("region")[["for_sale", "vacant"]].sum()
    areas, rows = read(NATION, ["for_sale", "vacant"], regions=regions)
    assert {area.name: area.values for area in areas.values()} == sums.to_dict("index")
    assert rows == {"used": joined["code"].nunique(), "in no region": 3142 - joined["code"].nunique()}
    rates = rank(NATION, "for_sale", per="vacant", regions=regions).entries
    assert {e.name: e.value for e in rates} == pytest.approx((sums["for_sale"] / sums["vacant"]).to_dict())


@pytest.mark.parametrize(
    "lines",
    [
        ["fips,region", "10001,South", "10005,\xa0SOUTH ", "1001,West"],
        [
            "Sales areas",
            "",
            "Territory;State;County",
            "South;10;1",
            "South;DE;005",
            "West;Alabama;001",
            ";10;3",
        ],
        [
            "\ufeffRegion\tGEO_ID\tNote",
            "South\t0500000US10001\t",
            "South\t0500000US10005\tx",
            "West\t0500000US01001\t",
        ],
    ],
)
def test_a_list_as_people_save_it(write, lines):
    table = write("a.csv", "fips,for_sale", "10001,1", "10003,2", "10005,4", "01001,8")
    assert texts(table, write("regions.csv", *lines, end="\r\n")) == {"South": "5", "West": "8"}


def test_a_region_that_lacks_a_member_is_a_bound_and_one_that_lacks_all_has_no_value(write):
    table = write("a.csv", "fips,for_sale,for_sale_moe", "10001,1,3", "10003,2,4", "10005,N,N")
    lines = (
        "10001,Whole",
        "10003,Whole",
        "10001,Absent",
        "44001,Absent",
        "10003,Empty",
        "10005,Empty",
        "44003,None",
    )
    ranking = rank(table, "for_sale", regions=write("regions.csv", "fips,region", *lines))
    assert [(e.name, e.text, e.margin) for e in ranking.entries] == [
        ("Whole", "3", 5),
        ("Empty", "2+", 4),
        ("Absent", "1+", 3),
    ]
    assert str(ranking.coverage) == "3 of 4 regions"


def test_members_may_be_states_or_tracts(write):
    states = write("states.csv", "state,region", "FL,Sun", "Texas,Sun", "IL,Snow")
    assert texts(NATION, states)["Sun"] == str(121_176 + 94_134)
    assert [*texts(NATION, states, state="IL")] == ["Snow"]
    groups = write(
        "a.csv", "GEOID,for_sale", "300070001001,1", "300070001002,2", "300070002001,4", "30001000100,8"
    )
    tracts = write("tracts.csv", "GEOID,region", "30007000100,Town", "30007000200,Hills")
    assert texts(groups, tracts, year=2010) == {"Town": "3", "Hills": "4+"}


def test_a_list_of_one_year_fits_the_counties_of_another(write):
    today = write("today.csv", "fips,region", "51019,Bedford", "46102,Pine Ridge", "02063,Gulf", "02066,Gulf")
    then = write(
        "then.csv", "fips,region", "51019,Bedford", "51515,Bedford", "46113,Pine Ridge", "02261,Gulf"
    )
    for source, bedford in ((OLD, "612"), (NATION, "303")):
        found = texts(source, today)
        assert found == texts(source, then)
        assert (len(found), found["Bedford"], "+" in "".join(found.values())) == (3, bedford, False)


@pytest.mark.parametrize(
    ("lines", "options", "message"),
    [
        (["a,b", "1,2"], {}, "is not a list of regions"),
        (
            ["fips,region", "10001,A", "10003,A", "Kent,A"],
            {},
            "row 4: the region's member has no readable code",
        ),
        (["GEOID,region", "10001,A", "10001040100,A"], {}, "lists counties and tracts"),
        (["fips,region", "10001,A"], {"level": "tract"}, "gives regions of counties, and not tracts"),
        (["fips,region", "10001,A"], {"measure": "B19013_001E"}, "cannot be summed from counties to regions"),
    ],
)
def test_refusals(write, lines, options, message):
    table = write("a.csv", "fips,for_sale,B19013_001E", "10001,1,50000")
    with pytest.raises(mr.JobError, match=message):
        texts(table, write("regions.csv", *lines), **options)


def test_the_bureaus_list_of_metro_areas_as_it_is(real):
    listed = real / "regions/list1_2023.xlsx"
    ranking = for_sale(NATION, regions=listed)
    assert [(name.split("-")[0], value) for name, value in leaders(ranking)] == [
        ("New York", 57_554),
        ("Chicago", 41_667),
        ("Miami", 26_260),
    ]
    # Those of Puerto Rico and of Connecticut's planning regions have no county in the table.
    assert (ranking.entries[0].code, str(ranking.coverage)) == ("35620", "918 of 935 metro and micro areas")
    assert "in no region" in balanced(ranking.counters)
    done = run(
        "rank", NATION, "--measure", "for_sale", "--regions", listed, "--level", "combined_metro", "--top", 1
    )
    assert done.stdout.endswith("+\tNew York-Newark, NY-NJ-CT-PA\n")
