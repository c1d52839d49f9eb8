"""An output is whole or absent, and only what a job wrote is ever replaced: on every kind of store."""

import json
import multiprocessing
import os
import shutil
import subprocess
import sys
import threading
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from pathlib import Path

import dask.bag as db
import fsspec
import pytest
from fsspec.implementations.arrow import ArrowFSWrapper
from pyarrow.fs import LocalFileSystem

import daskmr as mr
from daskmr.io.output import claim
from daskmr.io.output.commit import claimed
from daskmr.io.output.commit import commit as commit_all
from daskmr.io.storage.location import Location


class Folder:
    """An output, looked at through fsspec alone."""

    def __init__(self, url, options=None):
        self.url, self.options = url, options
        self.location = Location.parse(url, options)

    def write(self, records, parts=1, **options):
        bag = records if isinstance(records, db.Bag) else db.from_sequence(records, npartitions=parts)
        return mr.write_text(bag, self.url, scheduler="sync", storage_options=self.options, **options)

    def put(self, name, data):
        file = self.location / name
        Location(file.fs, os.path.dirname(file.path)).make_folder()
        file.write(data)

    def contents(self):
        fs, root = self.location.fs, self.location.path
        fs.invalidate_cache()
        files = [path for path in fs.find(root) if path != root and path[-1] != "/"]
        return {path[len(root) + 1 :]: fs.cat_file(path) for path in files}

    def parts(self):
        files = self.contents()
        assert files.pop("_SUCCESS") == b"" and files.pop("_report.json")
        return files


class ArrowDisk(ArrowFSWrapper):
    """Wrapped from Arrow as `hdfs://` is, over a disk."""

    protocol = "arrowdisk"

    def __init__(self, **options):
        super().__init__(LocalFileSystem(), **options)


fsspec.register_implementation("arrowdisk", ArrowDisk, clobber=True)


@pytest.fixture(params=["disk", "memory", "arrow", "s3"])
def out(request, tmp_path):
    if request.param == "memory":
        return Folder(f"memory://{uuid.uuid4().hex}/out [1]")
    if request.param == "arrow":
        return Folder(f"arrowdisk://{tmp_path}/out [1]")
    if request.param == "disk":
        return Folder(str(tmp_path / "runs" / "out [1]"))
    s3 = request.getfixturevalue("s3")
    return Folder(f"s3://{s3.bucket}/{uuid.uuid4().hex}/out [1]", s3.options)


