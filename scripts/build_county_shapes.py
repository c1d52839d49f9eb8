"""Build census/geography/county_shapes.xz, the shapes that a map has unless it is given others.

    python scripts/build_county_shapes.py COUNTIES [OTHER_YEARS...] -o census/geography/county_shapes.xz

The inputs are the U.S. Census Bureau's cartographic boundary files of counties, in any form that geopandas
reads. The first gives all of its counties. Each other adds those that no file before it has, so that one set
of shapes serves every year. The shipped file is from 2018 and 2010 at 1:20,000,000, and from 2023.

The output is compressed GeoJSON, simplified so that neighbours still share their borders.
"""

import argparse
import lzma
from pathlib import Path

import geopandas
import pandas as pd
import shapely

from daskmr_census.report.boundaries import read_boundaries

# In degrees: a fifth of a pixel on a map of the nation, and two pixels on one of a small state.
_TOLERANCE, _DECIMALS = 0.01, 3


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("boundaries", type=Path, nargs="+")
    parser.add_argument("-o", "--output", type=Path, required=True)
    given = parser.parse_args()
    kept: list[geopandas.GeoSeries] = []
    for path in given.boundaries:
        shapes = read_boundaries(path).geometry.to_crs("EPSG:4269")
        in_states = (shapes.index < "57") | shapes.index.str.startswith("72")
        shapes = shapes[in_states & ~shapes.index.isin([code for held in kept for code in held.index])]
        kept.append(shapes.simplify_coverage(_TOLERANCE))
    counties = pd.concat(kept).sort_index().set_precision(10**-_DECIMALS)
    rounded = counties.apply(shapely.transform, transformation=lambda points: points.round(_DECIMALS))
    text = rounded.rename("geometry").reset_index().to_json(drop_id=True, separators=(",", ":"))
    given.output.write_bytes(lzma.compress(text.encode()))


if __name__ == "__main__":
    main()
