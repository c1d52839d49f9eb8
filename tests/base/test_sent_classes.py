"""A class that is sent by value is made again in another process, with the same slots."""

import subprocess
import sys
from collections import namedtuple
from dataclasses import dataclass
from io import BytesIO
from typing import NamedTuple

from daskmr.base.shipping.annotations import AnnotationPickler


def test_named_tuples_and_slots_arrive():
    class Typed(NamedTuple):
        number: int

    @dataclass(slots=True)
    class Slotted:
        number: int

    kinds = [Typed, namedtuple("Untyped", "number"), Slotted]
    AnnotationPickler(sent := BytesIO()).dump([kind(7) for kind in kinds])
    receive = (
        "import pickle, sys\n"
        "print([(one.number, hasattr(one, '__dict__')) for one in pickle.load(sys.stdin.buffer)])"
    )
    done = subprocess.run([sys.executable, "-c", receive], input=sent.getvalue(), capture_output=True)
    assert done.stdout.decode().strip() == str([(7, False)] * 3), done.stderr.decode()
