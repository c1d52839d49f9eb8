"""Imported by the process that embedded workers fork from, so that each starts with this done."""

from ..geography.counties import county_names
from ..geography.states import states
from ..geography.tracts import tracts_in
from ..jobs import for_sale  # noqa: F401

county_names()
tracts_in(2010)
tracts_in(2020)
states()
