"""Compiled kernels: where they are kept, when they are trusted, and who compiles them."""

import os
import shutil
import stat
import subprocess
import sys
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import FunctionType

import numpy as np
import pytest

import daskmr
from daskmr.columns.kernels import store

#: Prints a kernel's answer, and whether it was compiled for that.
PARSE = """
import sys, numpy as np
sys.prefix = "no install"
from daskmr.columns.kernels.digits import parse_ints
{before}
values, span = np.zeros(1, np.int64), np.array([0, 2])
parse_ints(np.frombuffer(b"42", np.uint8), span[:1], span[1:], 1, values, np.zeros(1, np.uint8))
print(values[0], "numba" in sys.modules)
"""


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    return tmp_path / "cache" / "daskmr" / "kernels-1"


def python(text, cwd, **variables):
    done = subprocess.run(
        [sys.executable, "-c", text], cwd=cwd, env=os.environ | variables, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done


def test_a_process_that_outlives_an_upgrade_keeps_its_code_apart(tmp_path, folder):
    package = tmp_path / "daskmr"
    shutil.copytree(Path(daskmr.__file__).parent, package, ignore=shutil.ignore_patterns("__pycache__"))
    upgrade = (
        "import pathlib; source = pathlib.Path('daskmr/columns/kernels/digits.py')\n"
        "source.write_text(source.read_text().replace('10 * value', '100 * value'))"
    )
    assert python(PARSE.format(before=upgrade), tmp_path).stdout == "42 True\n"
    assert python(PARSE.format(before=""), tmp_path).stdout == "402 True\n"
    # Another install of the old code finds its own.
    assert python(PARSE.format(before=""), folder).stdout == "42 False\n"
    assert {file.suffix for file in (package / "columns/kernels").rglob("*.*")} - {".pyc"} == {".py", ".toml"}


def test_a_kernel_is_compiled_whatever_numba_is_told_and_is_kept_with_no_home(tmp_path, folder):
    (tmp_path / "file").touch()
    settings = {"NUMBA_DISABLE_JIT": "1", "NUMBA_BOUNDSCHECK": "1", "XDG_CACHE_HOME": str(tmp_path / "file")}
    text = PARSE.format(before="") + "import numba; print(numba.config.DISABLE_JIT, numba.config.BOUNDSCHECK)"
    done = python(text, tmp_path, **settings)
    assert (done.stdout, done.stderr) == ("42 True\n1 1\n", "")
    assert python(PARSE.format(before=""), tmp_path, **settings).stdout == "42 False\n"


def test_the_key_follows_the_constants_that_a_kernel_uses():
    def key(table, unused=0):
        code = compile("TABLE[0]", "", "eval")
        return store.fingerprint(FunctionType(code, {"TABLE": table, "UNUSED": unused}))

    table = np.arange(5000)
    others = [np.where(table == 2500, 0, table), table.astype(np.uint64), (1, 2), (1, 2.0)]
    assert key(table) == key(table.copy(), unused=1)
    assert len({key(table), *map(key, others)}) == 5


def give_away(path):
    if os.geteuid():
        pytest.skip("only root can give a file away")
    os.chown(path, 12345, -1)


SPOILERS = {
    "a folder that others can write": lambda file: file.parent.chmod(0o777),
    "a folder that the group can write": lambda file: file.parent.chmod(0o770),
    "another user's folder": lambda file: give_away(file.parent),
    "a file that others can write": lambda file: file.chmod(0o666),
    "another user's file": give_away,
    "a damaged file": lambda file: file.write_bytes(file.read_bytes()[:-1]),
    "another kernel's file": lambda file: file.with_name("other").replace(file),
}


@pytest.mark.parametrize("spoiler", SPOILERS)
def test_only_a_whole_and_private_file_is_loaded(folder, spoiler):
    store.write(store.own_folder(), "kernel", b"code")
    store.write(folder, "other", b"other code")
    assert store.read("kernel") == b"code" and stat.S_IMODE(folder.stat().st_mode) == 0o700
    SPOILERS[spoiler](folder / "kernel")
    assert store.read("kernel") is None


def test_the_least_recently_used_are_removed(folder, monkeypatch):
    monkeypatch.setattr(store, "MOST_FILES", 3)
    for second, name in enumerate("abc"):
        store.write(store.own_folder(), name, b"code")
        os.utime(folder / name, (second, second))
    store.read("a")
    store.write(folder, "d", b"code")
    assert sorted(os.listdir(folder)) == ["a", "c", "d"]


@pytest.mark.parametrize("planted", ["an open folder", "a link"])
def test_what_another_user_put_in_the_temporary_folder_is_left_alone(tmp_path, folder, planted):
    (tmp_path / "cache").touch()
    spare = store.own_folder()
    store.write(spare, "kernel", b"code")
    if planted == "a link":
        spare.symlink_to(spare.rename(tmp_path / "elsewhere"))
    else:
        spare.chmod(0o777)
    assert store.read("kernel") is None
    assert store.made_once("other", lambda: b"own", wait=True) == b"own"
    assert os.listdir(spare) == ["kernel"]


def test_one_makes_a_kernel_for_all_who_wait(folder):
    made, together = [], threading.Barrier(4)

    def need(_):
        together.wait()
        return store.made_once("kernel", lambda: made.append(1) or b"code", wait=True)

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(need, range(4))) == [b"code"] * 4
    assert made == [1] and os.listdir(folder) == ["kernel"]


def test_a_compiler_that_is_stuck_or_killed_holds_nobody_up(folder, monkeypatch):
    stuck = (
        "from daskmr.columns.kernels import store; store.made_once('kernel', lambda: input('\\n'), wait=True)"
    )
    with subprocess.Popen(
        [sys.executable, "-c", stuck], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as other:
        other.stdout.readline()
        assert store.made_once("kernel", lambda: b"twice", wait=False) is None
        monkeypatch.setattr(store, "PATIENCE_SECONDS", 0.01)
        with pytest.raises(ZeroDivisionError):  # it gave up waiting, and tried for itself
            store.made_once("kernel", lambda: 1 / 0, wait=True)
        other.kill()
    assert store.made_once("kernel", lambda: b"code", wait=False) == b"code"
