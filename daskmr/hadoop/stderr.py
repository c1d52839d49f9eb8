"""A child's standard error: `reporter:` lines, and a log of which only the end is kept."""

from __future__ import annotations

import re
from collections import Counter

from daskmr.base import context, counters

_KEPT_LOG_BYTES = 2**13
_KEPT_LOG_LINES = 25
_MAX_LINE_BYTES = 2**16
_MAX_STATUS_BYTES = 1_000
_COUNTER = re.compile(rb"([^,]*),([^,]*),([+-]?\d{1,19})")


class StandardError:
    """Takes any amount of standard error in a fixed amount of memory."""

    def __init__(self, prefix: bytes) -> None:
        self._prefix = prefix
        self._report = re.compile(rb"^" + re.escape(prefix) + rb"(counter|status):(.*)\n", re.MULTILINE)
        self._unfinished = self._log = b""
        self._counts: Counter[tuple[bytes, bytes]] = Counter()
        self._status: bytes | None = None

    def add(self, chunk: bytes) -> bool:
        """Take in some bytes, or none for the end. Returns whether they held a counter or a status."""
        text = self._unfinished + (chunk.replace(b"\r", b"\n") or b"\n")
        end = text.rfind(b"\n") + 1
        text, self._unfinished = text[:end], text[end : end + _MAX_LINE_BYTES]
        reports = self._report.findall(text) if self._prefix in text else []
        if reports:
            text = self._report.sub(b"", text)
            self._status = next((said for kind, said in reversed(reports) if kind == b"status"), self._status)
        for (kind, said), times in Counter(reports).items():
            if kind == b"counter" and not self._count(said.strip(), times):
                text += (
                    b"ignored, as it is not GROUP,NAME,AMOUNT: " + self._prefix + b"counter:" + said + b"\n"
                )
        self._log = (self._log + text)[-_KEPT_LOG_BYTES:]
        return bool(reports)

    def _count(self, said: bytes, times: int) -> bool:
        match = _COUNTER.fullmatch(said)
        if match is None or not -(2**63) <= int(match[3]) < 2**63:
            return False
        self._counts[match[1], match[2]] += int(match[3]) * times
        return True

    def publish(self) -> None:
        """Hand the running task what was reported since the last call."""
        for (group, name), amount in self._counts.items():
            counters.increment(_text(group), _text(name), amount)
        self._counts.clear()
        if self._status is not None:
            context.current().status, self._status = _text(self._status.strip()[:_MAX_STATUS_BYTES]), None

    def last_lines(self) -> list[str]:
        """The end of the log, safe to show on a terminal."""
        lines = [line for line in _text(self._log + self._unfinished[-500:]).split("\n") if line.strip()]
        return [counters.printable(line.expandtabs()) for line in lines[-_KEPT_LOG_LINES:]]


def _text(data: bytes) -> str:
    return data.decode(errors="backslashreplace")
