"""A map of counties shaded by value."""

import os
import re
from collections.abc import Iterable
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np

import daskmr as mr

from ..geography.levels import COUNTY, Level
from ..geography.states import LAST_STATE, PUERTO_RICO, states
from .entries import Entry
from .figure import INK, new_figure, number_text, require, save

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from .ranking import Ranking

_NO_DATA: dict[str, Any] = {"facecolor": "#e6e6e6", "edgecolor": "#b4b4b4", "hatch": "////", "linewidth": 0}
# Most counties are small, so the classes narrow towards the top, where the leaders are.
_QUANTILES = (0.25, 0.5, 0.75, 0.9, 0.98)
_FEW_STATES = 3
# Each inset's equal-area projection, and its place as fractions of the main map.
_INSETS = {
    "02": ("EPSG:3338", (0.0, 0.0, 0.24, 0.26)),
    "15": ("ESRI:102007", (0.24, 0.02, 0.13, 0.15)),
    PUERTO_RICO: ("EPSG:32161", (0.66, 0.0, 0.11, 0.08)),
}
_MAINLAND = "EPSG:5070"


def read_boundaries(path: str | os.PathLike[str], level: Level | None) -> Any:
    """A boundary file's counties, indexed by code, for a map of a ranking at this level."""
    if level != COUNTY:
        raise mr.JobError("a map shows counties, so it needs a ranking at the level county.")
    require("matplotlib", "geopandas")
    import geopandas

    if not os.path.exists(path):
        raise mr.InputError(f"{path} does not exist.")
    try:
        # Only codes are used, and Latin-1 reads any bytes: the Bureau's 2010 files are not UTF-8.
        shapes = geopandas.read_file(path, encoding="latin-1")
    except (RuntimeError, OSError, ValueError) as error:
        raise mr.InputError(f"{path} is not a readable boundary file: {error}") from None
    columns = {
        re.sub(r"[^a-z]", "", name.lower()): shapes[name].astype(str) for name in shapes if name != "geometry"
    }
    candidates = [
        columns[name].str.removeprefix("0500000US") for name in ("geoid", "fips", "id") if name in columns
    ]
    for state, county in (("statefp", "countyfp"), ("state", "county")):
        if state in columns and county in columns:
            candidates.append(columns[state].str.zfill(2) + columns[county].str.zfill(3))
    for codes in candidates:
        if "geometry" in shapes and len(codes) and codes.str.fullmatch(r"\d{4,5}").all() and codes.is_unique:
            shapes = shapes.set_index(codes.str.zfill(5).rename("code"))[["geometry"]]
            return shapes if shapes.crs else shapes.set_crs("EPSG:4269")
    raise mr.InputError(
        f"{path} does not hold one shape for each county, with a GEOID or state and county codes."
    )


def draw_map(
    ranking: "Ranking", counties: Iterable[Entry], shapes: Any, path: str | os.PathLike[str] | None
) -> "Figure":
    from matplotlib import colormaps
    from matplotlib.patches import Patch

    values = {county.code: county.value for county in counties}
    shapes = shapes.assign(value=shapes.index.map(values).astype(float), state=shapes.index.str[:2])
    drawn = shapes.dropna(subset="value")
    if drawn.empty:
        raise mr.InputError("the boundary file has none of the ranking's counties.")
    breaks = _breaks(drawn["value"].to_numpy())
    colours = colormaps["YlGnBu"](np.linspace(0.1, 0.95, len(breaks) + 1))
    regions = _regions(shapes, {code[:2] for code in values})
    shown = {code for _, _, region in regions for code in region.index}
    undrawn = len({*values} - shown)
    footnote = f"Not drawn, for want of a boundary: {undrawn:,} of the ranked counties." if undrawn else ""
    figure = new_figure(ranking, 10, 5.9, footnote)
    main = figure.subplots()
    for projection, place, region in regions:
        axes = main if place is None else main.inset_axes(place)
        region = region.to_crs(projection or region.estimate_utm_crs())
        region["geometry"] = region.make_valid()
        known, unknown = region.dropna(subset="value"), region[region["value"].isna()]
        if len(unknown):
            unknown.plot(ax=axes, **_NO_DATA)
        if len(known):
            shades = colours[np.searchsorted(breaks, known["value"], side="right")]
            known.plot(ax=axes, color=shades, edgecolor="white", linewidth=0.15)
        region.dissolve("state").boundary.plot(ax=axes, color="#52606d", linewidth=0.4)
        axes.set_axis_off()
        axes.margins(0.01)
    legend = [
        Patch(color=colour, label=label)
        for colour, label in zip(colours, _labels(breaks, drawn), strict=True)
    ]
    legend = [*reversed(legend), Patch(label="No data", **_NO_DATA)]
    main.legend(
        handles=legend,
        loc="lower left",
        bbox_to_anchor=(0.93 if len(regions) > 1 else 1, 0.04),
        frameon=False,
        fontsize=9,
        labelcolor=INK,
    )
    return save(figure, path)


def _regions(shapes: Any, with_data: set[str]) -> list[tuple[str | None, Any, Any]]:
    """The parts of the map, each with its projection and place. A few states get the whole page."""
    if len(with_data) == 1 or (len(with_data) <= _FEW_STATES and not with_data & {*_INSETS}):
        return [(_INSETS.get(min(with_data), (None,))[0], None, shapes[shapes["state"].isin(with_data)])]
    mainland = {code for code in states() if code <= LAST_STATE} - {*_INSETS}
    regions: list[tuple[str | None, Any, Any]] = [(_MAINLAND, None, shapes[shapes["state"].isin(mainland)])]
    for state, (projection, place) in _INSETS.items():
        if state != PUERTO_RICO or state in with_data:
            regions.append((projection, place, shapes[shapes["state"] == state]))
    return [region for region in regions if len(region[2])]


def _breaks(values: Any) -> list[float]:
    """Where the classes begin: quantiles, rounded to two figures."""
    rounded = {float(f"{quantile:.2g}") for quantile in np.quantile(values, _QUANTILES, method="higher")}
    return sorted(start for start in rounded if values.min() < start <= values.max())


def _labels(breaks: list[float], drawn: Any) -> list[str]:
    low, high = drawn["value"].min(), drawn["value"].max()
    step = 1 if (drawn["value"] % 1 == 0).all() else 0
    spans = [(start, stop - step) for start, stop in pairwise([low, *breaks, high + step])]
    return [" – ".join(dict.fromkeys(map(number_text, span))) for span in spans]
