"""Three reports from one pass over a folder of web logs. Run it each night: it parses only the new files.

python examples/nightly_logs.py examples/data/logs reports
"""

import re
import sys
from datetime import datetime
from pathlib import Path

import daskmr as mr
from daskmr import folds

REQUEST = re.compile(r'\S+ \S+ \S+ \[([^:]+):[^\]]+\] "\S+ (\S+) [^"]*" (\d+) (\d+)')


def parse(line):
    day, path, status, size = REQUEST.match(line).groups()
    mr.increment("Logs", "Requests")
    day = datetime.strptime(day, "%d/%b/%Y").date().isoformat()
    return {"day": day, "path": path, "status": int(status), "bytes": int(size)}


def nightly(logs, reports, **options):
    requests = mr.read_text(logs).map(parse)
    totals = folds.together(requests=folds.count, bytes=folds.sum.of("bytes"))
    traffic = mr.fold_by_key(requests, totals, key=["day", "status"]).starmap(
        lambda key, total: {"day": key[0], "status": key[1], **total}
    )
    errors = requests.filter(lambda request: request["status"] >= 500)
    pages = requests.pluck("path").frequencies().topk(10, key=1)
    # Days whose logs have been deleted since keep their folders.
    by_day = {"partition_by": "day", "overwrite": "partitions", "compute": False}
    outputs = [
        mr.write_csv(traffic, reports / "traffic", **by_day),
        mr.write_jsonl(errors, reports / "errors", **by_day),
        mr.write_text(pages, reports / "pages", overwrite=True, compute=False),
    ]
    return mr.compute(outputs, cache=reports / "cache", **options)


if __name__ == "__main__":
    counters = nightly(sys.argv[1], Path(sys.argv[2])).counters
    print(counters["Logs"], counters["Cache"])
