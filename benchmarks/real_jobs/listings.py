"""Jobs on homes for sale, in CSV with quotes."""

import csv
import io
from collections import defaultdict

import numpy as np

import daskmr as mr
from real_jobs.case import Case, csv_rows, lines
from real_jobs.inputs import listings

LISTINGS = """read_csv($input, header=true, all_varchar=true, delim=',', quote='"', escape='"')"""
PRICE = "replace(price[2:], ',', '')::BIGINT"


def city_and_price(line):
    fields = next(csv.reader([line]))
    return fields[3], float(fields[5].lstrip("$").replace(",", ""))


def mean_price(source):
    return (
        mr.read_text(source)
        .filter(lambda line: not line.startswith("id,"))
        .map(city_and_price)
        .foldby(
            lambda pair: pair[0],
            lambda acc, pair: (acc[0] + pair[1], acc[1] + 1),
            (0.0, 0),
            lambda a, b: (a[0] + b[0], a[1] + b[1]),
            (0.0, 0),
        )
        .map(lambda kv: (kv[0], kv[1][0] / kv[1][1]))
    )


def mean_price_loop(source):
    totals = defaultdict(lambda: [0.0, 0])
    for line in lines(source):
        if not line.startswith("id,"):
            city, price = city_and_price(line)
            totals[city][0] += price
            totals[city][1] += 1
    return [(city, total / count) for city, (total, count) in totals.items()]


class Average:
    def __init__(self):
        self.total = 0
        self.count = 0

    def add(self, value):
        self.total += value
        self.count += 1
        return self

    def merge(self, other):
        self.total += other.total
        self.count += other.count
        return self

    def value(self):
        return self.total / self.count


def broker_and_area(line):
    for row in csv.reader(io.StringIO(line)):
        if row[0].isdigit():
            yield row[9] or "owner", int(row[6].split(", ")[-1].split()[0])


def area_by_broker(source):
    pairs = mr.read_text(source).map(broker_and_area).flatten()
    averages = pairs.foldby(
        lambda p: p[0], lambda mean, p: mean.add(p[1]), Average(), Average.merge, Average()
    )
    return averages.map(lambda kv: (kv[0], kv[1].value()))


def area_by_broker_loop(source):
    averages = defaultdict(Average)
    for line in lines(source):
        for broker, area in broker_and_area(line):
            averages[broker].add(area)
    return [(broker, average.value()) for broker, average in averages.items()]


def number_before(facts, unit):
    before = facts[: facts.find(unit)]
    return int(before[before.rfind(",") + 1 :].strip())


def offer_of(title):
    for offer in ("sale", "rent", "sold"):
        if offer in title.lower():
            return offer
    return "other"


KEPT = ["url", "zip", "city", "bedrooms", "bathrooms", "sqft", "offer", "kind", "price", "per_sqft"]
CLEANING = [
    lambda row: {**row, "bedrooms": number_before(row["facts"], " bds")},
    lambda row: {**row, "bathrooms": number_before(row["facts"], " ba,")},
    lambda row: {**row, "sqft": number_before(row["facts"], " sqft")},
    lambda row: {**row, "kind": "house" if "house" in row["title"].lower() else "flat"},
    lambda row: {**row, "offer": offer_of(row["title"])},
    lambda row: {**row, "zip": row["zip"].zfill(5)},
    lambda row: {**row, "city": row["city"][0].upper() + row["city"][1:].lower()},
    lambda row: {**row, "price": int(row["price"][1:].replace(",", ""))},
    lambda row: {**row, "per_sqft": row["price"] // row["sqft"]},
    lambda row: {**row, "url": "https://example.org/{}/{}".format(row["zip"], row["id"])},
]


def is_family_house(row):
    return row["kind"] == "house" and 2 <= row["bedrooms"] < 10 and 100_000 < row["price"] < 900_000


def clean_listings(source):
    rows = mr.read_csv(source)
    for step in CLEANING:
        rows = rows.map(step)
    return rows.filter(is_family_house).map(lambda row: {name: row[name] for name in KEPT})


def clean_listings_loop(source):
    for row in csv_rows(source):
        for step in CLEANING:
            row = step(row)
        if is_family_house(row):
            yield {name: row[name] for name in KEPT}


CENTRES = [(40.513, -70.477), (40.731, -72.919), (42.207, -71.113), (42.419, -73.301), (41.503, -71.907)]


def closest(point, centres):
    best, least = 0, float("inf")
    for index, centre in enumerate(centres):
        distance = np.sum((point - centre) ** 2)
        if distance < least:
            best, least = index, distance
    return best


def position(row):
    return np.array([float(row["lat"]), float(row["lon"])])


def k_means_step(source):
    centres = [np.array(centre) for centre in CENTRES]
    assigned = mr.read_csv(source).map(position).map(lambda p: (closest(p, centres), (p, 1)))
    totals = assigned.foldby(0, lambda a, b: (a[0], (a[1][0] + b[1][0], a[1][1] + b[1][1])))
    return totals.pluck(1).map(lambda kv: (kv[0], (kv[1][0] / kv[1][1]).tolist()))


def k_means_step_loop(source):
    centres = [np.array(centre) for centre in CENTRES]
    totals, counts = defaultdict(float), defaultdict(int)
    for point in map(position, csv_rows(source)):
        index = closest(point, centres)
        totals[index] += point
        counts[index] += 1
    return [(index, (totals[index] / counts[index]).tolist()) for index in totals]


_DISTANCES = ", ".join(f"(x - {x}) * (x - {x}) + (y - {y}) * (y - {y})" for x, y in CENTRES)

CASES = [
    Case(listings, mean_price, mean_price_loop, f"SELECT city, avg({PRICE}) FROM {LISTINGS} GROUP BY ALL"),
    Case(
        listings,
        area_by_broker,
        area_by_broker_loop,
        f"""SELECT coalesce(broker, 'owner'), avg(split_part(facts, ' ', -2)::INT) FROM {LISTINGS}
        GROUP BY ALL""",
    ),
    Case(
        listings,
        clean_listings,
        clean_listings_loop,
        f"""SELECT 'https://example.org/' || zip || '/' || id AS url, * EXCLUDE id, price // sqft AS per_sqft
        FROM (
            SELECT id, lpad(zip, 5, '0') AS zip, upper(city[1]) || lower(city[2:]) AS city,
                f[1]::BIGINT AS bedrooms, f[3]::BIGINT AS bathrooms, f[5]::BIGINT AS sqft,
                CASE WHEN 'sale' IN t THEN 'sale' WHEN 'rent' IN t THEN 'rent' WHEN 'sold' IN t THEN 'sold'
                    ELSE 'other' END AS offer,
                if('house' IN t, 'house', 'flat') AS kind, {PRICE} AS price
            FROM (SELECT *, string_split(facts, ' ') AS f, lower(title) AS t FROM {LISTINGS})
        ) WHERE kind = 'house' AND bedrooms BETWEEN 2 AND 9 AND price > 100000 AND price < 900000""",
        writes="parquet",
    ),
    Case(
        listings,
        k_means_step,
        k_means_step_loop,
        f"""SELECT list_position(d, list_min(d)) - 1, avg(x), avg(y) FROM (
            SELECT lat::DOUBLE AS x, lon::DOUBLE AS y, [{_DISTANCES}] AS d FROM {LISTINGS}
        ) GROUP BY ALL""",
    ),
]
