"""For the few largest of 11 million blocks, rule out the others before any becomes a Python object."""

from collections.abc import Sequence

import numpy as np

from ..arrays import Array
from ..geography.keys import area_of
from ..geography.states import abbreviation_of
from ..rollup import counting
from ..rollup.counting import count_rows
from ..rollup.distinct import Distinct
from ..variables.cells import Flag, has_number
from .coverage import count_areas


def shortlist(top: int, measures: Sequence[int], per: Sequence[int], blocks: Distinct) -> Array:
    """Which of a bucket's blocks could be among the `top` of their state. The others are counted here."""
    flags = blocks.flags[[*measures, *per]]
    base = blocks.values[list(per)].sum(axis=0) if per else np.ones(len(blocks.keys))
    no_value = ~has_number(flags).all(axis=0) | (base == 0)
    exact = np.flatnonzero((flags == Flag.EXACT).all(axis=0) & ~no_value)
    values = blocks.values[list(measures)][:, exact].sum(axis=0) / base[exact]
    beaten = exact[np.argsort(-values, kind="stable")[top:]]
    keep = ~no_value
    keep[beaten] = False
    count_rows(counting.USED, np.count_nonzero(blocks.leads & has_number(blocks.flags) & ~keep))
    if len(blocks.keys):
        state = abbreviation_of(area_of(blocks.keys[0].item())[1][:2])
        count_areas(state, with_value=len(beaten), without_value=int(no_value.sum()))
    return keep
