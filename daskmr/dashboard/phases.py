"""How far one phase of one step has come, how fast it goes, and how long it has left."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from daskmr import counters

#: A task that has read all of its input still has to sort or write.
NEARLY_DONE = 0.95


@dataclass(eq=False)
class Phase:
    step: str
    #: "map", "reduce", or "" for Dask's own tasks.
    kind: str
    #: For a reduce phase, the phase whose output it takes.
    maps: Phase | None = None
    tasks: int = 0
    done: int = 0
    failed: int = 0
    started: float | None = None
    ended: float | None = None
    #: The built-in counters of its tasks, by name.
    counts: Counter[str] = field(default_factory=Counter)
    #: The records that each reducer has taken, or None for one that has not reported.
    partitions: list[int | None] = field(default_factory=list)

    def snapshot(self, now: float, fractions: list[float]) -> dict[str, Any]:
        """`fractions` says how far each of its running tasks has come."""
        progress = self._progress(fractions)
        seconds = 0.0 if self.started is None else (self.ended or now) - self.started
        reducing = self.kind == "reduce"
        records = self.counts[counters.REDUCE_INPUT if reducing else counters.MAP_INPUT]
        size = 0 if reducing else self.counts[counters.BYTES_READ]
        return {
            "step": self.step,
            "phase": self.kind,
            "tasks": self.tasks,
            "done": self.done,
            "running": len(fractions),
            "failed_attempts": self.failed,
            "progress": round(progress, 4),
            "seconds": round(seconds, 3),
            "seconds_left": round(seconds * (1 - progress) / progress, 1) if progress else None,
            "records": records,
            "bytes": size,
            "records_per_second": round(records / seconds) if seconds else 0,
            "bytes_per_second": round(size / seconds) if seconds else 0,
        }

    def _progress(self, fractions: list[float]) -> float:
        if self.done == self.tasks:
            return 1.0
        if self.maps and (shuffled := self.maps.counts[counters.SPILLED]):
            # By records, so that one large partition does not pass for one task in many.
            taken = min(self.counts[counters.REDUCE_INPUT] / shuffled, 1)
            return NEARLY_DONE * taken + (1 - NEARLY_DONE) * self.done / self.tasks
        return (self.done + NEARLY_DONE * sum(fractions)) / self.tasks
