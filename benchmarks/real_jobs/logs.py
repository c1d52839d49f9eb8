"""Jobs on a web server's log."""

import re
import time
from collections import Counter, defaultdict, namedtuple
from datetime import datetime, timedelta
from operator import add

from corpora import access_log

import daskmr as mr
from real_jobs.case import LINES, Case, lines

PATTERN = r'^(\S+) \S+ \S+ \[([^\]]+)\] "(\w+) (\S+) [^"]*" (\d{3}) (\d+|-)'
LOG_LINE = re.compile(PATTERN)
REQUESTS = f"""(SELECT unnest(regexp_extract(line, '{PATTERN}',
    ['host', 'time', 'method', 'path', 'status', 'size'])) FROM {LINES}) WHERE host <> ''"""
TIME = "strptime(left(time, 20), '%d/%b/%Y:%H:%M:%S')"

Request = namedtuple("Request", "host time method path status size")


def parse_request(line):
    match = LOG_LINE.match(line)
    if not match:
        return None
    host, when, method, path, status, size = match.groups()
    when = datetime.strptime(when.split()[0], "%d/%b/%Y:%H:%M:%S")
    return Request(host, when, method, path, int(status), 0 if size == "-" else int(size))


def busy_hours(source):
    requests = mr.read_text(source).map(parse_request).filter(lambda r: r is not None)
    return (
        requests.filter(lambda r: r.status < 400).map(lambda r: (r.time.weekday(), r.time.hour)).frequencies()
    )


def busy_hours_loop(source):
    requests = map(parse_request, lines(source))
    return Counter((r.time.weekday(), r.time.hour) for r in requests if r and r.status < 400).items()


class LogEntry:
    def __init__(self, match):
        self.host = match.group(1)
        self.method = match.group(3)
        self.path = match.group(4)
        self.status = int(match.group(5))
        self.size = int(match.group(6)) if match.group(6) != "-" else 0

    @property
    def section(self):
        return self.path.split("/")[1]

    def is_error(self):
        return self.status >= 400


def tally(totals, entry):
    return totals[0] + 1, totals[1] + entry.is_error(), max(totals[2], entry.size)


def errors_by_section(source):
    entries = mr.read_text(source).map(LOG_LINE.match).filter(bool).map(LogEntry)
    return entries.foldby(
        lambda entry: (entry.method, entry.section),
        tally,
        (0, 0, 0),
        lambda a, b: (a[0] + b[0], a[1] + b[1], max(a[2], b[2])),
        (0, 0, 0),
    )


def errors_by_section_loop(source):
    totals = defaultdict(lambda: (0, 0, 0))
    for line in lines(source):
        if match := LOG_LINE.match(line):
            entry = LogEntry(match)
            key = entry.method, entry.section
            totals[key] = tally(totals[key], entry)
    return totals.items()


def count_sessions(host, requests):
    sessions, last = 0, None
    for request in sorted(requests, key=lambda r: r.time):
        if last is None or request.time - last > timedelta(minutes=30):
            sessions += 1
        last = request.time
    return host, sessions, len(requests)


def sessions(source):
    requests = mr.read_text(source).map(parse_request).filter(lambda r: r is not None)
    return requests.groupby(lambda r: r.host).starmap(count_sessions)


def sessions_loop(source):
    by_host = defaultdict(list)
    for request in map(parse_request, lines(source)):
        if request is not None:
            by_host[request.host].append(request)
    return [count_sessions(host, requests) for host, requests in by_host.items()]


def month_and_host(line):
    fields = line.split(" ")
    try:
        parsed = time.strptime(fields[3][1:], "%d/%b/%Y:%H:%M:%S")
    except (IndexError, ValueError):
        return []
    return [("%d-%02d" % (parsed.tm_year, parsed.tm_mon), fields[0])]  # noqa: UP031


def monthly_visitors(source):
    return mr.read_text(source).map(month_and_host).flatten().distinct().pluck(0).frequencies()


