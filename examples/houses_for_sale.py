"""The ten counties with the most vacant houses for sale, from an extract of counties, tracts or blocks.

    daskmr census convert examples/data/counties-2017.csv --measure for_sale -o extract
    python examples/houses_for_sale.py extract

It adds up every row, so the extract must have areas of one level. `daskmr census for-sale` is the same job
for any files, with their mixed levels, margins and gaps.
"""

import sys
from operator import add, itemgetter

import daskmr as mr


def has_houses_for_sale(county):
    _, for_sale = county
    mr.increment("Job Counters", "CountiesReviewed")
    mr.increment("Job Counters", "CountiesAdded", int(for_sale > 0))
    return for_sale > 0


def houses_for_sale(extract):
    return (
        mr.read_parquet(extract)
        .map(lambda area: (area["code"][:5], area["for_sale"]))
        .foldby(itemgetter(0), lambda total, pair: total + pair[1], 0, add, 0)
        .filter(has_houses_for_sale)
        .topk(10, key=1)
    )


if __name__ == "__main__":
    levels = mr.read_parquet(sys.argv[1]).pluck("level").distinct().compute()
    if levels not in (["county"], ["tract"], ["block_group"], ["block"]):
        sys.exit(f"The extract's rows are of the levels {levels}. Use `daskmr census for-sale` on it.")
    result = mr.compute(houses_for_sale(sys.argv[1]))
    for county, for_sale in result.value:
        print(f"{for_sale}\t{county}")
    print(result.counters["Job Counters"], file=sys.stderr)
