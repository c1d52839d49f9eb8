"""One attempt at a map or reduce task as its children see it: a folder, and Hadoop's environment."""

from __future__ import annotations

import os
import shutil
import sys
from collections.abc import Generator, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from daskmr.base import counters
from daskmr.base.errors import JobError
from daskmr.hadoop.child import Command, piped
from daskmr.hadoop.properties import Properties
from daskmr.hadoop.step import StreamingStep
from daskmr.io.formats.text.blocks import TextBlock
from daskmr.io.storage.files import InputFile
from daskmr.io.storage.splits import Span

#: The variable that holds the path of the worker's own Python.
PYTHON = "daskmr_python"


@dataclass
class Attempt:
    step: StreamingStep
    number: int
    folder: str
    environment: dict[str, str]
    _children: ExitStack

    def pipe(
        self, role: str, command: Command, blocks: Iterable[TextBlock]
    ) -> Generator[TextBlock, None, None]:
        """The lines that a command prints. Whatever happens, it ends when the attempt does."""
        who = f"{self.step.name}: {role} {self.number}"
        output = piped(who, command, blocks, self.folder, self.environment, self.step.rules)
        return self._children.enter_context(closing(output))

    def given_file(self, command: Command, file: InputFile) -> Command:
        """The command, with the path of a decompressed copy of the file and its URI as two more words."""
        copy = Path(self.environment["TMPDIR"], file.basename)
        with copy.open("wb") as target, file.open() as source:
            shutil.copyfileobj(source, target)
        counters.count(counters.BYTES_READ, file.size)
        return replace(command, words=[*command.words, str(copy), file.name])


@contextmanager
def attempt_at(step: StreamingStep, kind: str, number: int, span: Span | None = None) -> Iterator[Attempt]:
    """`kind` is "m" for a map task or "r" for a reduce task."""
    with step.job.files.task_folder() as folder, ExitStack() as children:
        temporary, side_files = Path(folder).with_name("tmp"), Path(folder).with_name("output")
        temporary.mkdir()
        side_files.mkdir()
        job = f"{step.job.started}_0001"
        task = f"{job}_{kind}_{number:06}"
        own = {
            "mapreduce.job.id": f"job_{job}",
            "mapreduce.job.local.dir": folder,
            "mapreduce.task.id": f"task_{task}",
            "mapreduce.task.attempt.id": f"attempt_{task}_0",
            "mapreduce.task.partition": str(number),
            "mapreduce.task.ismap": "true" if kind == "m" else "false",
            "mapreduce.task.output.dir": str(side_files),
        }
        if span:
            file = span.file
            own["mapreduce.map.input.file"] = step.job.file_scheme * file.location.is_local + file.name
            own["mapreduce.map.input.start"] = str(span.start)
            own["mapreduce.map.input.length"] = str(
                (file.size if span.end is None else span.end) - span.start
            )
        environment = {
            **_inherited(),
            **Properties(step.properties.values, own).as_environment(),
            **step.job.environment,
            PYTHON: sys.executable,
            "PWD": folder,
            "TMPDIR": str(temporary),
        }
        yield Attempt(step, number, folder, environment, children)
        if left := next(side_files.iterdir(), None):
            raise JobError(
                f"{step.name}: a task wrote {left.name} in mapreduce_task_output_dir. "
                "Only what it prints is committed, so the file would be lost."
            )


def _inherited() -> dict[str, str]:
    """The worker's environment, with an import path that holds in the task's own folder."""
    environment = dict(os.environ)
    paths = environment.pop("PYTHONPATH", "").split(os.pathsep)
    if kept := [os.path.abspath(path) for path in paths if path]:
        environment["PYTHONPATH"] = os.pathsep.join(kept)
    return environment
