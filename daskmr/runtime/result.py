"""What a job gives back."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from daskmr.base.context import Reject


@dataclass(frozen=True, repr=False)
class Result:
    """The outcome of `compute`, of a writer or of `Job.run`."""

    #: What was computed. For a job that wrote files it is None.
    value: Any
    #: `{group: {name: total}}`, exact.
    counters: dict[str, dict[str, int]]
    #: The part files, in order.
    paths: list[str] = field(default_factory=list)
    #: The records that were set aside under `max_bad_records`, in input order.
    rejects: list[Reject] = field(default_factory=list)
    #: What `_report.json` holds.
    report: dict[str, Any] = field(default_factory=dict)
    read_back: Callable[[], Any] | None = field(default=None, compare=False)

    def __repr__(self) -> str:
        from daskmr.runtime.result_tables import brief

        value = f"{len(self.paths):,} part files" if self.paths else f"value={brief(self.value)}"
        rejects = f", {len(self.rejects):,} rejects" if self.rejects else ""
        return f"<Result: {value}, {sum(map(len, self.counters.values())):,} counters{rejects}>"

    def _repr_html_(self) -> str:
        from daskmr.runtime.result_tables import as_html

        return as_html(self)

    def to_pandas(self) -> Any:
        """The records as a data frame, read back from the part files if the job wrote them."""
        if self.read_back is not None:
            return self.read_back()
        from daskmr.columns.frames import frame_of

        return frame_of(self.value if isinstance(self.value, list) else [self.value])
