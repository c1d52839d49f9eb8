"""Jobs as tutorials write them, with no thought for speed."""

import json
import re
from operator import add, itemgetter

import corpora

import daskmr as mr
from real_jobs.case import LINES, Case
from real_jobs.sales import SALES

LOG_LINE = re.compile(r'(\S+) \S+ \S+ \[([^\]]+)\] "(\w+) (\S+) [^"]*" (\d{3}) (\d+|-)')


def top_words(source):
    return (
        mr.read_text(source)
        .map(lambda line: line.lower().split())
        .flatten()
        .foldby(lambda word: word, lambda count, word: count + 1, 0, add, 0)
        .topk(100, key=lambda pair: (pair[1], pair[0]))
    )


def houses_for_sale(source):
    def for_sale(county):
        mr.increment("Job Counters", "CountiesReviewed")
        return county[1] > 0

    return (
        mr.read_parquet(source)
        .map(lambda block: (block["code"][:5], block["for_sale"]))
        .foldby(itemgetter(0), lambda total, pair: total + pair[1], 0, add, 0)
        .filter(for_sale)
        .topk(10, key=lambda county: (county[1], county[0]))
    )


def purchases_by_country(source):
    return (
        mr.read_text(source)
        .map(json.loads)
        .filter(lambda event: event["type"] == "purchase" and event["amount"] > 20)
        .map(lambda event: event["user"]["country"])
        .frequencies()
    )


def missing_pages(source):
    def parse(line):
        match = LOG_LINE.match(line)
        if match is None:
            return None
        host, time, method, path, status, _ = match.groups()
        return {"host": host, "time": time, "method": method, "path": path, "status": int(status)}

    requests = mr.read_text(source).map(parse).filter(lambda request: request is not None)
    return requests.filter(lambda request: request["status"] == 404).pluck("path").frequencies()


def units_by_month(source):
    return (
        mr.read_csv(source)
        .filter(lambda row: row["status"] != "returned")
        .map(lambda row: (f"{row['region']} {row['time'][:7]}", int(row["quantity"])))
        .foldby(itemgetter(0), lambda total, pair: total + pair[1], 0, add, 0)
    )


def generous_zones(source):
    return (
        mr.read_parquet(source)
        .filter(lambda trip: trip["payment"] == "card" and trip["tip"] / trip["fare"] > 0.25)
        .pluck("zone")
        .frequencies()
    )


class WordCount(mr.Job):
    def mapper(self, line):
        for word in line.split():
            yield word, 1

    def reducer(self, word, counts):
        yield word, sum(counts)

    combiner = reducer


class DearestSale(mr.Job):
    def mapper(self, line):
        fields = line.split(",")
        if fields[0] == "order":
            return
        if fields[7] == "shipped" and int(fields[5]) >= 3:
            yield fields[2], float(fields[6])

    def reducer(self, store, prices):
        yield store, max(prices)


class BytesByHost(mr.Job):
    def mapper(self, line):
        parts = line.split()
        if len(parts) < 10:
            mr.increment("Log", "Malformed lines")
            return
        size = parts[9]
        yield parts[0], int(size) if size.isdigit() else 0

    def reducer(self, host, sizes):
        yield host, sum(sizes)


class ErrorsByHour(mr.Job):
    def mapper(self, line):
        found = re.search(r':(\d\d):\d\d:\d\d .*" (5\d\d) ', line)
        if found:
            yield found.group(1), 1

    def reducer(self, hour, ones):
        total = 0
        for one in ones:
            total += one
        yield hour, total


class MeanAmountByTag(mr.Job):
    def read(self, inputs, **options):
        return mr.read_jsonl(inputs, **options)

    def mapper(self, event):
        if event.get("coupon") is None:
            for tag in event["tags"]:
                yield tag, event["amount"]

    def reducer(self, tag, amounts):
        amounts = list(amounts)
        yield tag, f"{sum(amounts) / len(amounts):.3f}"


class LongestTrip(mr.Job):
    def read(self, inputs, **options):
        return mr.read_parquet(inputs, **options)

    def mapper(self, trip):
        passengers = trip["passengers"] or 1
        kind = "group" if passengers > 2 else "small"
        yield trip["zone"] + "/" + kind, trip["miles"]

    def reducer(self, key, miles):
        yield key, max(miles)


