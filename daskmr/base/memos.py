"""Remembering what was worked out about an object that cannot change, such as the index of a dict."""

from __future__ import annotations

from typing import Any, TypeAlias

#: Facts by name. It holds its object too, so that no other can get the same id.
Memo: TypeAlias = dict[Any, Any]
_MOST_OF_A_TASK = 64


class Memos:
    """Those of one task. `of_job` is shared with the job's other tasks in this process."""

    def __init__(self, of_job: dict[int, Memo]) -> None:
        self._of_job = of_job
        self._own: dict[int, Memo] = {}

    def share(self, value: object) -> None:
        """It must not be a task's own copy, which would then be kept to the end of the job."""
        if type(value) in (dict, list, tuple, set, frozenset):
            self._of_job.setdefault(id(value), {"object": value})

    def of(self, value: object) -> Memo:
        if id(value) in self._of_job:
            return self._of_job[id(value)]
        memo = self._own[id(value)] = self._own.pop(id(value), {"object": value})  # as the latest
        if len(self._own) > _MOST_OF_A_TASK:
            del self._own[next(iter(self._own))]
        return memo
