"""The shapes of counties: those that daskmr has, or a file's.

The shipped ones are the U.S. Census Bureau's cartographic boundaries, simplified by
scripts/build_county_shapes.py. They hold the counties of every year since 2010, so some lie on others.
"""

import json
import lzma
import os
import re
from collections.abc import Collection
from importlib.resources import files
from typing import TYPE_CHECKING, TypeAlias

import daskmr as mr

from ..geography.counties import CHANGES, is_before
from ..geography.levels import COUNTY, STATE
from ..layouts.grids.shapes import read_shapes
from ..rollup.inputs import InputPlan
from .figure import require

if TYPE_CHECKING:
    from geopandas import GeoDataFrame

Boundaries: TypeAlias = "str | os.PathLike[str] | GeoDataFrame"
_NAD83 = "EPSG:4269"


def county_shapes(plan: InputPlan, boundaries: "Boundaries | None") -> "GeoDataFrame":
    """Counties by code, for a map of this plan's areas."""
    if plan.query.level not in (COUNTY, STATE):
        raise mr.JobError(
            "a map shows counties, states, or regions made of either, and not " + plan.level.plural + "."
        )
    require("matplotlib", "geopandas")
    if boundaries is not None:
        return read_boundaries(boundaries)
    import geopandas

    packed = files("daskmr_census.geography").joinpath("county_shapes.xz").read_bytes()
    return geopandas.GeoDataFrame.from_features(json.loads(lzma.decompress(packed)), _NAD83).set_index("code")


def read_boundaries(boundaries: Boundaries) -> "GeoDataFrame":
    """The counties of a boundary file or a GeoDataFrame, indexed by code."""
    is_file = isinstance(boundaries, str | os.PathLike)
    shapes = (
        read_shapes(boundaries) if isinstance(boundaries, str | os.PathLike) else boundaries.reset_index()
    )
    columns = {
        re.sub(r"[^a-z]", "", str(name).lower()): shapes[name] for name in shapes if name != "geometry"
    }
    named = (columns[name].astype(str) for name in ("geoid", "fips", "id", "code") if name in columns)
    candidates = [codes.str.removeprefix("0500000US") for codes in named]
    for state, county in (("statefp", "countyfp"), ("state", "county")):
        if state in columns and county in columns:
            candidates.append(
                columns[state].astype(str).str.zfill(2) + columns[county].astype(str).str.zfill(3)
            )
    for codes in candidates:
        if "geometry" in shapes and len(codes) and codes.str.fullmatch(r"\d{4,5}").all() and codes.is_unique:
            shapes = shapes.set_index(codes.str.zfill(5).rename("code"))[["geometry"]]
            return shapes if shapes.crs else shapes.set_crs(_NAD83)
    raise mr.InputError(
        f"{boundaries if is_file else 'the frame'} does not hold one shape for each county, with a GEOID or "
        "state and county codes."
    )


def of_one_year(shapes: "GeoDataFrame", counties: Collection[str], year: int | None) -> "GeoDataFrame":
    """Where there are shapes from before and after a change, only those that a table of `counties` has."""
    for change in CHANGES:
        is_old = is_before(change, counties, year)
        kept, others = (change.before, change.after) if is_old else (change.after, change.before)
        if kept and {*kept} <= {*shapes.index}:
            shapes = shapes.drop(index=list({*others} - {*kept}), errors="ignore")
    return shapes
