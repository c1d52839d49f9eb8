"""Jobs on flights: wide CSV rows with missing numbers."""

import math
from collections import Counter, defaultdict
from operator import add

import daskmr as mr
from real_jobs.case import Case, csv_rows, job_in_a_loop, lines
from real_jobs.inputs import AIRPORTS, CARRIERS, flights

FLIGHTS = "read_csv($input, header=true, nullstr=['NA', ''], delim=',', quote='')"


def is_float(text):
    try:
        float(text)
        return True
    except ValueError:
        return False


def is_complete(fields):
    if len(fields) != 17:
        return False
    for index in (0, 1, 2, 4, 7, 8, 9, 10, 11, 12, 13, 14):
        if not is_float(fields[index]):
            return False
    return float(fields[11]) > 30 and float(fields[12]) > 100 and fields[16] == "0"


def speed(fields):
    return fields[3], float(fields[12]) / float(fields[11]) * 60


def fastest_flights(source):
    rows = mr.read_text(source).map(lambda line: line.split(",")).filter(is_complete)
    return rows.map(speed).foldby(lambda p: p[0], lambda best, p: max(best, p[1]), 0.0, max, 0.0)


def fastest_flights_loop(source):
    best = defaultdict(float)
    for line in lines(source):
        fields = line.split(",")
        if is_complete(fields):
            carrier, mph = speed(fields)
            best[carrier] = max(best[carrier], mph)
    return best.items()


AIRLINES = [{"code": code, "name": f"{code} Airways"} for code in CARRIERS[:-1]]


def tidy(row):
    flight = {"carrier": row["carrier"], "route": "-".join([row["origin"], row["dest"]])}
    flight["date"] = f"{row['year']}-{int(row['month']):02d}-{int(row['day']):02d}"
    for name in ("dep_delay", "arr_delay", "distance"):
        try:
            flight[name] = int(row[name])
        except ValueError:
            flight[name] = None
    if row["dep_time"] != "NA":
        hours, minutes = divmod(int(row["dep_time"]), 100)
        flight["departed"] = f"{hours:02}:{minutes:02}"
    else:
        flight["departed"] = None
    return flight


def with_airline(airline, flight):
    return dict(flight, airline=airline["name"])


def tidy_flights(source):
    flown = mr.read_csv(source).filter(lambda row: row["cancelled"] == "0").map(tidy)
    return flown.join(AIRLINES, lambda f: f["carrier"], lambda a: a["code"]).starmap(with_airline)


def tidy_flights_loop(source):
    airlines = {airline["code"]: airline for airline in AIRLINES}
    for row in csv_rows(source):
        if row["cancelled"] == "0":
            flight = tidy(row)
            if flight["carrier"] in airlines:
                yield with_airline(airlines[flight["carrier"]], flight)


PLACES = {
    code: {"lat": 25 + number * 7 % 23, "lon": -120 + number * 11 % 47, "state": f"S{number % 30}"}
    for number, code in enumerate(AIRPORTS)
}


def haversine(*degrees):
    lat1, lon1, lat2, lon2 = map(math.radians, degrees)
    a = math.sin((lat2 - lat1) / 2) ** 2 + math.cos(lat1) * math.cos(lat2) * math.sin((lon2 - lon1) / 2) ** 2
    return 2 * 6371 * math.asin(math.sqrt(a))


def state_and_km(row):
    start, end = PLACES[row["origin"]], PLACES[row["dest"]]
    return start["state"], haversine(start["lat"], start["lon"], end["lat"], end["lon"])


def km_by_state(source):
    pairs = mr.read_csv(source).map(state_and_km)
    return pairs.foldby(lambda pair: pair[0], lambda km, pair: km + pair[1], 0, add, 0)


def km_by_state_loop(source):
    totals = Counter()
    for state, km in map(state_and_km, csv_rows(source)):
        totals[state] += km
    return totals.items()


class RouteDelays(mr.Job):
    def mapper(self, line):
        fields = line.strip().split(",")
        try:
            delay = float(fields[10])
        except ValueError:
            mr.increment("Flights", "No delay given")
        else:
            yield (fields[5], fields[6]), {"flights": 1, "late": int(delay > 15), "minutes": delay}

    def combiner(self, route, parts):
        total = {"flights": 0, "late": 0, "minutes": 0.0}
        for part in parts:
            for name, value in part.items():
                total[name] += value
        yield route, total

    def reducer(self, route, parts):
        for _, total in self.combiner(route, parts):
            yield route, (total["late"] / total["flights"], total["minutes"] / total["flights"])


def route_delays(source):
    return RouteDelays()(mr.read_text(source))


def route_delays_loop(source):
    return job_in_a_loop(RouteDelays(), lines(source))


_PLACES = ", ".join(f"('{code}', {p['lat']}, {p['lon']}, '{p['state']}')" for code, p in PLACES.items())
_AIRLINES = ", ".join(f"('{airline['code']}', '{airline['name']}')" for airline in AIRLINES)

CASES = [
    Case(
        flights,
        fastest_flights,
        fastest_flights_loop,
        f"""SELECT carrier, max(distance / air_time * 60) FROM {FLIGHTS}
        WHERE year + month + day + number + dep_time + dep_delay + arr_time + arr_delay + taxi_in + taxi_out
            IS NOT NULL AND air_time > 30 AND distance > 100 AND cancelled = 0 GROUP BY ALL""",
    ),
    Case(
        flights,
        tidy_flights,
        tidy_flights_loop,
        f"""SELECT carrier, origin || '-' || dest AS route, printf('%d-%02d-%02d', year, month, day) AS date,
            dep_delay, arr_delay, distance, printf('%02d:%02d', dep_time // 100, dep_time % 100) AS departed,
            airline
        FROM {FLIGHTS} JOIN (VALUES {_AIRLINES}) a(carrier, airline) USING (carrier) WHERE cancelled = 0""",
        writes="parquet",
    ),
    Case(
        flights,
        km_by_state,
        km_by_state_loop,
        f"""WITH places(code, lat, lon, state) AS (VALUES {_PLACES})
        SELECT a.state, sum(2 * 6371 * asin(sqrt(sin(radians(b.lat - a.lat) / 2) ** 2
            + cos(radians(a.lat)) * cos(radians(b.lat)) * sin(radians(b.lon - a.lon) / 2) ** 2)))
        FROM {FLIGHTS} JOIN places a ON origin = a.code JOIN places b ON dest = b.code GROUP BY ALL""",
    ),
    Case(
        flights,
        route_delays,
        route_delays_loop,
        f"""SELECT origin, dest, avg((arr_delay > 15)::INT), avg(arr_delay) FROM {FLIGHTS}
        WHERE arr_delay IS NOT NULL GROUP BY ALL""",
    ),
]
