"""What an embedded worker leaves behind for the report of its death."""

import subprocess
import sys

PROGRAM = """
import asyncio, gc, sys
from distributed import Scheduler, Worker
from daskmr.base.crashes import CrashRecorder

async def main():
    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    async with Scheduler(port=0, dashboard=False, **loopback) as scheduler:
        async with Worker(scheduler.address, plugins=(CrashRecorder(sys.argv[1]),), **loopback):
            pass

asyncio.run(main())
gc.collect()
"""


def test_a_worker_that_closes_in_good_order_closes_its_record(tmp_path):
    command = [sys.executable, "-W", "always::ResourceWarning", "-c", PROGRAM, tmp_path]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert len(list(tmp_path.glob("*.task"))) == 1
    assert ".task" not in done.stderr
