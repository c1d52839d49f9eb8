"""A word count that can be held at a chosen point, and the answer that it must give."""

import os
import random
import time
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

import daskmr as mr

LINES, WORDS = 6000, 8


@dataclass
class Gated(mr.Job):
    """The first task to reach `phase` writes its process number to `folder/held`, and waits for `open`."""

    phase: str = field(default_factory=lambda: os.environ.get("GATE_PHASE", ""))
    folder: str = field(default_factory=lambda: os.environ.get("GATE_FOLDER", ""))

    def setup(self):
        self.records = 0

    def mapper(self, line):
        mr.increment("Test", "lines")
        self.gate("map", 100)
        for word in line.split():
            yield word, 1

    def reducer(self, word, counts):
        mr.increment("Test", "words")
        self.gate("reduce", 1)
        self.gate("write", 3000, step=0)  # by now, earlier records are in the task's file
        yield word, sum(counts)

    def gate(self, phase, record, step=1):
        self.records += step
        if phase != self.phase or self.records != record:
            return
        try:
            os.mkdir(Path(self.folder, "taken"))
        except FileExistsError:
            return
        Path(self.folder, "taken", "pid").write_text(str(os.getpid()))
        Path(self.folder, "taken", "pid").rename(Path(self.folder, "held"))
        try:
            while not Path(self.folder, "open").exists():
                time.sleep(0.02)
        finally:
            Path(self.folder, "left").touch()


def write_books(folder):
    """Write the input, and return the lines of its word count."""
    rng = random.Random(4)
    lines = [" ".join(f"word{rng.randrange(40_000)}" for _ in range(WORDS)) for _ in range(LINES)]
    for number in range(4):
        (folder / f"{number}.txt").write_text("".join(f"{line}\n" for line in lines[number::4]))
    counts = Counter(word for line in lines for word in line.split())
    return "".join(f"{word}\t{count}\n" for word, count in sorted(counts.items())).encode()
