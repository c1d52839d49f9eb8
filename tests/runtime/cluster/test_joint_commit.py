"""The outputs of one `compute` are all new or all old, and no reader sees a part of one."""

import errno
import json
import multiprocessing
import os
import shutil
import signal
import uuid
from itertools import count
from pathlib import Path

import fsspec
import pytest
from fsspec.implementations.memory import MemoryFileSystem
from runtime.cluster.test_commit import Folder, break_at, failing

import daskmr as mr
from daskmr.io.output import claim, commit
from daskmr.io.storage.location import Location
from daskmr.runtime import compute

pytestmark = pytest.mark.filterwarnings("ignore:.*fork")
STORED = Path(__file__).parents[2] / "stored"
DAYS = {"old": [1, 2], "new": [2, 3]}


class Outputs:
    """A table in folders by day, lines of text, and files with names of their own."""

    def __init__(self, root, options=None, table_root=None):
        self.options = options
        self.table = Folder(f"{table_root or root}/table", options)
        self.text, self.named = (Folder(f"{root}/{name}", options) for name in ("text", "named"))
        self.all = [self.table, self.text, self.named]

    def write(self, version, overwrite=True, each=str):
        rows = mr.from_sequence([{"day": day, "v": version} for day in DAYS[version]], npartitions=1)
        lines = mr.from_sequence([version], npartitions=1).map(each)
        later = {"compute": False, "storage_options": self.options}
        writers = [
            mr.write_jsonl(rows, self.table.url, partition_by="day", overwrite=overwrite, **later),
            lines.to_textfiles(f"{self.named.url}/n-*.txt", **later),
            mr.write_text(lines, self.text.url, overwrite=overwrite, **later),
        ]
        mr.compute(writers, scheduler="sync", history=False)

    def contents(self):
        return [folder.contents() for folder in self.all]

    def seen(self):
        """What readers get by each path: a version, or "refused", or "absent"."""
        table = {"": DAYS, "/day=2": dict.fromkeys(DAYS, (2,))}
        table |= dict.fromkeys(["/day=*", "/*/*.jsonl", "*/*/*.jsonl", "*/**/*.jsonl"], DAYS)
        found = set()
        for path, days in table.items():
            found.add(self._read(self.table.url + path, {v: [v] * len(days[v]) for v in days}))
        for path in (self.text.url, f"{self.text.url}/part-*", f"{self.named.url}/n-*.txt"):
            found.add(self._read(path, {version: [version] for version in DAYS}))
        return found

    def _read(self, path, expected):
        try:
            files = mr.list_files(path, self.options)
        except mr.InputError as error:
            return "refused" if "has not finished" in str(error) else "absent"
        texts = [file.location.read().decode().strip() for file in files]
        versions = [json.loads(text)["v"] if "{" in text else text for text in texts]
        return next(
            (one for one in expected if expected[one] == versions),
            f"{path} gave {versions}" if files else "absent",
        )

    def settle_from(self, folder):
        with pytest.raises(mr.JobError) as caught:
            if folder is self.named:
                bag = mr.from_dask_bag(failing()).map(str)
                bag.to_textfiles(f"{folder.url}/n-*.txt", storage_options=self.options, scheduler="sync")
            folder.write(failing(), overwrite=True)
        assert isinstance(caught.value, mr.UserCodeError)


@pytest.fixture(params=["disk", "s3"])
def new_outputs(request, tmp_path):
    s3 = request.getfixturevalue("s3") if request.param == "s3" else None
    root, options = (f"s3://{s3.bucket}", s3.options) if s3 else (tmp_path, None)
    return lambda: Outputs(f"{root}/{uuid.uuid4().hex}", options)


def break_commit_at(step, fault, patch=setattr):
    """Count the changes to the file system from the start of the commit."""

    def broken(outputs):
        break_at(step, fault, patch, ["move_to", "remove", "write"])
        commit.commit(outputs)

    patch(compute, "commit", broken)


def killed_at(step, outputs):
    """Whether the driver was killed, and did not finish first."""

    def driver():
        Outputs.__init__(
            outputs, outputs.text.url.removesuffix("/text"), outputs.options
        )  # clients of its own
        break_commit_at(step, lambda: os.kill(os.getpid(), signal.SIGKILL))
        outputs.write("new")

    process = multiprocessing.get_context("fork").Process(target=driver)
    process.start()
    process.join()
    assert process.exitcode in (0, -signal.SIGKILL)
    return process.exitcode != 0


@pytest.fixture(autouse=True)
def no_beats(monkeypatch):
    """A claim's own writes would take the place of the step that is to fail."""
    monkeypatch.setattr(claim.Claim, "_beat", lambda self: None)


