"""Waiting for a job on a cluster. Dask would wait for ever, and in silence, for workers that never come."""

from __future__ import annotations

import asyncio
import concurrent.futures
import math
import time
from collections.abc import Callable, Coroutine, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from daskmr.base import dask_internals
from daskmr.base.errors import ClusterError
from daskmr.base.signals import say

if TYPE_CHECKING:
    from dask.typing import Key
    from distributed import Client, Future, KilledWorker

#: How long a job waits with no worker at all, unless it is told, or its cluster has workers on order.
WORKER_SECONDS = 30.0
#: A scheduler or a worker that has said nothing for this long is worth a line.
SILENCE_SECONDS = 30.0
#: As long as Dask's scheduler waits for a silent worker.
SCHEDULER_SECONDS = 300.0
_CHECK_SECONDS = 1.0
_REMINDER_SECONDS = 60.0
_MOST_SUSPECTS = 5


def gather(
    client: Client,
    futures: Sequence[Future[Any]],
    wait_for_workers: float | None,
    describe: Callable[[Key], str] = str,
) -> list[Any]:
    """The values of some futures. Meanwhile, tell the user of whatever holds them up.

    `describe` names a task and its input for an error. If this raises, release the futures, which
    ends Dask's own waiting.
    """
    from distributed import KilledWorker
    from distributed.comm import CommClosedError
    from distributed.scheduler import NoWorkerError

    monitor = _ClusterMonitor(client, wait_for_workers)
    values = _begin(client, client.gather(list(futures), asynchronous=True))
    try:
        while not concurrent.futures.wait([values], _CHECK_SECONDS).done:
            monitor.check()
        return values.result()
    except KilledWorker as error:
        raise _explain_deaths(client, error, describe) from None
    except NoWorkerError:
        raise ClusterError(
            f"{monitor.scheduler} has no workers, and its no-workers-timeout ran out"
        ) from None
    except (concurrent.futures.CancelledError, asyncio.CancelledError) as error:
        reason = getattr(error, "reason", None) or "no reason was given"
        if reason == "scheduler-connection-lost":
            raise monitor.lost() from None
        raise ClusterError(f"{monitor.scheduler} cancelled the job: {reason}") from None
    except CommClosedError:
        raise monitor.lost() from None


def _explain_deaths(client: Client, error: KilledWorker, describe: Callable[[Key], str]) -> ClusterError:
    from daskmr.base.crashes import Crash, investigate

    worker, crash, suspects = error.last_worker, Crash(), [error.task]
    with suppress(Exception):  # the scheduler may have gone too
        crash = Crash(*client.run_on_scheduler(investigate, worker.pid, worker.nanny, worker.memory_limit))
        # Dask blames the tasks that were waiting in the worker's queue as much as the one that ran.
        suspects = dask_internals.tasks_given_to(client, worker.address) or suspects
    suspects = [key for key in suspects if str(key) == crash.task] or suspects
    names = sorted(map(describe, suspects))
    what = (
        f"task {names[0]}" if len(names) == 1 else f"one of these tasks: {'; '.join(names[:_MOST_SUSPECTS])}"
    )
    more = f"; and {len(names) - _MOST_SUSPECTS:,} more" if len(names) > _MOST_SUSPECTS else ""
    cause = crash.cause or "gave no reason. The usual ones are too little memory and a crash in compiled code"
    message = f"workers died {error.allowed_failures + 1} times while running {what}{more}."
    lines = [message, f"  The last, {worker.address}, {cause}.", crash.traceback]
    return ClusterError("\n".join(filter(None, lines)))


def _begin(client: Client, coroutine: Coroutine[Any, Any, Any]) -> concurrent.futures.Future[Any]:
    return asyncio.run_coroutine_threadsafe(coroutine, dask_internals.event_loop(client))


class _ClusterMonitor:
    """Asks the scheduler about its workers, and never waits for the reply."""

    def __init__(self, client: Client, wait_for_workers: float | None) -> None:
        self._client, self._wait_for_workers = client, wait_for_workers
        self.scheduler = f"the scheduler at {dask_internals.scheduler_address(client)}"
        self._question: concurrent.futures.Future[Any] | None = None
        self._answered = self._had_workers = self._listed = time.monotonic()
        #: Each worker's latest heartbeat by the scheduler's clock, and when that was new by ours.
        self._heard: dict[str, tuple[float, float]] = {}
        self._said: dict[str, float] = {}

    def lost(self) -> ClusterError:
        return ClusterError(f"lost the connection to {self.scheduler}")

    def check(self) -> None:
        if self._client.status != "running":
            raise self.lost()
        now, question = time.monotonic(), self._question
        if question is not None and question.done() and not question.exception():
            self._answered = now
            self._check_workers(question.result(), now)
        elif (silence := now - self._answered) > SCHEDULER_SECONDS and question and not question.done():
            raise ClusterError(f"{self.scheduler} has not answered for {silence:.0f} s")
        elif silence > SILENCE_SECONDS:
            self._remind("scheduler", f"{self.scheduler} has not answered for {silence:.0f} s", now)
        if question is None or question.done():
            # The list of a large cluster's workers is long, so most questions ask only how many there are.
            listing = now - self._listed > SILENCE_SECONDS / 3
            self._listed = now if listing else self._listed
            self._question = _begin(
                self._client, dask_internals.call_scheduler(self._client, "identity", n_workers=-listing)
            )

    def _check_workers(self, identity: dict[str, Any], now: float) -> None:
        if not identity["n_workers"]:
            self._do_without_workers(now)
            return
        self._had_workers = now
        self._said.pop("no workers", None)
        for address, worker in identity["workers"].items():
            beat, since = self._heard.setdefault(address, (worker["last_seen"], now))
            if beat != worker["last_seen"]:
                self._heard[address] = worker["last_seen"], now
            elif now - since > SILENCE_SECONDS:
                message = f"worker {address} has been silent for {now - since:.0f} s."
                self._remind(address, f"{message} At the scheduler's worker-ttl, others get its tasks.", now)

    def _do_without_workers(self, now: float) -> None:
        limit, waited = self._limit(), now - self._had_workers
        if waited >= limit:
            raise ClusterError(
                f"{self.scheduler} has had no workers for {waited:.0f} s. "
                "Start one with `dask worker`, or allow more time with --wait-for-workers."
            )
        until = "the cluster to start some" if math.isinf(limit) else f"one, for up to {limit:g} s"
        self._remind("no workers", f"{self.scheduler} has no workers. Waiting for {until}.", now)

    def _limit(self) -> float:
        if self._wait_for_workers is not None:
            return self._wait_for_workers
        if dask_internals.may_get_workers(self._client.cluster):
            return math.inf  # a batch queue can take hours
        return WORKER_SECONDS

    def _remind(self, subject: str, message: str, now: float) -> None:
        if now - self._said.get(subject, -math.inf) >= _REMINDER_SECONDS:
            self._said[subject] = now
            say(message)
