"""What drivers and workers tell the scheduler.

It all travels as JSON bytes. Dask's own encoding cannot carry a lone surrogate or a large integer, and
drops the worker that tries.
"""

from __future__ import annotations

import json
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Literal, NamedTuple

#: The topic of workers' reports, in Dask's event log.
TOPIC = "daskmr"
MAX_TEXT_LENGTH = 4_000

State = Literal["running", "succeeded", "failed", "killed"]

logger = logging.getLogger("daskmr.dashboard")


class TaskOutline(NamedTuple):
    """What is known of a task before it runs."""

    key: tuple[str, int]
    #: Its name for people, such as "WordCount-map 3".
    name: str
    #: Indexes into the job's phases. A fused task has several.
    phases: list[int]
    #: Which reducer it is, if it is one.
    partition: int | None = None
    split: str | None = None
    #: What `Bytes Read` will come to, if that grows as the task goes on.
    input_bytes: int = 0


class Outline(NamedTuple):
    """A job as it is about to run."""

    id: str
    name: str
    #: Each `(step, phase)`, where the phase is "map", "reduce", or "" for Dask's own tasks.
    phases: list[tuple[str, str]]
    tasks: list[TaskOutline]

    @classmethod
    def from_json(cls, fields: list[Any]) -> Outline:
        job_id, name, phases, tasks = fields
        return cls(job_id, name, phases, [TaskOutline(tuple(key), *rest) for key, *rest in tasks])


class Report(NamedTuple):
    """News of one attempt at one task."""

    job_id: str
    #: An index into the job's tasks.
    task: int
    worker: str
    event: Literal["started", "running", "finished", "failed"]
    seconds: float
    #: `(group, name, value)` of the counters that changed since the attempt's last report.
    counts: list[tuple[str, str, int]]
    split: str | None = None
    status: str | None = None
    error: str | None = None


class Ending(NamedTuple):
    """How a job ended."""

    job_id: str
    state: State
    #: The exact counters, if the job got as far as having them.
    counters: dict[str, dict[str, int]] | None = None
    error: str | None = None


def encode(message: Any) -> bytes:
    return json.dumps(message, separators=(",", ":")).encode()


def shortened(text: object, limit: int = MAX_TEXT_LENGTH) -> str:
    """Text without its middle, if it is long. An error says the most at its two ends.

    >>> shortened("abcdefghij", 5)
    'ab…ij'
    """
    text, half = str(text), (limit - 1) // 2
    return text if len(text) <= limit else f"{text[:half]}…{text[-half:]}"


@contextmanager
def harmless() -> Iterator[None]:
    """Log a fault and carry on. Watching a job must never fail it."""
    try:
        yield
    except Exception:
        logger.debug("the live view of a job failed", exc_info=True)
