"""Charts and maps."""

import json

import pytest
from matplotlib.colors import to_hex

import daskmr as mr

from .helpers import for_sale, rank, run


@pytest.fixture
def acs(write):
    rows = [
        '10001,"Kent $County$, Delaware",900,50',
        "10003,,880,60",
        "10005,,0,9",
        "44001,,(X),(X)",
        "44009,,5,1",
    ]
    return write("acs.csv", "GEOID,NAME,B25004_004E,B25004_004M", *rows)


@pytest.fixture
def boundaries(write):
    def square(x, code):
        ring = [[x, 40], [x + 1, 40], [x + 1, 41], [x, 41], [x, 40]]
        geometry = {"type": "Polygon", "coordinates": [ring]}
        return {
            "type": "Feature",
            "properties": {"GEO_ID": f"0500000US{code}", "NAME": "Doña"},
            "geometry": geometry,
        }

    squares = [square(x, code) for x, code in enumerate(["10001", "10003", "10005", "44001"], -76)]
    text = json.dumps({"type": "FeatureCollection", "features": squares}, ensure_ascii=False)
    return write("counties.json", text, encoding="latin-1")


def test_the_chart_has_the_leaders_with_their_margins(acs):
    [axes] = for_sale(acs, top=2).plot().axes
    assert [bar.get_width() for bar in axes.patches] == [900, 880]
    assert [label.get_text() for label in axes.get_yticklabels()] == [
        "Kent $County$, Delaware",
        "New Castle County, Delaware",
    ]
    assert [text.get_text() for text in axes.texts] == ["900 ± 50  ≈", "880 ± 60"]


def test_the_map_sets_apart_a_missing_county_but_not_one_with_zero(acs, boundaries):
    figure = for_sale(acs, top=1).map(boundaries)
    hatched, shaded, _ = figure.axes[0].collections
    assert (bool(hatched.get_hatch()), len(hatched.get_paths()), len(shaded.get_paths())) == (True, 1, 3)
    largest, _, zero = map(to_hex, shaded.get_facecolors())
    assert largest < zero  # Darker.
    assert "for want of a boundary: 1 of" in figure.texts[-1].get_text()


def test_the_command_writes_both_pictures(acs, boundaries, tmp_path):
    chart, map_ = tmp_path / "chart.png", tmp_path / "map.png"
    run("rank", acs, "--measure", "for_sale", "--plot", chart, "--map", map_, "--boundaries", boundaries)
    assert chart.read_bytes()[:4] == map_.read_bytes()[:4] == b"\x89PNG"


def test_a_map_needs_counties(acs, boundaries):
    with pytest.raises(mr.JobError, match="a map shows counties"):
        rank(acs, "for_sale", level="state").map(boundaries)
    with pytest.raises(mr.InputError, match=r"boundary file|one shape for each county"):
        rank(acs, "for_sale").map(acs)


def test_the_bureaus_latin_1_boundaries_hold_every_county(real):
    figure = rank(real / "aff/gctph1-2010-us-counties", "housing_units").map(
        real / "boundaries/gz_2010_us_050_00_20m.json"
    )
    assert "Not drawn" not in figure.texts[-1].get_text()
    assert len(figure.axes[0].child_axes) == 3
