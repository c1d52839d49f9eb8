"""Running a Bag into part files. Every writer is a function given to `write_parts`."""

from __future__ import annotations

import json
import posixpath
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import IO, Any

from dask.bag import Bag

from daskmr import context, counters
from daskmr.context import Reject
from daskmr.errors import ClusterError, OutputError
from daskmr.output.commit import claimed
from daskmr.run.options import RunOptions, check_options
from daskmr.run.plan import inputs_of
from daskmr.run.result import Result
from daskmr.run.session import Session
from daskmr.stages import Stage, for_each_partition, require_bag
from daskmr.storage.blobs import MARKER, withdraw_if_late
from daskmr.storage.files import InputFile
from daskmr.storage.location import Location, PathLike
from daskmr.storage.partitions import batches_of

REJECTS = "_rejects/part-00000.jsonl"


@dataclass
class PartFiles:
    """The files of one attempt at writing one partition."""

    attempts: Location
    number: int
    digits: int
    #: From each file's final name, within the output, to its name among the attempts and its size.
    written: dict[str, tuple[str, int]] = field(default_factory=dict)

    @contextmanager
    def open(self, suffix: str = "", folder: str = "") -> Iterator[IO[bytes]]:
        """The stream that will be `folder/part-NNNNN{suffix}`, if this attempt is the one that counts."""
        attempt = self.attempts / uuid.uuid4().hex
        name = posixpath.join(folder, f"part-{self.number:0{self.digits}}{suffix}")
        try:
            with attempt.open("wb") as file:
                yield file
        except BaseException:
            with suppress(OSError):
                attempt.remove()  # the next attempt may need the room
            raise
        withdraw_if_late(attempt, self.attempts)
        size = attempt.size()
        counters.count(counters.BYTES_WRITTEN, size)
        self.written[name] = attempt.name, size


def write_parts(
    bag: Bag,
    path: PathLike,
    write: Callable[..., Any],
    read_back: Callable[[list[InputFile], list[Any]], Any],
    *,
    name: str,
    overwrite: bool,
    options: RunOptions,
    shared: Iterable[Bag] = (),
) -> Result:
    """Run a Bag and commit its partitions.

    In each task, `write(batches, files, *values)` writes through `files.open` and may return a note. The
    values are the only partitions of the `shared` Bags. `read_back(files, notes)` gives `to_pandas`.
    """
    check_options(options)
    location = Location.parse(path, options.get("storage_options"))
    with claimed(location, inputs_of(require_bag(bag).dask), overwrite=overwrite) as output:
        digits = max(5, len(str(bag.npartitions - 1)))
        stage = Stage(name, "write", partial(_write_partition, write, output.attempts, digits))
        with Session(options, output.attempts) as session:
            attempts = session.partitions(for_each_partition(bag, stage, *shared))
            result = session.result()
            written = dict(sorted(file for files, _ in attempts for file in files.items()))
            moves = {final: output.attempts / attempt for final, (attempt, _) in written.items()}
            if result.rejects:
                moves[REJECTS] = _write_rejects(output.attempts / "rejects", result.rejects)
            report = {**result.report, "files": list(moves)}
            output.commit(moves, report)
    parts = [InputFile(location / final, size) for final, (_, size) in written.items()]
    read = partial(read_back, parts, [note for _, note in attempts])
    return replace(result, paths=[part.name for part in parts], report=report, read_back=read)


def _write_partition(
    write: Callable[..., Any],
    attempts: Location,
    digits: int,
    partition: Iterable[Any],
    number: int,
    *shared: Any,
) -> tuple[dict[str, tuple[str, int]], Any]:
    worker = context.current().worker
    files = PartFiles(attempts, number, digits)
    try:
        # A folder of the same name on the worker's own disk would take the file and lose it.
        if not (attempts / MARKER).exists():
            raise ClusterError(
                f"worker {worker} cannot see {attempts}. "
                "The output must be in a folder or bucket that every worker shares."
            )
        return files.written, write(_upstream(batches_of(partition)), files, *shared)
    except _UpstreamError as wrapped:
        raise wrapped.args[0] from None
    except OSError as error:
        raise OutputError(
            f"worker {worker} cannot write under {attempts}: {error.strerror or error}"
        ) from None


class _UpstreamError(Exception):
    """Carries an `OSError` of the user's own past the handler for those of writing."""


def _upstream(batches: Iterator[Any]) -> Iterator[Any]:
    try:
        yield from batches
    except OSError as error:
        raise _UpstreamError(error) from None


def _write_rejects(file: Location, rejects: list[Reject]) -> Location:
    rows = (
        {
            **({"path": place.path, place.unit: place.number} if place else {}),
            "error": error,
            "record": record,
        }
        for place, record, error in rejects
    )
    try:
        file.write("".join(json.dumps(row) + "\n" for row in rows).encode())
    except OSError as error:
        raise OutputError(f"{file}: cannot be written: {error.strerror or error}") from None
    return file