def _bag_of(job):
    def bag(source):
        return job()(job().read(source))

    bag.__name__ = job.__name__
    return bag


_WORDS = f"(SELECT unnest(string_split(%s, ' ')) AS word FROM {LINES}) WHERE word <> ''"
_EVENTS = "read_json($input, format='newline_delimited', columns={%s})"
_PARQUET = "read_parquet($input || '/*.parquet')"
_REQUEST = r'^\S+ \S+ \S+ \[[^\]]+\] "\w+ (\S+) [^"]*" (\d{3}) (?:\d+|-)'

CASES = [
    Case(
        corpora.zipf_text,
        top_words,
        None,
        f"SELECT word, count(*) FROM {_WORDS % 'lower(line)'} GROUP BY 1 ORDER BY 2 DESC, 1 DESC LIMIT 100",
    ),
    Case(
        corpora.blocks,
        houses_for_sale,
        None,
        f"""SELECT left(code, 5), sum(for_sale) AS houses FROM {_PARQUET}
        GROUP BY 1 HAVING houses > 0 ORDER BY 2 DESC, 1 DESC LIMIT 10""",
    ),
    Case(
        corpora.events,
        purchases_by_country,
        None,
        f"""SELECT "user".country, count(*)
        FROM {_EVENTS % "type: 'VARCHAR', amount: 'DOUBLE', 'user': 'STRUCT(country VARCHAR)'"}
        WHERE type = 'purchase' AND amount > 20 GROUP BY 1 ORDER BY 1""",
    ),
    Case(
        corpora.access_log,
        missing_pages,
        None,
        f"""SELECT request.path, count(*)
        FROM (SELECT regexp_extract(line, '{_REQUEST}', ['path', 'status']) AS request FROM {LINES})
        WHERE request.status = '404' GROUP BY 1 ORDER BY 1""",
    ),
    Case(
        corpora.sales,
        units_by_month,
        None,
        f"""SELECT region || ' ' || left(time, 7), sum(quantity) FROM {SALES}
        WHERE status <> 'returned' GROUP BY 1 ORDER BY 1""",
    ),
    Case(
        corpora.trips,
        generous_zones,
        None,
        f"""SELECT zone, count(*) FROM {_PARQUET}
        WHERE payment = 'card' AND tip / fare > 0.25 GROUP BY 1 ORDER BY 1""",
    ),
    Case(
        corpora.zipf_text,
        _bag_of(WordCount),
        None,
        f"SELECT word, count(*) FROM {_WORDS % 'line'} GROUP BY 1 ORDER BY 1",
    ),
    Case(
        corpora.sales,
        _bag_of(DearestSale),
        None,
        f"""SELECT store, max(price) FROM {SALES}
        WHERE status = 'shipped' AND quantity >= 3 GROUP BY 1 ORDER BY 1""",
    ),
    Case(
        corpora.access_log,
        _bag_of(BytesByHost),
        None,
        f"""SELECT parts[1], sum(coalesce(try_cast(parts[10] AS BIGINT), 0))
        FROM (SELECT string_split(line, ' ') AS parts FROM {LINES})
        WHERE len(parts) >= 10 GROUP BY 1 ORDER BY 1""",
    ),
    Case(
        corpora.access_log,
        _bag_of(ErrorsByHour),
        None,
        rf"""SELECT regexp_extract(line, ':(\d\d):\d\d:\d\d .*" 5\d\d ', 1) AS hour, count(*) FROM {LINES}
        GROUP BY 1 HAVING hour <> '' ORDER BY 1""",
    ),
    Case(
        corpora.events,
        _bag_of(MeanAmountByTag),
        None,
        f"""SELECT tag, printf('%.3f', avg(amount)) FROM (
            SELECT unnest(tags) AS tag, amount
            FROM {_EVENTS % "tags: 'VARCHAR[]', amount: 'DOUBLE', coupon: 'VARCHAR'"} WHERE coupon IS NULL
        ) GROUP BY 1 ORDER BY 1""",
    ),
    Case(
        corpora.trips,
        _bag_of(LongestTrip),
        None,
        f"""SELECT zone || '/' || CASE WHEN passengers > 2 THEN 'group' ELSE 'small' END, max(miles)
        FROM {_PARQUET} GROUP BY 1 ORDER BY 1""",
    ),
]
