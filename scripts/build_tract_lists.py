"""Build one of census/geography/tracts_YEAR.xz, the lists by which a sum is known to be whole.

    python scripts/build_tract_lists.py TRACTS.csv -o census/geography/tracts_2020.xz

The input has a row for each tract of a census, with the columns `tract` (11 digits), `population` and
`block_groups` (their number). The shipped lists are of the U.S. Census Bureau's Centers of Population for
2010 and 2020, which cover the states, DC and Puerto Rico.

The output is three rows of little-endian int64, compressed: each tract's code less that of the one before it,
its number of block groups, and 1 if anyone lives in it.
"""

import argparse
import lzma
from pathlib import Path

import numpy as np
import pandas as pd


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("tracts", type=Path)
    parser.add_argument("-o", "--output", type=Path, required=True)
    given = parser.parse_args()
    tracts = pd.read_csv(given.tracts).sort_values("tract")
    rows = [np.diff(tracts["tract"], prepend=0), tracts["block_groups"], tracts["population"] > 0]
    given.output.write_bytes(lzma.compress(np.array(rows, "<i8").tobytes()))


if __name__ == "__main__":
    main()
