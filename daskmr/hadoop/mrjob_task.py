"""What a task of an mrjob job runs: `python mrjob_task.py CLASS RUN_AS job.py ARGUMENTS...`.

It runs the job's script as Python would, and mrjob does the rest. This file travels with the job and
imports nothing of daskmr's, so a task starts as fast as under mrjob's own runner.
"""

from __future__ import annotations

import json
import os
import runpy
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

_OUTPUT_BUFFER_BYTES = 2**16


def build_json_coders_once() -> None:
    """`json.dumps` builds an encoder for each call, and `json.loads` looks for spaces around each value.

    For the short keys and values of most jobs that is most of a task's time. The bytes stay the same.
    """
    from mrjob.protocol import StandardJSONProtocol

    encoders: Any = json.encoder
    if encoders.c_make_encoder is None:
        return
    quote, scan = encoders.encode_basestring_ascii, vars(json.JSONDecoder())["scan_once"]
    encode = encoders.c_make_encoder(
        None, json.JSONEncoder().default, quote, None, ": ", ", ", False, False, True
    )

    def dumps(protocol: Any, value: Any) -> bytes:
        if type(value) is int:
            return b"%d" % value
        return (quote(value) if type(value) is str else "".join(encode(value, 0))).encode()

    def loads(protocol: Any, data: bytes) -> Any:
        text = data.decode()
        try:
            value, end = scan(text, 0)
        except StopIteration:
            end = -1
        return value if end == len(text) else json.loads(text)

    StandardJSONProtocol._dumps, StandardJSONProtocol._loads = dumps, loads


@contextmanager
def not_launching() -> Iterator[None]:
    """While a script is loaded only for its classes, a `Job.run()` with no main guard does nothing."""
    from mrjob.job import MRJob

    run, execute = vars(MRJob)["run"], MRJob.execute
    MRJob.run, MRJob.execute = classmethod(lambda kind: None), lambda job: None
    try:
        yield
    finally:
        MRJob.run, MRJob.execute = run, execute


def main() -> None:
    _, class_name, run_as, *sys.argv = sys.argv
    # The script's own folder comes after the task's, and is there for modules that the job did not list.
    sys.path[:1] = [os.getcwd(), os.environ["daskmr_script_folder"]]  # noqa: SIM112
    from mrjob.job import MRJob

    build_json_coders_once()
    execute, executed = MRJob.execute, []

    def execute_checked(job: Any) -> None:
        if type(job).__name__ != class_name:
            sys.exit(f"the script runs {type(job).__name__}, not {class_name}. Name one: job.py:{class_name}")
        executed.append(job)
        if type(job).stdout is MRJob.stdout:  # a property, which mrjob would call twice for each record
            type(job).stdout = job.stdout
        execute(job)

    MRJob.execute = execute_checked
    # mrjob writes twice for each record. PYTHONUNBUFFERED, which many images set, makes each a system call.
    with open(
        sys.stdout.fileno(), "w", _OUTPUT_BUFFER_BYTES, sys.stdout.encoding, closefd=False
    ) as sys.stdout:
        with nullcontext() if run_as == "__main__" else not_launching():
            namespace = runpy.run_path(sys.argv[0], run_name=run_as)
        if not executed:
            namespace[class_name].run()


if __name__ == "__main__":
    main()
