"""Jobs in the shapes of public MapReduce programs, written with no thought for what daskmr translates.

Each is three things that must agree: a Bag, a plain loop over the same functions, and DuckDB's SQL.
"""

from real_jobs import events, flights, listings, logs, ratings, reviews, sales, tutorials

SUITES = {
    "real": [
        case for module in (logs, sales, listings, flights, events, ratings, reviews) for case in module.CASES
    ],
    "tutorial": tutorials.CASES,
}
