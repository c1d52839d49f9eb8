"""The census counters. Rows read = rows used + each reason for leaving a row out."""

from typing import SupportsInt

import daskmr as mr

from ..variables.cells import MEANINGS, Flag

ROWS = "Census Rows"
READ = "Rows read"
USED = "Rows used"
COMPONENT = "Left out: geographic component"
OTHER_LEVEL = "Left out: other level"
OTHER_STATE = "Left out: other state"
OUTSIDE_NATION = "Left out: not in the national total"
DUPLICATE = "Left out: duplicate"
COVERED = "Left out: inside a published row"
NO_AREA = "Left out: blank, note or total"
ONLY_NAMES = "Left out: only gives a name"


def no_value(flag: int) -> str:
    return f"Left out: no value ({MEANINGS[Flag(flag)]})"


def count_rows(fate: str, rows: SupportsInt) -> None:
    if rows:
        mr.increment(ROWS, fate, int(rows))
