"""Imported by the process that embedded workers fork from, so that each starts with this done."""

from ..geography.states import county_names, states
from ..jobs import (
    for_sale,  # noqa: F401
    rank,  # noqa: F401
)

county_names()
states()
