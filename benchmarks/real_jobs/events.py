"""Jobs on JSON Lines."""

import json
from collections import Counter, defaultdict
from datetime import datetime, timedelta
from functools import partial

from corpora import events

import daskmr as mr
from real_jobs.case import Case, job_in_a_loop, lines
from real_jobs.inputs import readings

EVENTS = """read_json($input, format='newline_delimited', columns={
    id: 'BIGINT', time: 'VARCHAR', type: 'VARCHAR', amount: 'DOUBLE', tags: 'VARCHAR[]', coupon: 'VARCHAR',
    'user': 'STRUCT(id BIGINT, country VARCHAR, city VARCHAR)'})"""


def flatten_event(event):
    user = event.pop("user")
    event["user_id"] = user["id"]
    event["country"] = user["country"].lower()
    event["day"] = event["time"][:10]
    event["tags"] = ",".join(event["tags"])
    event.update(amount=float(event["amount"]), has_coupon=event["coupon"] is not None)
    del event["coupon"]
    event.setdefault("source", "web")
    return event


def events_to_parquet(source):
    return mr.read_text(source).map(json.loads).filter(lambda e: e["type"] != "view").map(flatten_event)


def events_to_parquet_loop(source):
    return (flatten_event(e) for e in map(json.loads, lines(source)) if e["type"] != "view")


def trim(event):
    trimmed = {key: value for key, value in event.items() if key in ("id", "type", "tags")}
    return trimmed | {"where": {"city": event["user"]["city"], "country": event["user"]["country"]}}


def trim_events(source):
    return mr.read_text(source).map(json.loads).filter(lambda e: e["tags"]).map(trim).map(json.dumps)


def trim_events_loop(source):
    return (json.dumps(trim(e)) for e in map(json.loads, lines(source)) if e["tags"])


def field(record, *path):
    for key in path:
        record = record[key]
    return record


def week_of(event, hours):
    local = datetime.fromisoformat(event["time"]) + timedelta(hours=hours)
    return (local - timedelta(days=local.weekday())).date().isoformat()


def weekly_key(event):
    get = partial(field, event)
    band = lambda amount: min(int(amount // 25), 4) * 25  # noqa: E731
    return week_of(event, hours=-5), get("user", "country"), band(get("amount"))


def weekly_purchases(source):
    return mr.read_jsonl(source).filter(lambda e: e["type"] == "purchase").map(weekly_key).frequencies()


def weekly_purchases_loop(source):
    return Counter(weekly_key(e) for e in map(json.loads, lines(source)) if e["type"] == "purchase").items()


class Profiles(mr.Job):
    def mapper(self, line):
        event = json.loads(line)
        yield event["user"]["id"], (event["type"], event["amount"], event["tags"])

    def reducer(self, user, actions):
        spent, seen = defaultdict(float), set()
        for kind, amount, tags in actions:
            spent[kind] += amount
            seen.update(tags)
        if spent["purchase"] > 0:
            yield user, (spent["purchase"], spent["refund"], " ".join(sorted(seen)))


def user_profiles(source):
    return Profiles()(mr.read_text(source))


def user_profiles_loop(source):
    return job_in_a_loop(Profiles(), lines(source))


def unnest(report):
    return [
        {"device": report["device"], "sensor": reading["sensor"], "value": reading["value"]}
        for reading in report["readings"]
        if reading["ok"]
    ]


def widen(span, reading):
    return min(span[0], reading["value"]), max(span[1], reading["value"]), span[2] + 1


NO_SPAN = (float("inf"), float("-inf"), 0)


def sensor_ranges(source):
    flat = mr.read_text(source).map(json.loads).map(unnest).flatten()
    return flat.foldby(
        lambda r: (r["device"], r["sensor"]),
        widen,
        NO_SPAN,
        lambda a, b: (min(a[0], b[0]), max(a[1], b[1]), a[2] + b[2]),
    )


def sensor_ranges_loop(source):
    spans = {}
    for line in lines(source):
        for reading in unnest(json.loads(line)):
            key = reading["device"], reading["sensor"]
            spans[key] = widen(spans.get(key, NO_SPAN), reading)
    return spans.items()


CASES = [
    Case(
        events,
        events_to_parquet,
        events_to_parquet_loop,
        f"""SELECT id, time, type, amount, array_to_string(tags, ',') AS tags, "user".id AS user_id,
            lower("user".country) AS country, left(time, 10) AS day, coupon IS NOT NULL AS has_coupon,
            'web' AS source
        FROM {EVENTS} WHERE type <> 'view'""",
        writes="parquet",
    ),
    Case(
        events,
        trim_events,
        trim_events_loop,
        f"""SELECT id, type, tags, {{city: "user".city, country: "user".country}} AS "where"
        FROM {EVENTS} WHERE len(tags) > 0""",
        writes="json",
    ),
    Case(
        events,
        weekly_purchases,
        weekly_purchases_loop,
        f"""SELECT date_trunc('week', time::TIMESTAMP - INTERVAL 5 HOUR)::DATE::VARCHAR, "user".country,
            least(floor(amount / 25)::INT, 4) * 25, count(*)
        FROM {EVENTS} WHERE type = 'purchase' GROUP BY ALL""",
    ),
    Case(
        events,
        user_profiles,
        user_profiles_loop,
        f"""SELECT "user".id, sum(if(type = 'purchase', amount, 0)) AS bought,
            sum(if(type = 'refund', amount, 0)),
            array_to_string(list_sort(list_distinct(flatten(list(tags)))), ' ')
        FROM {EVENTS} GROUP BY 1 HAVING bought > 0""",
    ),
    Case(
        readings,
        sensor_ranges,
        sensor_ranges_loop,
        """SELECT device, r.sensor, min(r.value), max(r.value), count(*) FROM (
            SELECT device, unnest(readings) AS r FROM read_json($input, format='newline_delimited',
                columns={device: 'VARCHAR', readings: 'STRUCT(sensor VARCHAR, value DOUBLE, ok BOOLEAN)[]'})
        ) WHERE r.ok GROUP BY ALL""",
    ),
]