def test_a_stray_file_in_the_last_output_leaves_all_of_them_old(new_outputs):
    outputs = new_outputs()
    outputs.write("old")
    table, text, named = outputs.contents()
    with pytest.raises(mr.OutputError, match="text: cannot be replaced, since it holds stray"):
        outputs.write("new", each=lambda line: outputs.text.put("stray", b"mine") or line)
    assert outputs.contents() == [table, {**text, "stray": b"mine"}, named]


def test_a_file_that_appears_during_the_commit_is_neither_replaced_nor_removed(new_outputs, monkeypatch):
    outputs = new_outputs()
    outputs.write("old")
    table, *others = outputs.contents()
    break_commit_at(4, lambda: outputs.table.put("day=3/part-00000.jsonl", b"mine"), monkeypatch.setattr)
    with pytest.raises(mr.OutputError, match="another file is in the place of day=3/part-00000"):
        outputs.write("new")
    assert outputs.contents() == [{**table, "day=3/part-00000.jsonl": b"mine"}, *others]


def full_disk():
    raise OSError(errno.ENOSPC, "No space left on device")


@pytest.mark.parametrize(
    "fault", [full_disk, lambda: signal.raise_signal(signal.SIGTERM)], ids=["full", "TERM"]
)
def test_a_fault_at_any_step_leaves_all_outputs_old_or_all_new(tmp_path, fault, monkeypatch):
    outputs = Outputs(tmp_path)
    outputs.write("old")
    before = outputs.contents()
    for step in count():
        with monkeypatch.context() as patch:
            break_commit_at(step, fault, patch.setattr)
            try:
                outputs.write("new")
                break
            except mr.OutputError as error:
                assert "cannot be written: No space" in str(error) and outputs.contents() == before, step
            except SystemExit:
                if outputs.contents() != before:
                    break
    assert step > 15 and outputs.seen() == {"new"} and not list(tmp_path.glob("*/_temporary"))


@pytest.mark.parametrize(
    ("new_outputs", "old", "stride"),  # each step in a store takes seconds
    [("disk", "old", 1), ("disk", "absent", 2), ("s3", "old", 9)],
    indirect=["new_outputs"],
)
def test_after_a_kill_at_any_step_the_next_job_at_any_output_settles_all(new_outputs, old, stride):
    outcomes = []
    for step in count(0, stride):
        outputs = new_outputs()
        outputs.named.put("mine.txt", b"mine")
        if old == "old":
            outputs.write("old")
        if not killed_at(step, outputs):
            break
        before = outputs.seen() - {"refused"}
        assert before <= {old} or before <= {"new"}, step
        assert mr.list_files(f"{outputs.named.url}/mine.txt", outputs.options)
        journals = [folder for folder in outputs.all if any("journal" in name for name in folder.contents())]
        outputs.settle_from((journals or outputs.all)[step % (len(journals) or 3)])
        for folder in set(outputs.all) - set(journals):  # these have only a dead job's claim
            outputs.settle_from(folder)
        (after,) = outputs.seen()
        assert after in (old, "new") and before <= {after}, step
        assert not [name for files in outputs.contents() for name in files if "_temporary" in name], step
        outcomes.append(after)
        if after == "absent" and step % 4 == 0:
            outputs.write("new", overwrite=False)
    assert outcomes == sorted(outcomes, key="new".__eq__) and set(outcomes) == {old, "new"}


def stop_before(name, outputs, monkeypatch):
    """Leave what a driver does that dies just before it moves this file into place."""
    move_to = Location.move_to

    def move(source, target):
        if target.path.endswith(name) and "/old/" not in target.path:
            raise SystemExit
        move_to(source, target)

    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(Location, "move_to", move)
        patch.setattr("daskmr.io.output.journal.Journal.unseal", lambda self: None)
        patch.setattr(commit, "settle", lambda journals: full_disk())
        outputs.write("new")


@pytest.mark.parametrize(("name", "version"), [("text/part-00000", "old"), ("text/_SUCCESS", "new")])
def test_a_copy_of_unsettled_outputs_is_settled_apart_from_the_original(tmp_path, monkeypatch, name, version):
    original = Outputs(tmp_path / "a")
    original.write("old")
    stop_before(name, original, monkeypatch)
    before, copy = original.contents(), Outputs(shutil.copytree(tmp_path / "a", tmp_path / "b"))
    copy.settle_from(copy.text)
    assert copy.seen() == {version} and original.contents() == before


def test_an_output_that_was_removed_does_not_keep_the_others_unsettled(tmp_path, monkeypatch):
    outputs = Outputs(tmp_path)
    outputs.write("old")
    stop_before("text/part-00000", outputs, monkeypatch)
    shutil.rmtree(tmp_path / "table")
    outputs.settle_from(outputs.text)
    assert outputs.seen() == {"old", "absent"} and not (tmp_path / "table").exists()


