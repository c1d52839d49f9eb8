"""Imported by the process that embedded workers fork from, so that each starts with this done."""

from ..geography.counties import county_names
from ..geography.states import states
from ..jobs import for_sale  # noqa: F401

county_names()
states()