def failing():
    return db.from_sequence([1, 0], npartitions=2).map(lambda number: 1 // number)


def test_an_output_holds_parts_that_end_in_line_feeds_a_report_and_success(out):
    result = out.write(["a", "b", "c"], parts=3)
    assert out.parts() == {"part-00000": b"a\n", "part-00001": b"b\n", "part-00002": b"c\n"}
    report = json.loads(out.contents()["_report.json"])
    assert report["format"] == 1 and report["counters"] == result.counters
    assert report["files"] == ["part-00000", "part-00001", "part-00002"]
    for path in (out.url, out.url + "/*"):
        assert mr.read_text(path, storage_options=out.options).compute(scheduler="sync") == ["a", "b", "c"]


def test_an_existing_output_is_refused_before_any_work(out):
    out.write(["a"])
    before = out.contents()
    with pytest.raises(mr.OutputExistsError, match="--overwrite"):
        out.write(failing())
    assert out.contents() == before


def test_overwriting_three_parts_with_one_leaves_no_stale_part(out):
    out.write(["a", "b", "c"], parts=3)
    out.write(["z"], overwrite=True)
    assert out.parts() == {"part-00000": b"z\n"}


def test_a_failed_job_leaves_nothing(out, tmp_path):
    with pytest.raises(mr.UserCodeError):
        out.write(failing())
    assert out.contents() == {} and list(tmp_path.iterdir()) == []
    out.write(["a"])


def test_a_failed_rerun_leaves_the_old_output(out):
    out.write(["a", "b", "c"], parts=3)
    before = out.contents()
    with pytest.raises(mr.UserCodeError):
        out.write(failing(), overwrite=True)
    assert out.contents() == before


@pytest.mark.parametrize("name", ["thesis.txt", "part-00007", "notes/a.txt", "_temporary/0/hadoop"])
@pytest.mark.parametrize("beside_an_output", [False, True])
def test_a_file_that_no_job_wrote_is_never_replaced(out, name, beside_an_output):
    if beside_an_output:
        out.write(["a"])
    out.put(name, b"mine")
    before = out.contents()
    with pytest.raises(mr.OutputError, match=f"holds {name}, which no job wrote"):
        out.write(["z"], overwrite=True)
    assert out.contents() == before


def test_a_file_that_appears_while_the_job_runs_is_not_replaced(out):
    def intrude(record):
        out.put("part-00000", b"mine")
        return record

    with pytest.raises(mr.OutputExistsError):
        out.write(db.from_sequence(["a"]).map(intrude))
    assert out.contents() == {"part-00000": b"mine"}


def test_a_file_managers_files_neither_stop_an_overwrite_nor_go(out):
    out.write(["a"])
    out.put(".DS_Store", b"view")
    out.write(["z"], overwrite=True)
    assert out.parts() == {"part-00000": b"z\n", ".DS_Store": b"view"}


def test_a_folder_that_holds_an_input_is_never_replaced(out):
    out.write(["a"])
    with pytest.raises(mr.OutputError, match="holds the input"):
        out.write(mr.read_text(out.url, storage_options=out.options), overwrite=True)
    assert out.parts() == {"part-00000": b"a\n"}


def test_a_file_is_not_an_output(out):
    Location(out.location.fs, os.path.dirname(out.location.path)).make_folder()
    out.location.write(b"mine")
    with pytest.raises(mr.OutputExistsError, match="this is a file"):
        out.write(["a"], overwrite=True)
    assert out.location.read() == b"mine"


def test_links_hide_neither_an_input_nor_a_users_folder(tmp_path):
    out = Folder(str(tmp_path / "out"))
    out.write(["a"])
    (tmp_path / "link").symlink_to("out")
    with pytest.raises(mr.OutputError, match="holds the input"):
        out.write(mr.read_text(tmp_path / "link"), overwrite=True)
    Folder(str(tmp_path / "link")).write(["z"], overwrite=True)
    assert out.parts() == {"part-00000": b"z\n"} and (tmp_path / "link").is_symlink()
    (tmp_path / "out" / "home").symlink_to(tmp_path)
    with pytest.raises(mr.OutputError, match="holds home"):
        out.write(["y"], overwrite=True)


def test_an_empty_folder_is_used_only_with_overwrite(tmp_path):
    out = Folder(str(tmp_path))
    with pytest.raises(mr.OutputExistsError):
        out.write(["a"])
    with pytest.raises(mr.UserCodeError):
        out.write(failing(), overwrite=True)
    assert list(tmp_path.iterdir()) == []
    out.write(["a"], overwrite=True)
    assert out.parts() == {"part-00000": b"a\n"}


def test_an_unfinished_output_is_not_read_as_input(out):
    with claimed(out.location, [], overwrite=False), pytest.raises(mr.InputError, match="has not finished"):
        mr.read_text(out.url, storage_options=out.options)


def commit(out, files, overwrite=True):
    with claimed(out.location, [], overwrite=overwrite) as output:
        attempts = {name: output.attempts / uuid.uuid4().hex for name in files}
        for name, attempt in attempts.items():
            attempt.write(files[name], durable=True)
        output.stage(attempts, {"daskmr": "0", "files": list(files)})
        commit_all([output])


OLD = {"part-00000": b"old 0", "part-00001": b"old 1", "state=01/part-00000": b"old 2"}
NEW = {"part-00000": b"new 0", "state=02/part-00000": b"new 1"}
STEPS = ("move_to", "remove", "write", "create", "make_folder")


def break_at(step, fault, patch=setattr, steps=STEPS):
    """Call `fault` in place of the change to the file system that has this number."""
    numbers = count()

    def broken(original):
        def method(*arguments, **options):
            if next(numbers) == step:
                fault()
            return original(*arguments, **options)

        return method

    for name in steps:
        patch(Location, name, broken(getattr(Location, name)))


@pytest.mark.parametrize("fault", [OSError(5, "Input/output error"), KeyboardInterrupt()], ids=repr)
def test_a_commit_that_fails_at_any_move_is_undone(out, fault, monkeypatch):
    def fail():
        raise fault

    commit(out, OLD)
    before = out.contents()
    # The old files go and the new ones come, each with a report and a _SUCCESS.
    for step in range(len(OLD) + len(NEW) + 4):
        with monkeypatch.context() as patch:
            break_at(step, fail, patch.setattr, ["move_to"])
            with pytest.raises((mr.OutputError, KeyboardInterrupt)):
                commit(out, NEW)
        assert out.contents() == before, step
    commit(out, NEW)
    assert out.parts() == NEW


@pytest.mark.parametrize("name", [f"k={'x' * 300}/part-00000", "x" * 300, "k=\0/part-00000", ".kept"])
@pytest.mark.parametrize("scheme", ["", "arrowdisk://"])
def test_a_name_that_the_disk_refuses_leaves_the_old_output_and_a_usable_folder(tmp_path, scheme, name):
    out = Folder(f"{scheme}{tmp_path}/out")
    commit(out, OLD)
    out.put(".kept/file", b"a folder is in the way")
    before = out.contents()
    with pytest.raises(mr.OutputError):
        commit(out, {**NEW, name: b"new"})
    assert out.contents() == before and not (tmp_path / "out" / "state=02").exists()
    commit(out, NEW)
    assert out.parts() == {**NEW, ".kept/file": b"a folder is in the way"}


def test_a_commit_whose_flush_fails_at_any_step_is_undone(tmp_path, monkeypatch):
    def fail():
        raise OSError(5, "Input/output error")

    for step in count():
        out = Folder(str(tmp_path / str(step)))
        commit(out, OLD)
        with monkeypatch.context() as patch:
            break_at(step, fail, patch.setattr, ["flush"])
            try:
                commit(out, NEW)
                break
            except mr.OutputError:
                assert out.parts() == OLD, step
    assert step > 8


def test_everything_is_flushed_before_success_and_success_before_the_old_output_goes(tmp_path, monkeypatch):
    out, events = Folder(str(tmp_path / "out")), []
    commit(out, OLD)

    def watch(module, name, event):
        original = getattr(module, name)
        monkeypatch.setattr(module, name, lambda *a, **k: (events.append(event(*a)), original(*a, **k))[1])

    watch(os, "fsync", lambda descriptor: os.fstat(descriptor).st_ino)
    watch(os, "replace", lambda source, target: target)
    watch(shutil, "rmtree", lambda path: "old output goes")
    commit(out, NEW)

    def inode(name):
        return (tmp_path / "out" / name).stat().st_ino

    last_move, success = (events.index(f"{out.url}/{name}") for name in ("_report.json", "_SUCCESS"))
    assert {inode(name) for name in [*NEW, "_report.json"]} <= set(events[:last_move])
    assert {inode(""), inode("state=02")} <= set(events[last_move:success])
    assert inode("") in events[success : events.index("old output goes")]


def test_an_output_inside_another_is_named_as_a_jobs(out):
    out.write(["a"])
    Folder(f"{out.url}/by/day", out.options).write(["b"])
    before = out.contents()
    with pytest.raises(mr.OutputError, match="holds by/day, the output of another job"):
        out.write(["z"], overwrite=True)
    assert out.contents() == before


def test_an_output_of_release_0_1_0_is_read_and_replaced(tmp_path):
    out = Folder(str(shutil.copytree(Path(__file__).parents[2] / "stored/output-0.1.0", tmp_path / "out")))
    assert mr.read_text(out.url).compute(scheduler="sync") == ["apple\t2", "pear\t1"]
    out.write(["z"], overwrite=True)
    assert out.parts() == {"part-00000": b"z\n"}


def test_named_files_are_replaced_together_and_all_others_stay(out, monkeypatch):
    def fail():
        raise OSError(5, "Input/output error")

    others = {"thesis.txt": b"mine", "_SUCCESS": b"", "notes/a-0.txt": b"mine too"}
    before, new = {**others, "a-0.txt": b"old", "a-2.txt": b"stale"}, {"a-0.txt": b"0", "a-1.txt": b"1"}
    for name, data in before.items():
        out.put(name, data)
    names = {"a-0.txt", "a-1.txt", "a-2.txt"}
    for step in range(4):
        with monkeypatch.context() as patch, pytest.raises(mr.OutputError):
            break_at(step, fail, patch.setattr, ["move_to"])
            commit(out, new, overwrite=names)
        assert out.contents() == before, step
    commit(out, new, overwrite=names)
    assert out.contents() == {**others, **new}


def test_a_named_file_that_is_an_input_is_not_replaced(tmp_path):
    out = Folder(str(tmp_path))
    out.put("in.txt", b"a")
    inputs = mr.list_files(tmp_path)
    with claimed(out.location, inputs, overwrite={"out.txt"}):
        pass
    with (
        pytest.raises(mr.OutputError, match="it is an input"),
        claimed(out.location, inputs, overwrite={"in.txt"}),
    ):
        pass
    assert os.listdir(tmp_path) == ["in.txt"]


def killed_at(step, url, old):
    break_at(step, lambda: os._exit(9))
    commit(Folder(url), NEW, overwrite=bool(old))


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("old", [{}, OLD], ids=["first run", "overwrite"])
def test_a_driver_that_dies_at_any_step_leaves_the_old_output_or_the_new(tmp_path, old):
    for step in count():
        out = Folder(str(tmp_path / str(step)))
        if old:
            commit(out, old)
        driver = multiprocessing.get_context("fork").Process(target=killed_at, args=(step, out.url, old))
        driver.start()
        driver.join()
        left = {name: data for name, data in out.contents().items() if not name.startswith("_")}
        succeeded = "_SUCCESS" in out.contents()
        assert not succeeded or left in (old, NEW), step
        if driver.exitcode == 0:
            break
        assert driver.exitcode == 9
        if succeeded or old:
            with pytest.raises(mr.UserCodeError):  # even a job that fails puts the folder right
                out.write(failing(), overwrite=True)
            assert out.parts() == (left if succeeded else old), step
        commit(out, NEW, overwrite=succeeded or bool(old))
        assert out.parts() == NEW and sorted(os.listdir(out.url))[2:] == ["part-00000", "state=02"], step
    assert step > 15


def leave_claim(out, **owner):
    """What a driver leaves when it is killed."""
    ended = subprocess.Popen([sys.executable, "-S", "-c", ""])
    ended.wait()
    owner = {**claim._this_process(), "pid": ended.pid, "nonce": uuid.uuid4().hex, **owner}
    out.put("_temporary/claim.json", json.dumps(owner).encode())
    out.put(f"_temporary/{owner['nonce']}/alive", b"0")
    return f"_temporary/{owner['nonce']}/alive"


@pytest.mark.parametrize("after_a_crash", [False, True])
def test_of_many_jobs_that_start_at_once_one_gets_the_output(out, after_a_crash):
    jobs = 4
    if after_a_crash:
        leave_claim(out)
    starting, decided = threading.Barrier(jobs), threading.Barrier(jobs)

    def job(number):
        starting.wait()
        output = None
        try:
            with claimed(out.location, [], overwrite=True) as output:
                decided.wait(60)
                (output.attempts / "mine").write(b"%d" % number)
                output.stage({"part-00000": output.attempts / "mine"}, {})
                commit_all([output])
        except mr.OutputError as error:
            if output is None:
                decided.wait(60)
            return error
        return number

    with ThreadPoolExecutor(jobs) as pool:
        outcomes = list(pool.map(job, range(jobs)))
    (winner,) = (outcome for outcome in outcomes if isinstance(outcome, int))
    if not isinstance(out.location.fs, ArrowDisk):  # with no exclusive create, a loser may learn it later
        assert sum("is writing this output" in str(outcome) for outcome in outcomes) == jobs - 1, outcomes
    assert out.parts() == {"part-00000": b"%d" % winner}


def test_a_claim_from_another_machine_holds_while_its_driver_shows_life(out, monkeypatch, background, capsys):
    monkeypatch.setattr(claim, "BEAT_SECONDS", 0.2)
    pulse, dead = leave_claim(out, machine="elsewhere", host="node7"), threading.Event()

    def beat():
        while not dead.wait(0.02):
            out.put(pulse, str(time.time()).encode())

    heart = background(beat)
    with pytest.raises(mr.OutputError, match=r"on node7\) is writing this output"):
        out.write(["a"])
    dead.set()
    heart.result()
    out.write(["a"])
    assert out.parts() == {"part-00000": b"a\n"} and "Waiting up to" in capsys.readouterr().err


def test_a_claim_that_was_cut_short_is_taken_over(out, monkeypatch):
    monkeypatch.setattr(claim, "BEAT_SECONDS", 0.02)
    out.put("_temporary/claim.json", b"")
    out.write(["a"])
    assert out.parts() == {"part-00000": b"a\n"}


def test_a_driver_that_was_taken_for_dead_cannot_commit(out):
    with claimed(out.location, [], overwrite=True) as stalled:
        (stalled.attempts / "mine").write(b"late")
        stalled.stage({"part-00000": stalled.attempts / "mine"}, {})
        stalled._claim.stop()
        out.write(["a"])
        with pytest.raises(mr.OutputError, match="taken over"):
            commit_all([stalled])
    assert out.parts() == {"part-00000": b"a\n"}