def test_outputs_in_a_store_and_on_a_disk_are_settled_together_and_no_key_is_kept(s3, tmp_path, monkeypatch):
    outputs = Outputs(tmp_path, s3.options, f"s3://{s3.bucket}/{uuid.uuid4().hex}")
    outputs.write("old")
    stop_before("text/_SUCCESS", outputs, monkeypatch)
    assert s3.options["secret"] not in str(outputs.contents())
    with pytest.raises(mr.OutputError, match=f"together with {outputs.table.url}.* storage_options"):
        Folder(outputs.text.url).write(["a"], overwrite=True)
    with pytest.raises(mr.UserCodeError):
        outputs.write("old", each=int)
    assert outputs.seen() == {"new"}


def test_a_link_does_not_lead_a_reader_into_an_unsettled_output(tmp_path, monkeypatch):
    outputs = Outputs(tmp_path)
    outputs.write("old")
    stop_before("table/day=3/part-00000.jsonl", outputs, monkeypatch)
    (tmp_path / "links").mkdir()
    (tmp_path / "links/latest").symlink_to(tmp_path / "table/day=2")
    for path in ("links", "links/latest", "links/*/*.jsonl", "links/latest/part-00000.jsonl"):
        with pytest.raises(mr.InputError, match="table: the job that writes this folder has not finished"):
            mr.read_jsonl(tmp_path / path)


@pytest.mark.parametrize("number", [1, 2, 3])
def test_a_stored_journal_of_each_format_brings_the_old_output_back(tmp_path, monkeypatch, number):
    monkeypatch.setattr(claim, "BEAT_SECONDS", 0.02)
    copy = shutil.copytree(STORED / f"journal-{number}", tmp_path / "copy")
    folders = [Folder(str(path.parent)) for path in sorted(copy.rglob("_temporary"))]
    with pytest.raises(mr.InputError, match="has not finished"):
        mr.read_text(f"{folders[-1].url}/part-*")
    with pytest.raises(mr.OutputExistsError):
        folders[-1].write(["a"])
    assert [one.parts() for one in folders] == [{"part-00000": b"old 0\n", "part-00001": b"old 1\n"}] * (
        1 + number // 3
    )


def test_a_journal_of_a_later_format_is_left_alone(tmp_path, monkeypatch):
    monkeypatch.setattr(claim, "BEAT_SECONDS", 0.02)
    out = Folder(str(shutil.copytree(STORED / "journal-2", tmp_path / "out")))
    (journal,) = tmp_path.rglob("journal.json")
    journal.write_text(journal.read_text().replace('"format": 2', '"format": 4'))
    before = out.contents()
    with pytest.raises(mr.OutputError, match="a later release"):
        out.write(["a"], overwrite=True)
    assert before.items() <= out.contents().items()


class CaseBlind(MemoryFileSystem):
    """Keeps the case of a name and ignores it, as the disks of macOS and Windows do."""

    protocol = "caseblind"

    @classmethod
    def _strip_protocol(cls, path):
        known = [*cls.store, *cls.pseudo_dirs]
        spelled = ""
        for part in filter(None, str(path).removeprefix("caseblind://").split("/")):
            spelled += f"/{part}"
            same = (name for name in known if f"{name}/".lower().startswith(f"{spelled}/".lower()))
            spelled = next(same, spelled)[: len(spelled)]
        return spelled


fsspec.register_implementation("caseblind", CaseBlind, clobber=True)


@pytest.mark.parametrize(
    ("old", "new", "partitions", "overwrite"),
    [
        ([], ["Paris", "PARIS", "Paris"], 1, False),
        ([], ["Paris", "PARIS"], 2, False),
        (["Paris", "Rome"], ["PARIS"], 1, "partitions"),
        (["Paris"], ["PARIS"], 1, True),
    ],
)
def test_values_that_a_disk_takes_for_one_folder_are_refused(tmp_path, old, new, partitions, overwrite):
    def write(cities, url, **options):
        rows = mr.from_sequence([{"city": city, "n": 1} for city in cities], npartitions=partitions)
        mr.write_jsonl(rows, url, partition_by="city", scheduler="sync", **options)

    out = Folder(f"caseblind:///{uuid.uuid4().hex}/out")
    if old:
        write(old, out.url)
    before = out.contents()
    with pytest.raises(mr.OutputError, match=r"(?i)does not tell the folder city=paris from city=paris"):
        write(new, out.url, overwrite=overwrite)
    assert out.contents() == before
    (tmp_path / "a").touch()
    if not (tmp_path / "A").exists():
        write(new, tmp_path / "out")
        assert {path.name for path in tmp_path.glob("out/city=*")} == {f"city={city}" for city in new}


def test_named_files_that_a_disk_takes_for_one_are_refused():
    out = Folder(f"caseblind:///{uuid.uuid4().hex}/out")
    with pytest.raises(mr.OutputError, match=r"another file is in the place of \w\.txt"):
        mr.from_sequence("ab", npartitions=2).to_textfiles(
            [f"{out.url}/a.txt", f"{out.url}/A.txt"], scheduler="sync"
        )
    assert out.contents() == {}
