"""Runs the two commands in this process, in the test's own folder."""

import json
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest
from click.testing import CliRunner
from support import parts

from daskmr.cli.main import main


@dataclass
class Run:
    status: int
    stdout: str
    stderr: str
    folder: Path

    @property
    def parts(self):
        return parts(self.folder)

    @property
    def output(self):
        return b"".join(self.parts)

    @property
    def counters(self):
        return json.loads((self.folder / "_report.json").read_text())["counters"]


@pytest.fixture
def invoke(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr("gc.set_threshold", lambda *_: None)

    def run(arguments, status, stdin=None):
        done = CliRunner().invoke(main, list(map(str, arguments)), input=stdin, catch_exceptions=False)
        assert done.exit_code == status, done.stderr
        return Run(done.exit_code, done.stdout, done.stderr, tmp_path / "out")

    return run


@pytest.fixture
def streaming(invoke):
    """Runs a job into `out`. Its input is `data`, unless the arguments name one."""

    def run(*arguments, data=b"", status=0, scheduler="sync", properties=None):
        if "-input" not in arguments:
            Path("in.txt").write_bytes(data)
            arguments = "-input", "in.txt", *arguments
        defined = [f"-D{name}={value}" for name, value in (properties or {}).items()]
        common = ["-output", "out", "--overwrite", "--scheduler", scheduler]
        return invoke(["streaming", *defined, *arguments, *common], status)

    return run


@pytest.fixture
def mrjob(invoke):
    def run(job, *arguments, options=(), status=0, scheduler="threads", stdin=None):
        return invoke(
            ["mrjob", job, *arguments, "--scheduler", scheduler, "--", "--no-conf", *options], status, stdin
        )

    return run
