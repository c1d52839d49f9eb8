"""What is put off at start-up is there when it is wanted, and what is skipped at exit is never missed."""

import gzip

import pytest
from cluster.stock import run_program

import daskmr as mr
from daskmr import api


def test_the_names_that_load_late_are_those_that_type_checkers_see():
    assert sorted(api.__all__) == mr.__all__
    assert all(getattr(mr, name) is getattr(api, name) for name in api.__all__)


LEFT_OPEN = {
    "a global": "file = open('out', 'w')\nfile.write('kept')",
    "a class's attribute": "class Log:\n file = open('out', 'w')\nLog.file.write('kept')",
    "a finalizer in a cycle": (
        "class Log:\n def __del__(self, open=open):\n"
        "  with open('out', 'w') as file:\n   file.write('kept')\n"
        "log = Log()\nlog.me = log\ndel log"
    ),
    "a generator": (
        "def lines():\n with open('out', 'w') as file:\n  try:\n   yield\n  finally:\n   file.write('kept')\n"
        "held = [lines()]\nnext(held[0])"
    ),
    "Arrow": "import pyarrow as pa\nfile = pa.output_stream('out', buffer_size=99)\nfile.write(b'kept')",
    "gzip": "import gzip\nfile = gzip.open('out', 'wb')\nfile.write(b'kept')",
}


@pytest.mark.parametrize("holder", LEFT_OPEN)
def test_what_a_program_leaves_open_is_flushed(tmp_path, holder):
    # A function makes a cycle of the program's globals, so only the collector can free them.
    run_program(tmp_path, f"import daskmr\ndef function(): pass\n{LEFT_OPEN[holder]}")
    written = (tmp_path / "out").read_bytes()
    assert (gzip.decompress(written) if holder == "gzip" else written) == b"kept"


def test_a_plain_job_loads_no_cluster_and_no_pandas_and_skips_the_last_collections(tmp_path):
    (tmp_path / "in.txt").write_text("a b a\n" * 5000)
    program = (
        "import daskmr as mr\n"
        "print(mr.read_text('in.txt').map(str.split).flatten().frequencies().compute())\n"
        "import atexit, gc, sys\n"
        "atexit._run_exitfuncs()\n"
        "print(gc.get_freeze_count() > 0, {'distributed', 'pandas'} & sys.modules.keys())"
    )
    assert run_program(tmp_path, program) == "[('a', 10000), ('b', 5000)]\nTrue set()\n"
