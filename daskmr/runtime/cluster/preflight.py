"""Checking a cluster before a job is sent to it. The embedded cluster needs no checking."""

from __future__ import annotations

import pickle
import posixpath
import re
from collections.abc import Sequence
from ipaddress import ip_address
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from daskmr.base.dask_internals import scheduler_address
from daskmr.base.errors import ClusterError
from daskmr.io.storage.files import InputFile
from daskmr.io.storage.location import Location
from daskmr.runtime.cluster.node_checks import RELEASE, Needs, check_node

if TYPE_CHECKING:
    from distributed import Client

    from daskmr.runtime.executors import Executor

#: A node that takes longer is passed over. If it is a worker, it checks itself before its first task.
ANSWER_SECONDS = 10
_SAMPLED_FOLDERS = 16


def check_cluster(
    executor: Executor, inputs: Sequence[InputFile], scratch: Location | None, output: Location | None
) -> None:
    """Refuse a cluster on which the job could only hang or fail, and set the same test for late workers."""
    if executor.client is None or executor.private_folder is not None:
        return
    folders = [(role, folder) for role, folder in (("output", output), ("scratch", scratch)) if folder]
    executor.needs = pickle.dumps(Needs(_sample(inputs), folders))
    check_workers(executor.client, executor.needs)


def check_scheduler(client: Client) -> None:
    if problem := _ask_scheduler(client, None):
        raise ClusterError(f"the scheduler at {scheduler_address(client)} {problem}")


def check_workers(client: Client, needs: bytes | None) -> None:
    answers = _ask_workers(client, needs)
    if failing := sorted(address for address, problem in answers.items() if problem):
        share = (
            f"\n  {len(failing)} of {len(answers)} workers cannot run the job." if len(answers) > 1 else ""
        )
        raise ClusterError(f"worker {failing[0]} {answers[failing[0]]}{share}")


def all_workers_share(client: Client | None, folder: Location) -> bool:
    """Whether the workers, and any that can still join, can use a folder on the driver's machine."""
    if client is None:
        return True
    # Only workers of its own machine can reach a scheduler that listens on loopback.
    try:
        address = client.scheduler_info(n_workers=0)["address"]
        if not (address.startswith("inproc:") or ip_address(urlsplit(address).hostname or "").is_loopback):
            return False
    except (KeyError, ValueError):
        return False
    needs = pickle.dumps(Needs(folders=[("scratch", folder)]))
    answers = _ask_workers(client, needs)
    return not any(answers.values()) if answers else not _ask_scheduler(client, needs)


def _ask_scheduler(client: Client, needs: bytes | None) -> str | None:
    release = {"daskmr": RELEASE["daskmr"]}  # it runs none of the user's code
    try:
        return client.run_on_scheduler(check_node, release, needs, callback_timeout=ANSWER_SECONDS)
    except ImportError as error:
        return _cannot_answer(error)
    except TimeoutError:
        return None
    except OSError as error:
        raise _lost(client, error) from None


def _ask_workers(client: Client, needs: bytes | None) -> dict[str, str | None]:
    try:
        replies = client.run(check_node, RELEASE, needs, on_error="return", callback_timeout=ANSWER_SECONDS)
    except TimeoutError:
        return {}
    except OSError as error:
        raise _lost(client, error) from None
    return {
        address: _cannot_answer(reply) if isinstance(reply, Exception) else reply
        for address, reply in replies.items()
        # The scheduler passes on only the text of a worker's error. Others are of workers that are leaving.
        if not isinstance(reply, Exception) or re.match("ModuleNotFoundError|ImportError", str(reply))
    }


def _cannot_answer(error: Exception) -> str:
    return (
        f"cannot import daskmr, or has another version. Install daskmr {RELEASE['daskmr']} there. ({error})"
    )


def _lost(client: Client, error: OSError) -> ClusterError:
    return ClusterError(f"cannot reach the scheduler at {scheduler_address(client)}: {error}")


def _sample(inputs: Sequence[InputFile]) -> list[InputFile]:
    """A file from each folder, or from folders spread over the input. It is folders that are not shared."""
    files = list({posixpath.dirname(file.name): file for file in inputs}.values())
    step = -(-len(files) // _SAMPLED_FOLDERS) or 1
    return files[::-step]