def monthly_visitors_loop(source):
    visits = {visit for line in lines(source) for visit in month_and_host(line)}
    return Counter(month for month, _ in visits).items()


class BytesByStatus(mr.Job):
    def setup(self):
        self.sent = {}
        self.skipped = 0

    def mapper(self, line):
        match = LOG_LINE.match(line)
        if match is None or match.group(6) == "-":
            self.skipped += 1
            return
        status = match.group(5)
        self.sent[status] = self.sent.get(status, 0) + int(match.group(6))

    def teardown(self):
        yield from self.sent.items()
        if self.skipped:
            yield "skipped", self.skipped

    def reducer(self, status, sizes):
        yield status, sum(sizes)


def bytes_by_status(source):
    return BytesByStatus()(mr.read_text(source))


def bytes_by_status_loop(source):
    job = BytesByStatus()
    job.setup()
    for line in lines(source):
        job.mapper(line)
    return job.teardown()


PAGE = re.compile(r'(?<="GET )/(?!img/)\S+(?= HTTP)')
ROBOTS = ["bot", "spider", "crawl", "curl", "wget"]


def is_robot(line):
    agent = line.rsplit('"', 2)[-2].lower() if '"' in line else ""
    return any(name in agent for name in ROBOTS)


def pages_seen_by_people(source):
    pages = mr.read_text(source).remove(is_robot).map(PAGE.findall).flatten()
    return pages.map(lambda page: (page, 1)).foldby(lambda kv: kv[0], lambda n, kv: n + kv[1], 0, add, 0)


def pages_seen_by_people_loop(source):
    return Counter(
        page for line in lines(source) if not is_robot(line) for page in PAGE.findall(line)
    ).items()


CASES = [
    Case(
        access_log,
        busy_hours,
        busy_hours_loop,
        f"""SELECT isodow(t) - 1, hour(t), count(*)
        FROM (SELECT {TIME} AS t FROM {REQUESTS} AND status < '400') GROUP BY ALL""",
    ),
    Case(
        access_log,
        errors_by_section,
        errors_by_section_loop,
        f"""SELECT method, split_part(path, '/', 2), count(*), count_if(status >= '400'),
        max(coalesce(try_cast(size AS INT), 0)) FROM {REQUESTS} GROUP BY ALL""",
    ),
    Case(
        access_log,
        sessions,
        sessions_loop,
        f"""SELECT host, count_if(gap IS NULL OR gap > INTERVAL 30 MINUTE), count(*) FROM (
            SELECT host, t - lag(t) OVER (PARTITION BY host ORDER BY t) AS gap
            FROM (SELECT host, {TIME} AS t FROM {REQUESTS})
        ) GROUP BY ALL""",
    ),
    Case(
        access_log,
        monthly_visitors,
        monthly_visitors_loop,
        f"""SELECT strftime(try_strptime(f[4], '[%d/%b/%Y:%H:%M:%S'), '%Y-%m') AS month, count(DISTINCT f[1])
        FROM (SELECT string_split(line, ' ') AS f FROM {LINES}) GROUP BY 1 HAVING month IS NOT NULL""",
    ),
    Case(
        access_log,
        bytes_by_status,
        bytes_by_status_loop,
        f"""SELECT if(size IS NULL, 'skipped', status), sum(coalesce(size, 1)) FROM (
            SELECT r.status, try_cast(r.size AS INT) AS size FROM (SELECT regexp_extract(line, '{PATTERN}',
                ['host', 'time', 'method', 'path', 'status', 'size']) AS r FROM {LINES})
        ) GROUP BY ALL""",
    ),
    Case(
        access_log,
        pages_seen_by_people,
        pages_seen_by_people_loop,
        rf"""SELECT page, count(*) FROM (
            SELECT regexp_extract(line, '"GET (/\S+) HTTP', 1) AS page FROM {LINES}
            WHERE NOT regexp_matches(lower(split_part(line, '"', -2)), '{"|".join(ROBOTS)}')
        ) WHERE page <> '' AND page NOT LIKE '/img/%' GROUP BY ALL""",
    ),
]
