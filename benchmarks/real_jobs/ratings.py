"""Jobs with joins and several shuffles: movie ratings, and links between pages."""

import heapq
from collections import Counter, defaultdict
from datetime import UTC, datetime
from operator import add
from typing import NamedTuple

import daskmr as mr
from real_jobs.case import PLAIN, Case, job_in_a_loop, lines
from real_jobs.inputs import links, ratings

RATINGS = f"""read_csv($input, {PLAIN},
    columns={{'person': 'INT', 'movie': 'INT', 'stars': 'DOUBLE', 'second': 'BIGINT'}})"""


class Rating(NamedTuple):
    user: int
    movie: int
    stars: float
    second: int


def parse_rating(line):
    user, movie, stars, second = line.split(",")
    return Rating(int(user), int(movie), float(stars), int(second))


def by_count(pair):
    return pair[1], pair[0]


def loved_together(source):
    loved = mr.read_text(source).map(parse_rating).filter(lambda r: r.stars == 5)
    by_user = loved.map(lambda r: (r.user, r.movie))
    pairs = mr.join(by_user, by_user).map(lambda kv: kv[1]).filter(lambda movies: movies[0] < movies[1])
    return pairs.frequencies().topk(50, key=by_count)


def loved_together_loop(source):
    loved = defaultdict(list)
    for rating in map(parse_rating, lines(source)):
        if rating.stars == 5:
            loved[rating.user].append(rating.movie)
    pairs = Counter((a, b) for movies in loved.values() for a in movies for b in movies if a < b)
    return heapq.nlargest(50, pairs.items(), key=by_count)


class YearlyMeans(mr.Job):
    def mapper(self, line):
        _, movie, stars, second = line.split(",")
        yield (datetime.fromtimestamp(int(second), UTC).year, movie), float(stars)

    def reducer(self, key, stars):
        total = count = 0
        for value in stars:
            total += value
            count += 1
        if count >= 5:
            yield key[0], (total / count, key[1])


class BestOfYear(mr.Job):
    def mapper(self, pair):
        yield pair

    def reducer(self, year, movies):
        ranked = []
        for mean, movie in movies:
            ranked.append((mean, movie))
        ranked.sort(reverse=True)
        for place, (mean, movie) in enumerate(ranked[:3], 1):
            yield year, (place, movie, mean)


def best_of_each_year(source):
    return BestOfYear()(YearlyMeans()(mr.read_text(source)))


def best_of_each_year_loop(source):
    return job_in_a_loop(BestOfYear(), job_in_a_loop(YearlyMeans(), lines(source)))


def latest_favourite(group):
    _, rated = group
    return max(rated, key=lambda r: (r.stars, r.second, r.movie)).movie, len({r.movie for r in rated}) > 20


def favourites(source):
    return (
        mr.read_text(source).map(parse_rating).groupby(lambda r: r.user).map(latest_favourite).frequencies()
    )


def favourites_loop(source):
    by_user = defaultdict(list)
    for rating in map(parse_rating, lines(source)):
        by_user[rating.user].append(rating)
    return Counter(map(latest_favourite, by_user.items())).items()


ROUNDS = 3


def contributions(targets, rank):
    for target in targets:
        yield target, rank / len(targets)


def page_rank(source):
    edges = mr.read_text(source).map(lambda line: tuple(line.split())).distinct()
    pages = edges.groupby(lambda edge: edge[0]).map(lambda kv: (kv[0], [edge[1] for edge in kv[1]]))
    ranks = pages.map(lambda page: (page[0], 1.0))
    for _ in range(ROUNDS):
        shares = mr.join(pages, ranks).map(lambda kv: contributions(*kv[1])).flatten()
        totals = shares.foldby(lambda share: share[0], lambda total, share: total + share[1], 0.0, add, 0.0)
        ranks = totals.map(lambda kv: (kv[0], 0.15 + 0.85 * kv[1]))
    return ranks.topk(20, key=1)


def page_rank_loop(source):
    pages = defaultdict(set)
    for line in lines(source):
        page, target = line.split()
        pages[page].add(target)
    ranks = dict.fromkeys(pages, 1.0)
    for _ in range(ROUNDS):
        totals = defaultdict(float)
        for page, rank in ranks.items():
            for target, share in contributions(pages.get(page, ()), rank):
                totals[target] += share
        ranks = {page: 0.15 + 0.85 * total for page, total in totals.items()}
    return Counter(ranks).most_common(20)


_ROUNDS = ", ".join(
    f"""ranks{number + 1} AS (SELECT target AS page, 0.15 + 0.85 * sum(rank / n) AS rank
    FROM edges JOIN degrees USING (page) JOIN ranks{number} USING (page) GROUP BY 1)"""
    for number in range(ROUNDS)
)

CASES = [
    Case(
        ratings,
        loved_together,
        loved_together_loop,
        f"""WITH loved AS MATERIALIZED (SELECT person, movie FROM {RATINGS} WHERE stars = 5)
        SELECT a.movie, b.movie, count(*) FROM loved a JOIN loved b USING (person) WHERE a.movie < b.movie
        GROUP BY ALL ORDER BY 3 DESC, 1 DESC, 2 DESC LIMIT 50""",
    ),
    Case(
        ratings,
        best_of_each_year,
        best_of_each_year_loop,
        f"""SELECT year, row_number() OVER (PARTITION BY year ORDER BY mean DESC, name DESC) AS place,
            name, mean
        FROM (
            SELECT year(make_timestamp(second * 1000000)) AS year, movie::VARCHAR AS name, avg(stars) AS mean
            FROM {RATINGS} GROUP BY ALL HAVING count(*) >= 5
        ) QUALIFY place <= 3""",
    ),
    Case(
        ratings,
        favourites,
        favourites_loop,
        f"""SELECT favourite, is_keen, count(*) FROM (
            SELECT arg_max(movie, (stars, second, movie)) AS favourite, count(DISTINCT movie) > 20 AS is_keen
            FROM {RATINGS} GROUP BY person
        ) GROUP BY ALL""",
    ),
    Case(
        links,
        page_rank,
        page_rank_loop,
        f"""WITH edges AS MATERIALIZED (
            SELECT DISTINCT * FROM read_csv($input, delim=' ', {PLAIN},
                columns={{'page': 'VARCHAR', 'target': 'VARCHAR'}})
        ), degrees AS MATERIALIZED (SELECT page, count(*) AS n FROM edges GROUP BY 1),
        ranks0 AS (SELECT page, 1.0::DOUBLE AS rank FROM degrees), {_ROUNDS}
        FROM ranks{ROUNDS} ORDER BY rank DESC LIMIT 20""",
    ),
]
