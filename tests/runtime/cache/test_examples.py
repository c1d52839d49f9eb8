"""The two pipelines in examples/ that use a cache."""

import json
import random
import runpy
import shutil
import signal
import subprocess
import sys
from collections import Counter
from pathlib import Path

from support import parts, value, write

import daskmr as mr

EXAMPLES = Path(__file__).parents[3] / "examples"


def test_a_new_day_is_parsed_alone_and_a_deleted_day_keeps_its_reports(tmp_path):
    nightly = runpy.run_path(str(EXAMPLES / "nightly_logs.py"))["nightly"]
    logs, reports = shutil.copytree(EXAMPLES / "data" / "logs", tmp_path / "logs"), tmp_path / "reports"
    first = nightly(logs, reports, scheduler="sync")
    assert first.counters["Logs"] == {"Requests": 36}
    write(logs / "2024-05-04.log", (logs / "2024-05-02.log").read_text().replace("02/May", "04/May"))
    fields = [line.split() for log in logs.iterdir() for line in log.read_text().splitlines()]
    (logs / "2024-05-01.log").unlink()
    second = nightly(logs, reports, scheduler="sync")
    assert second.counters["Cache"]["Tasks reused"] >= 2
    traffic = value(mr.read_csv(reports / "traffic"))
    assert {(row["day"], str(row["status"])): int(row["requests"]) for row in traffic} == Counter(
        (f"2024-05-{one[3][1:3]}", one[8]) for one in fields
    )
    assert len(value(mr.read_jsonl(reports / "errors"))) == sum(one[8] == "500" for one in fields) > 0
    pages = dict(line.split() for line in b"".join(parts(reports / "pages")).decode().splitlines())
    assert sum(map(int, pages.values())) == 36


KILLING = """
import os, signal, sys
sys.path.insert(0, {examples!r})
import near_duplicates

plain = near_duplicates.buckets

def buckets(document):
    with open("calls", "a") as calls:
        print(document["id"], file=calls)
        if document["id"] == "08-0-0" and not os.path.exists("killed"):
            open("killed", "w").close()
            signal.raise_signal(signal.SIGKILL)
    return plain(document)

near_duplicates.buckets = buckets
near_duplicates.remove_near_duplicates("in", "out", cache="cache", scheduler="sync")
"""


def test_near_duplicate_removal_is_killed_and_resumed(tmp_path):
    rng, originals = random.Random(0), set()
    for file in range(10):
        lines = []
        for family in range(3):
            words = [f"w{rng.randrange(10**6)}" for _ in range(120)]
            originals.add(f"{file:02}-{family}-0")
            for copy in range(1 + 5 * family):  # each is like the last, and the ends of a chain are unlike
                text = " ".join(words[6 * copy :][:60])
                lines.append(json.dumps({"id": f"{file:02}-{family}-{copy:x}", "text": text}) + "\n")
        write(tmp_path / "in" / f"{file}.jsonl", "".join(lines))
    write(tmp_path / "job.py", KILLING.format(examples=str(EXAMPLES)))
    assert subprocess.run([sys.executable, "job.py"], cwd=tmp_path).returncode == -signal.SIGKILL
    assert not (tmp_path / "out").exists()
    subprocess.run([sys.executable, "job.py"], cwd=tmp_path, check=True)
    assert {row["id"] for row in value(mr.read_jsonl(tmp_path / "out"))} == originals
    assert sorted(Counter((tmp_path / "calls").read_text().split()).values()) == [1] * 180
