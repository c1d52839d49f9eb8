"""A function behaves on an embedded worker as it does in the driver."""

import pytest
from runtime.cluster.stock import run_program

PROGRAM = """
import csv, datetime, locale, os, sys, time, warnings
import daskmr as mr

def state(_):
    def depth(n):
        return n and 1 + depth(n - 1)
    flags = sys.flags
    return (
        __debug__, flags.optimize, flags.utf8_mode, flags.bytes_warning, flags.dev_mode, set(sys.warnoptions),
        os.getcwd(),
        sys.getfilesystemencoding(), locale.setlocale(locale.LC_ALL), str(datetime.datetime.fromtimestamp(0)),
        sys.get_int_max_str_digits(), depth(sys.getrecursionlimit() - 200), csv.field_size_limit(),
        os.environ.get("COLOUR"), os.environ.get("LC_ALL"), os.environ.get("PYTHONOPTIMIZE"),
    )

def check(function=state):
    (found,) = mr.from_sequence([0]).map(function).compute(workers=1)
    assert_equal(found, state(0))

def assert_equal(found, expected):
    if found != expected:
        sys.exit(f"{found} != {expected}")

def change(zone, name, number):
    os.environ["TZ"] = zone
    time.tzset()
    locale.setlocale(locale.LC_TIME, name)
    sys.set_int_max_str_digits(number)
    sys.setrecursionlimit(number)
    csv.field_size_limit(number)

def state_after_a_death(_):
    if not os.path.exists("died"):
        open("died", "wb").close()
        os._exit(1)
    return state(0)
"""


@pytest.mark.parametrize(
    "options", [["-OO", "-X", "utf8", "-b", "-W", "error", "-X", "int_max_str_digits=900"], ["-X", "utf8=0"]]
)
def test_workers_have_the_drivers_options_and_follow_its_changes(tmp_path, options):
    text = """
os.environ.update(COLOUR="red", PYTHONOPTIMIZE="1", LC_ALL="C")  # too late for this process
os.mkdir("gone")
os.chdir("gone")
check()
os.chdir("..")
os.rmdir("gone")
del os.environ["COLOUR"]
change("JST-9", "C.UTF-8", 5000)
check()
change("EST5", "C", 3000)
check(state_after_a_death)
"""
    run_program(tmp_path, PROGRAM + text, *options)


def test_a_second_cluster_on_the_machine_starts_quietly_when_warnings_are_errors(tmp_path):
    text = """
import contextlib, socket
with socket.socket() as taken:
    with contextlib.suppress(OSError):  # another cluster has it already
        taken.bind(("127.0.0.1", 8787))
        taken.listen()
    print(mr.from_sequence([1, 2]).sum().compute(workers=1))
"""
    assert run_program(tmp_path, PROGRAM + text, "-W", "error") == "3\n"


def test_on_macos_nothing_forks(tmp_path, monkeypatch):
    """A simulation: the driver is told that it is on macOS, and no process of the cluster may fork."""
    (tmp_path / "sitecustomize.py").write_text("import os\nos.fork = lambda: os._exit(9)")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    text = """
import types
from daskmr.runtime.cluster import embedded, forks, waiting
waiting._CHECK_SECONDS = 60  # on a busy machine, a spawned worker comes late enough to be remarked on
embedded.sys = forks.sys = types.SimpleNamespace(**vars(sys) | {"platform": "darwin"})
change("JST-9", "C.UTF-8", 5000)
print(mr.from_sequence(range(10), npartitions=2).sum().compute(), flush=True)
check(state_after_a_death)
print(mr.from_sequence([0]).map(lambda _: sys.stdout.write_through).compute(workers=1))
"""
    assert run_program(tmp_path, PROGRAM + text) == "45\n[True]\n"


def test_the_process_that_forks_the_workers_has_no_threads(tmp_path):
    """Python 3.12 would warn of them, and one of them might hold a lock."""
    text = """
import psutil
print(mr.from_sequence([0]).map(lambda _: psutil.Process().parent().num_threads()).compute(workers=1))
"""
    assert run_program(tmp_path, PROGRAM + text) == "[1]\n"
